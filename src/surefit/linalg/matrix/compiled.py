"""Dense blocks whose products are compiled, and read the user's memory where it lies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, address_of
from surefit.linalg.matrix.base import Matrix
from surefit.linalg.matrix.coded import CompiledCoded
from surefit.linalg.matrix.dense import Dense

_NOTHING = np.empty(0)


def is_plain(array: Any) -> bool:
    """Tell whether the kernels can read an array's last axis directly."""
    fits = isinstance(array, np.ndarray) and array.dtype == np.float64 and array.flags.aligned
    return fits and (array.strides[-1] == 8 or array.shape[-1] == 1)


@dataclass(frozen=True)
class Columns:
    """Rows `start` to `stop` of some plain arrays, which this keeps alive."""

    arrays: Sequence[Floats] | Floats
    start: int
    stop: int

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.arrays, self.start, self.stop)  # addresses do not travel

    @cached_property
    def addresses(self) -> Integers:
        """Where each column's rows start."""
        arrays = self.arrays
        if isinstance(arrays, np.ndarray):
            return address_of(arrays) + 8 * self.start + arrays.strides[0] * np.arange(len(arrays))
        return np.array([address_of(array) for array in arrays], np.int64) + 8 * self.start

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, len(self.arrays)

    def rows(self, selection: Any) -> "Columns":
        """Return a run of the rows in place, or a copy of those at some positions."""
        height = self.stop - self.start
        if isinstance(selection, slice):
            start, stop, _ = selection.indices(height)
            some = Columns(self.arrays, self.start + start, self.start + stop)
            vars(some)["addresses"] = self.addresses + 8 * start
            return some
        from surefit.linalg.kernels.columns import gather

        if len(selection) and not 0 <= selection.min() <= selection.max() < height:
            raise IndexError("A row is out of range.")
        copied = gather(self.addresses, np.ascontiguousarray(selection, np.int64))
        return Columns(copied, 0, len(selection))

    @property
    def lines(self) -> list[Floats]:
        return [array[self.start : self.stop] for array in self.arrays]

    def written(self) -> Floats:
        """Return them as a matrix."""
        return np.array(self.lines).reshape(self.shape[::-1]).T


class CompiledDense(Dense):
    """For a matrix in C order."""

    by_rows = True

    @property
    def addresses(self) -> Integers:
        """Where the kernels find the values."""
        assert self.values.flags.c_contiguous and self.values.dtype == np.float64
        return np.array([address_of(self.values)])

    def operands(self, coefs: Sequence[Floats]) -> tuple[Any, ...]:
        """Return the machine's last four arguments."""
        assert all(coef.shape == (self.width,) for coef in coefs)  # the kernels check no bounds
        padded = [part for coef in coefs for part in (np.zeros(1 - self.intercept), coef)]
        return self.addresses, self.by_rows, self.centre, np.concatenate([_NOTHING, *padded])

    def _run(self, operation: str, vector: Floats, *coefs: Floats) -> Floats:
        from surefit.linalg.kernels import machine

        code = np.array([[getattr(machine, operation), 0, 0, 0, 0]], np.int32)
        place = np.array([address_of(vector)])
        return machine.run(code, place, _NOTHING, 0, 0, self.height, *self.operands(coefs))

    def _squares(self, roots: Floats) -> Floats:
        return self.gram_from(self._run("GRAM", roots))

    def gram_from(self, sums: Floats) -> Floats:
        """Take the Gram matrix out of what the machine returns after its `results`."""
        from surefit.linalg.kernels.gram import unfolded

        width, first = len(self.centre), 1 - self.intercept
        return unfolded(sums[width + 1 :], width)[first:, first:]

    def _with_stored(self, stored: Integers, intercept: bool) -> Matrix:
        return CompiledDense(self.values.take(stored, axis=1), intercept, self.centre[stored])

    def _by_row(self, values: Floats) -> Floats:
        assert values.shape == (self.height,)  # the kernels check no bounds
        return np.ascontiguousarray(values, np.float64)

    def dot(self, coef: Floats) -> Array:
        if coef.ndim > 1:
            return super().dot(coef)
        out = np.empty(self.height)
        self._run("DOT", out, coef)
        return out

    def tdot(self, values: Array) -> Floats:
        if values.ndim > 1:
            return super().tdot(values)
        return self._run("TDOT", self._by_row(values))[1 - self.intercept :]

    def gram(self, weights: Array | None) -> Floats:
        if weights is None:
            return self._squares(np.ones(self.height))
        if (weights := self._by_row(weights)).min() < 0:
            return self.gram(weights.clip(0)) - self.gram((-weights).clip(0))
        return self._squares(np.sqrt(weights))


class CompiledColumns(CompiledDense):
    """For a frame's columns, a matrix in Fortran order, or a batch from a file."""

    by_rows = False

    def __init__(self, columns: Columns, intercept: bool = False, centre: Floats | None = None):
        self.columns, self.intercept = columns, intercept
        self.height, self.width = columns.shape[0], columns.shape[1] + intercept
        self.centre = np.zeros(columns.shape[1]) if centre is None else centre

    @cached_property
    def values(self) -> Floats:
        """A copy, for what has no kernel."""
        return self.columns.written()

    @property
    def addresses(self) -> Integers:
        return self.columns.addresses

    def _with_stored(self, stored: Integers, intercept: bool) -> Matrix:
        some = replace(self.columns, arrays=[self.columns.arrays[j] for j in stored])
        return CompiledColumns(some, intercept, self.centre[stored])

    def columns_written(self) -> Floats:
        is_as_stored = not (self.intercept or self.centre.any())
        return self.columns.written().T if is_as_stored else super().columns_written()

    def lines(self) -> Floats:
        lines = np.empty((self.width, self.height))
        lines[: self.intercept] = 1.0
        stored = lines[self.intercept :]
        for line, own, centre in zip(stored, self.columns.lines, self.centre, strict=True):
            np.subtract(own, centre, out=line)
        return lines

    def longest_row(self, scales: Floats) -> float:
        from surefit.linalg.kernels.columns import longest_row

        own = scales[int(self.intercept) :]
        stored = longest_row(self.addresses, self.centre, own, self.height)
        return float(stored + self.intercept * scales[0])

    def cross(self, other: Matrix, weights: Array | None) -> Floats:
        if not isinstance(other, CompiledCoded):
            return super().cross(other, weights)
        from surefit.linalg.kernels.columns import cross

        weights = np.ones(self.height) if weights is None else self._by_row(weights)
        panels = cross(self.addresses, self.centre, weights, *other.entries, other.width + 1)
        ones = [other.tdot(weights)[:, None]] if self.intercept else []
        return np.hstack([*ones, *panels[:, :-1]])[:, : self.width]

    def centred(self, centre: Floats) -> Matrix:
        return CompiledColumns(self.columns, self.intercept, centre[int(self.intercept) :])
