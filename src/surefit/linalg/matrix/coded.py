"""Categorical terms as integer codes. One-hot columns are never built."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from surefit.arrays import Array, Floats, Integers, NumPy, Selection, namespace, to_numpy
from surefit.linalg.matrix.base import EntryMap, Matrix
from surefit.linalg.matrix.bordered import Bordered, Gram

Large: TypeAlias = tuple[int, range] | None
"""A slot with very many columns, and which those are. Its diagonal block is never written out."""


class Coded(Matrix):
    """Each row has one entry per slot: `values[slot, row]` in column `index[slot, row]`.

    `values` is None when all are 1. An index equal to `width` stands for no entry, as a
    reference level has. Slots use disjoint columns. This is the reference implementation.
    """

    def __init__(self, index: Array, values: Array | None, width: int, large: Large = None) -> None:
        self.index, self.values, self.large = index, values, large
        self.height, self.width = index.shape[1], width

    def _times(self, slot: int, other: Array) -> Array:
        if self.values is None:
            return other
        return other * (self.values[slot] if other.ndim == 1 else self.values[slot, :, None])

    def _padded(self, by_column: Floats) -> Array:
        spare = np.zeros((1, *by_column.shape[1:]))
        return namespace(self.index).convert(np.concatenate([by_column, spare]))

    def dot(self, coef: Floats) -> Array:
        padded = self._padded(coef)
        return sum(self._times(slot, padded[index]) for slot, index in enumerate(self.index))

    def tdot(self, values: Array) -> Floats:
        xp = namespace(values)
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1:
            return np.asarray(self._transposed @ values)[:-1]
        sums = sum(
            xp.scatter(index, self._times(slot, values), self.width + 1)
            for slot, index in enumerate(self.index)
        )
        return to_numpy(sums)[:-1]

    @cached_property
    def _transposed(self) -> Any:
        """With a spare last row, in a form that multiplies many columns in one sweep."""
        slots = len(self.index)
        entries = np.ones(self.index.size) if self.values is None else self.values.T.ravel()
        starts = np.arange(self.height + 1) * slots
        return sparse.csc_array(
            (entries, self.index.T.ravel(), starts), (self.width + 1, self.height)
        )

    def gram(self, weights: Array | None) -> Floats:
        xp, size = namespace(self.index), self.width + 1
        weights = xp.ones(self.height) if weights is None else weights
        half = xp.zeros(size * size)
        for slot, index in enumerate(self.index):
            weighted = self._times(slot, weights)
            for other in range(slot + 1):
                cells = index * size + self.index[other]
                xp.add_at(half, cells, self._times(other, weighted))
        half = to_numpy(half).reshape(size, size)[:-1, :-1]
        return half + half.T - np.diag(half.diagonal())

    def information(self, weights: Array | None) -> Gram:
        if not self.large:
            return self.gram(weights)
        slot, inner = self.large
        outer = np.r_[: inner.start, inner.stop : self.width]
        places = np.full(self.width + 1, len(outer))
        places[outer] = np.arange(len(outer))
        weights = namespace(self.index).ones(self.height) if weights is None else weights
        sums = self._bordered_sums(weights, slot, places)
        border, half = sums[:-2, :-1], sums[:-2, outer]
        border[:, outer] = half + half.T
        return Bordered(np.array(inner), sums[-1, inner.start : inner.stop], outer, border)

    def _bordered_sums(self, weights: Array, large: int, places: Integers) -> Floats:
        """Return the Gram matrix's row j in row `places[j]`, and last the large slot's diagonal.

        The block among the other slots is still to be added to its transpose.
        """
        xp, size, last = namespace(self.index), len(places), int(places[-1]) + 1
        sums, starts = xp.zeros((last + 1) * size), xp.convert(places * size)
        for slot, index in enumerate(self.index):
            weighted = self._times(slot, weights)
            if slot == large:
                xp.add_at(sums[last * size :], index, self._times(slot, weighted))
                continue
            for other, column in enumerate(self.index):
                share = 1.0 if other == large else 0.5
                xp.add_at(sums, starts[index] + column, self._times(other, weighted) * share)
        return np.asarray(to_numpy(sums).reshape(-1, size))

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        xp = namespace(self.index)
        values = xp.ones(tuple(self.index.shape)) if self.values is None else self.values
        return type(self)(
            self.index, function(values, self._padded(by_column)[self.index]), self.width
        )

    def moved(self, xp: NumPy) -> Matrix:
        values = None if self.values is None else xp.convert(self.values)
        return Coded(xp.convert(self.index), values, self.width, self.large)

    def select(self, rows: Selection) -> Matrix:
        values = None if self.values is None else self.values[:, rows]
        return Coded(self.index[:, rows], values, self.width, self.large)

    def restricted(self, columns: Integers) -> Matrix:
        places = np.full(self.width + 1, len(columns), np.int32)
        places[columns] = np.arange(len(columns))
        index = namespace(self.index).convert(places)[self.index]
        return type(self)(index, self.values, len(columns))

    def above(self, below: Sequence[Any]) -> Matrix:
        every, join = (self, *below), namespace(self.index).hstack
        values = None if self.values is None else join([each.values for each in every])
        return Coded(join([each.index for each in every]), values, self.width, self.large)

    def peaks(self) -> Floats:
        peaks = np.zeros(self.width + 1)
        sizes = 1.0 if self.values is None else abs(to_numpy(self.values)).ravel()
        np.maximum.at(peaks, to_numpy(self.index).ravel(), sizes)
        return peaks[:-1]


class CompiledCoded(Coded):
    """`Coded`, with its products by compiled kernels."""

    def _bordered_sums(self, weights: Array, large: int, places: Integers) -> Floats:
        from surefit.linalg.kernels import coded

        sums = coded.bordered(*self.entries, np.ascontiguousarray(weights), large, places)
        return np.asarray(sums.reshape(len(places), -1).T)

    @property
    def entries(self) -> tuple[Array, Floats]:
        """The index row by row, and the values, as the kernels take them."""
        values = np.empty((0, 0)) if self.values is None else np.ascontiguousarray(self.values)
        return np.ascontiguousarray(self.index.T), values

    def dot(self, coef: Floats) -> Array:
        from surefit.linalg.kernels import coded

        product = coded.dot(*self.entries, self._padded(coef.reshape(self.width, -1)))
        return product.reshape(self.height, *coef.shape[1:])

    def tdot(self, values: Array) -> Floats:
        from surefit.linalg.kernels import coded

        by_rows = np.ascontiguousarray(values.reshape(self.height, -1))
        sums: Floats = coded.tdot(*self.entries, by_rows, self.width + 1)
        return sums[:-1].reshape(self.width, *values.shape[1:])

    def gram(self, weights: Array | None) -> Floats:
        from surefit.linalg.kernels import coded

        weights = np.ones(self.height) if weights is None else np.ascontiguousarray(weights)
        return coded.gram(*self.entries, weights, self.width + 1)[:-1, :-1]
