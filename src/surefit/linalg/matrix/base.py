"""What a block of the design matrix can do, however it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection
from surefit.linalg.matrix.bordered import Gram
from surefit.linalg.matrix.layout import Layout

EntryMap: TypeAlias = Callable[[Array, Array], Array]


class Matrix(ABC):
    """Three products, and a few ways to derive another matrix.

    Vectors with one entry per column are NumPy arrays, going in and coming out. Vectors with one
    entry per row live where the matrix does.
    """

    height: int
    width: int
    n_predictors: int | None = None
    """If each row of the data has a vector of linear predictors, its length. See `Stacked`."""

    @property
    def layout(self) -> Layout:
        """How its columns come from those of the formula's design."""
        return Layout.separate(self.width // (self.n_predictors or 1), self.n_predictors or 1)

    @abstractmethod
    def dot(self, coef: Floats) -> Array:
        """Return X @ coef, for a vector or a matrix."""

    @abstractmethod
    def tdot(self, values: Array) -> Floats:
        """Return X.T @ values, for a vector or a matrix."""

    @abstractmethod
    def gram(self, weights: Array | None) -> Floats:
        """Return X.T @ diag(weights) @ X. Weights may be negative; None means ones."""

    def columns_written(self) -> Floats:
        """Return a new array with a row for each column."""
        return np.ascontiguousarray(self.dot(np.eye(self.width)).T)

    def information(self, weights: Array | None) -> Gram:
        """Return `gram`, perhaps in a form that holds less and is quicker to factor."""
        return self.gram(weights)

    @abstractmethod
    def map_entries(self, function: EntryMap, by_column: Floats) -> "Matrix":
        """Replace each stored entry x of column j by function(x, by_column[j]). 0 must stay 0."""

    @abstractmethod
    def moved(self, xp: NumPy) -> "Matrix":
        """Return this matrix where `xp` computes."""

    @abstractmethod
    def select(self, rows: Selection) -> "Matrix":
        """Return some of the rows."""

    @abstractmethod
    def restricted(self, columns: Integers) -> "Matrix":
        """Return some of the columns, given in rising order."""

    def above(self, below: Sequence[Any]) -> "Matrix":
        """Return these rows followed by those of other matrices of the same design."""
        raise NotImplementedError

    @abstractmethod
    def peaks(self) -> Floats:
        """Return each column's largest magnitude."""

    def longest_row(self, scales: Floats) -> float:
        """Return the largest of the rows' sums of squares, with the columns' squares so scaled."""
        return float(self.map_entries(lambda x, _: x * x, scales).dot(scales).max())

    def medians(self) -> Floats:
        """Return a centre for each column: its median, or 0 where centring would fill in zeros."""
        return np.zeros(self.width)

    def centred(self, centre: Floats) -> "Matrix":
        """Return X - centre without a copy, for a centre that `medians` gave."""
        return self
