"""Dense columns, after an optional intercept that is not stored."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection, namespace, to_numpy
from surefit.linalg.matrix.base import EntryMap, Matrix


class Dense(Matrix):
    """The reference implementation, for NumPy and PyTorch alike."""

    def __init__(self, values: Array, intercept: bool = False, centre: Floats | None = None):
        self.values, self.intercept = values, intercept
        self.height, self.width = values.shape[0], values.shape[1] + intercept
        self.centre = np.zeros(values.shape[1]) if centre is None else centre

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "array"}

    @cached_property
    def array(self) -> Array:
        """The block written out: centred, with its column of ones."""
        xp, first = namespace(self.values), int(self.intercept)
        if not first and not self.centre.any() and self.values.dtype == xp.float64:
            return self.values
        array = xp.empty((self.height, self.width))
        array[:, :first] = 1.0
        values = self.values
        if values.dtype != xp.float64:
            values = xp.asarray(values, dtype=xp.float64)
        xp.subtract(values, xp.convert(self.centre), out=array[:, first:])
        return array

    def weighted(self, weights: Array | None) -> Array:
        """Return diag(weights) @ X."""
        if weights is not None and weights.ndim == 3:  # as `Stacked` takes them
            lines = self.array.reshape(len(weights), -1, self.width)
            return namespace(lines).einsum("jkn,knd->jnd", weights, lines).reshape(-1, self.width)
        return self.array if weights is None else self.array * weights[:, None]

    def columns_written(self) -> Floats:
        return np.array(self.array.T, order="C")

    def lines(self) -> Floats:
        """Return a row for each column. Unlike `columns_written`, this may be a view."""
        return np.asarray(self.array.T)

    def cross(self, other: Matrix, weights: Array | None) -> Floats:
        """Return other.T @ diag(weights) @ X."""
        return other.tdot(self.weighted(weights))

    def dot(self, coef: Floats) -> Array:
        return self.array @ namespace(self.values).convert(coef)

    def tdot(self, values: Array) -> Floats:
        return to_numpy(self.array.T @ values)

    def gram(self, weights: Array | None) -> Floats:
        if weights is None:
            return to_numpy(self.array.T @ self.array)
        if weights.ndim == 3 or (weights < 0).any():
            return to_numpy(self.weighted(weights).T @ self.array)
        scaled = self.weighted(weights**0.5)  # BLAS halves the work for A.T @ A
        return to_numpy(scaled.T @ scaled)

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        return Dense(function(self.array, namespace(self.values).convert(by_column)))

    def moved(self, xp: NumPy) -> Matrix:
        return Dense(xp.convert(self.values), self.intercept, self.centre)

    def select(self, rows: Selection) -> Matrix:
        return Dense(self.values[rows], self.intercept, self.centre)

    def restricted(self, columns: Integers) -> Matrix:
        intercept = self.intercept and 0 in columns
        stored = columns[int(intercept) :] - self.intercept
        return self._with_stored(stored, intercept)

    def _with_stored(self, stored: Integers, intercept: bool) -> Matrix:
        values = self.values[:, namespace(self.values).convert(stored)]
        return Dense(values, intercept, self.centre[stored])

    def above(self, below: Sequence[Any]) -> Matrix:
        values = namespace(self.values).concatenate([each.values for each in (self, *below)])
        return Dense(values, self.intercept, self.centre)

    def peaks(self) -> Floats:
        return to_numpy(namespace(self.values).amax(abs(self.array), 0))

    def medians(self) -> Floats:
        if not self.intercept:
            return super().medians()
        # The median and not the mean: one wild value must not cost the others their digits.
        medians = np.zeros(self.width)
        plain = to_numpy(Dense(self.values).array).T.copy()
        plain.partition(self.height // 2)
        medians[1:] = plain[:, self.height // 2]
        return medians

    def centred(self, centre: Floats) -> Matrix:
        return type(self)(self.values, self.intercept, centre[int(self.intercept) :])
