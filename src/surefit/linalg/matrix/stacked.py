"""The design of a model with several linear predictors per row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection, namespace
from surefit.linalg.matrix.base import EntryMap, Matrix


class Stacked(Matrix):
    """`n_predictors` copies of `base` down a diagonal. Only one is stored.

    Its rows are all those of the first predictor, then all those of the second, and so on. Weights
    of shape (lines, lines, rows) couple the predictors of each row of the data.
    """

    n_predictors: int

    def __init__(self, base: Matrix, n_predictors: int) -> None:
        self.base, self.n_predictors = base, n_predictors
        self.height = n_predictors * base.height
        self.width = n_predictors * base.width

    def _cut(self, values: Array) -> Array:
        return values.reshape(
            self.n_predictors, len(values) // self.n_predictors, *values.shape[1:]
        )

    def dot(self, coef: Floats) -> Array:
        parts = [self.base.dot(own) for own in self._cut(coef)]
        return namespace(parts[0]).concatenate(parts)

    def tdot(self, values: Array) -> Floats:
        return np.concatenate([self.base.tdot(own) for own in self._cut(values)])

    def gram(self, weights: Array | None) -> Floats:
        if weights is None:
            return np.asarray(np.kron(np.eye(self.n_predictors), self.base.gram(None)), np.float64)
        gram = np.empty((self.n_predictors, self.base.width) * 2)
        for j in range(self.n_predictors):
            for k in range(j + 1):
                sign = 1 if j == k else -1  # positive weights take half the work
                gram[j, :, k] = gram[k, :, j] = sign * self.base.gram(sign * weights[j, k])
        return gram.reshape(self.width, self.width)

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        return Stacked(
            self.base.map_entries(function, by_column[: self.base.width]), self.n_predictors
        )

    def moved(self, xp: NumPy) -> Matrix:
        return Stacked(self.base.moved(xp), self.n_predictors)

    def select(self, rows: Selection) -> Matrix:
        """Return some rows of the data."""
        return Stacked(self.base.select(rows), self.n_predictors)

    def restricted(self, columns: Integers) -> Matrix:
        """Every predictor must keep the same ones."""
        return Stacked(self.base.restricted(self._cut(columns)[0]), self.n_predictors)

    def above(self, below: Sequence[Any]) -> Matrix:
        return Stacked(self.base.above([each.base for each in below]), self.n_predictors)

    def peaks(self) -> Floats:
        return np.tile(self.base.peaks(), self.n_predictors)

    def medians(self) -> Floats:
        return np.tile(self.base.medians(), self.n_predictors)

    def centred(self, centre: Floats) -> Matrix:
        return Stacked(self.base.centred(centre[: self.base.width]), self.n_predictors)
