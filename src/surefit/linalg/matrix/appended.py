"""A matrix with further columns on its right, which are stored in a way of their own."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection
from surefit.linalg.matrix.base import EntryMap, Matrix
from surefit.linalg.matrix.coded import Coded
from surefit.linalg.matrix.dense import Dense
from surefit.linalg.matrix.overlay import Overlay


class Appended(Matrix):
    """What has no quicker way is done on all the entries as a coded matrix.

    It is for NumPy only.
    """

    left: Matrix

    @abstractmethod
    def own_entries(self) -> tuple[Integers, Floats]:
        """Return the columns and the values on the right, with a line for each slot."""

    def with_first(self, change: Callable[[Matrix], Matrix]) -> Self:
        """Return it with a change to the matrix that everything was appended to."""
        other, left = copy(self), self.left
        other.left = left.with_first(change) if isinstance(left, Appended) else change(left)
        return other

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        return coded(self).map_entries(function, by_column)

    def restricted(self, columns: Integers) -> Matrix:
        is_on_left = not len(columns) or columns[-1] < self.left.width
        return (self.left if is_on_left else coded(self)).restricted(columns)

    def peaks(self) -> Floats:
        return coded(self).peaks()

    def gram(self, weights: Array | None) -> Floats:
        return coded(self).gram(weights)

    def moved(self, xp: NumPy) -> Matrix:
        return coded(self).moved(xp)


class Grouped(Appended):
    """Line j of `values` has a column for each level, and each row has its entry in its own."""

    def __init__(self, left: Matrix, levels: Integers, values: Floats, size: int) -> None:
        self.left, self.levels, self.values, self.size = left, levels, values, size
        self.height, self.width = left.height, left.width + len(values) * size

    @classmethod
    def of(cls, left: Matrix, codes: Integers, values: Floats, size: int) -> "Grouped":
        """A row whose code is negative has no entries."""
        if codes.min(initial=0) < 0:
            codes, values = codes.clip(0), values * (codes >= 0)
        return cls(left, codes.astype(np.intp), values, size)

    def own_entries(self) -> tuple[Integers, Floats]:
        starts = self.left.width + self.size * np.arange(len(self.values))
        return starts[:, None] + self.levels, self.values

    def dot(self, coef: Floats) -> Array:
        product = self.left.dot(coef[: self.left.width])
        for own, line in zip(
            np.split(coef[self.left.width :], len(self.values)), self.values, strict=True
        ):
            product = product + (own[self.levels].T * line).T
        return product

    def tdot(self, values: Array) -> Floats:
        if values.ndim > 1:
            return coded(self).tdot(values)
        sums = (np.bincount(self.levels, line * values, self.size) for line in self.values)
        return np.concatenate([self.left.tdot(values), *sums])

    def select(self, rows: Selection) -> Matrix:
        return Grouped(self.left.select(rows), self.levels[rows], self.values[:, rows], self.size)

    def above(self, below: Sequence[Any]) -> Matrix:
        left, every = self.left.above([each.left for each in below]), (self, *below)
        levels, values = np.hstack([x.levels for x in every]), np.hstack([x.values for x in every])
        return Grouped(left, levels, values, self.size)


def entries_of(matrix: Matrix) -> tuple[Integers, Floats]:
    """Return every row's columns and values, with a line for each slot. Some values may be 0."""
    if isinstance(matrix, Dense):
        columns = np.arange(matrix.width, dtype=np.int32)[:, None]
        return np.broadcast_to(columns, (matrix.width, matrix.height)), matrix.lines()
    if isinstance(matrix, Coded):
        present = matrix.index < matrix.width
        values = present if matrix.values is None else present * matrix.values
        return matrix.index * present, values.astype(np.float64, copy=False)
    if isinstance(matrix, Overlay):
        columns = matrix.positions.astype(np.int32)[:, None]
        first: tuple[Integers, Floats] = (
            np.broadcast_to(columns, (len(columns), matrix.height)),
            matrix.top.lines(),
        )
        index, values = entries_of(matrix.base)
        shows = np.ones(matrix.width)
        shows[matrix.positions] = 0.0
        second = index, values * shows[index]
    else:
        assert isinstance(matrix, Appended)
        first, second = entries_of(matrix.left), matrix.own_entries()
    return np.vstack([first[0], second[0]], dtype=np.int32), np.vstack([first[1], second[1]])


def coded(matrix: Matrix) -> Coded:
    """Return the same matrix with a slot for each of a row's entries."""
    index, values = entries_of(matrix)
    return Coded(np.where(values == 0, matrix.width, index).astype(np.intp), values, matrix.width)
