"""Where the levels of the largest random group meet the other columns.

A border B is sparse, and has the same entries whatever the weights. So one `Pattern` serves a whole
fit, and a border is just an array with a line of those entries for each of a level's coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Integers
from surefit.linalg.matrix import Matrix
from surefit.linalg.matrix.banded import quadratic_forms

WRITTEN_ENTRIES = 500_000
"""How much of a border is written out at a time."""


@dataclass(frozen=True)
class Pattern:
    """Level k meets the `columns` between `starts[k]` and `starts[k + 1]`, which rise."""

    starts: Integers
    columns: Integers
    width: int
    compiled: bool

    @classmethod
    def of(cls, met: Any, compiled: bool) -> "Pattern":
        """Take it from a SciPy matrix with no duplicate entries."""
        met.sort_indices()
        return cls(
            met.indptr.astype(np.int64), met.indices.astype(np.int32), met.shape[1], compiled
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.starts, self.columns, self.width, self.compiled)

    @property
    def levels(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.starts)

    @property
    def rows(self) -> Integers:
        """Each entry's level."""
        return np.arange(self.levels).repeat(self.lengths)

    @cached_property
    def mirror(self) -> Integers:
        """In a symmetric pattern, where each entry's transpose is."""
        return np.asarray(self.matrix(np.arange(len(self.columns))).tocsc().data)

    @cached_property
    def in_lower_triangle(self) -> Integers:
        """In a symmetric pattern, whichever of an entry and its transpose is there."""
        return np.maximum(np.arange(len(self.columns)), self.mirror)

    @cached_property
    def _places(self) -> Integers:
        """Where each entry is when the border is written out."""
        return self.rows * self.width + self.columns

    @cached_property
    def is_thin(self) -> bool:
        """A kernel's step costs about thirty times one of BLAS, but it skips the zeros."""
        return bool(30.0 * (self.lengths @ self.lengths) < self.levels * self.width**2)

    @cached_property
    def _uses_kernels(self) -> bool:
        return (self.compiled or self.levels * self.width**2 > 1e9) and self.is_thin

    def positions(self, levels: Integers, index: Integers) -> Integers:
        """Find some rows' entries, given their levels and a line of columns for each slot."""
        if len(self.columns) == self.levels * self.width:
            return levels * self.width + index
        if not self.compiled:
            return np.searchsorted(self._places, levels * self.width + index)
        from surefit.linalg.kernels.border import positions

        index = np.ascontiguousarray(index, np.int32)
        return np.asarray(positions(self.starts, self.columns, levels.astype(np.int64), index))

    def per_entry(self, by_level: Floats) -> Floats:
        """Repeat the last axis for each of a level's entries."""
        return by_level.repeat(self.lengths, axis=-1)

    def per_level(self, by_entry: Floats) -> Floats:
        """Add up the last axis within each level."""
        if not len(self.columns):
            return np.zeros((*by_entry.shape[:-1], self.levels))
        return np.add.reduceat(by_entry, self.starts[:-1], axis=-1)

    def dot(self, data: Floats, vector: Floats) -> Floats:
        """Return B @ vector, with a line for each of `data`."""
        return self.per_level(data * vector.take(self.columns))

    def tdot(self, data: Floats, by_level: Floats) -> Floats:
        """Return B.T times such lines."""
        products = np.einsum("je,je->e", data, self.per_entry(by_level))
        return np.bincount(self.columns, products, self.width).astype(np.float64, copy=False)

    def matrix(self, line: Any) -> Any:
        """Return one line as a SciPy matrix."""
        return sparse.csr_array((line, self.columns, self.starts), (self.levels, self.width))

    def gram(self, data: Floats) -> Floats:
        """Return B.T @ B."""
        if self._uses_kernels:
            from surefit.linalg.kernels.border import gram

            half = gram(self.starts, self.columns, np.ascontiguousarray(data), self.width)
            return np.asarray(half + np.tril(half, -1).T)
        total = np.zeros((self.width, self.width))
        for _, _, rows in self._written(data):
            rows = rows.reshape(-1, self.width)
            total += rows.T @ rows
        return total

    def times(self, data: Floats, square: Floats) -> Floats:
        """Return B @ square, for a symmetric matrix, at just the entries that B has."""
        if self._uses_kernels:
            from surefit.linalg.kernels.border import times

            return np.asarray(times(self.starts, self.columns, np.ascontiguousarray(data), square))
        product = np.empty_like(data)
        for entries, places, rows in self._written(data):
            product[:, entries] = (rows @ square).reshape(len(data), -1)[:, places]
        return product

    # A symmetric matrix among the other columns, which this class holds written out

    def rest_times(self, rest: Floats, values: Floats) -> Floats:
        """Return it times a vector or a matrix."""
        return rest @ values

    def rest_at(self, rest: Floats, rows: Integers, columns: Integers) -> Floats:
        """Return some of its entries."""
        return rest[rows, columns]

    def rest_gram(self, left: Matrix, weights: Floats) -> Floats:
        """Return the one that is X'WX."""
        return left.gram(weights)

    def rest_forms(self, left: Matrix, rest: Floats, compiled: bool) -> Floats:
        """Return x @ rest @ x for each row x."""
        return quadratic_forms(left, rest, compiled)

    def _written(self, data: Floats) -> Iterator[tuple[slice, Any, Floats]]:
        step = max(WRITTEN_ENTRIES // max(self.width, 1), 256)
        for first in range(0, self.levels * bool(self.width), step):
            last = min(first + step, self.levels)
            entries = slice(self.starts[first], self.starts[last])
            size = (last - first) * self.width
            places: Any = slice(None)
            rows = data[:, entries]
            if rows.shape[1] < size:
                places = self._places[entries] - first * self.width
                rows = np.zeros((len(data), size))
                rows[:, places] = data[:, entries]
            yield entries, places, rows.reshape(len(data), -1, self.width)
