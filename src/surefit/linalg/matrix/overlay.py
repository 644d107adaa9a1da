"""Dense columns laid over a matrix of any kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection
from surefit.linalg.matrix.base import EntryMap, Matrix
from surefit.linalg.matrix.bordered import Gram, with_columns
from surefit.linalg.matrix.dense import Dense
from surefit.linalg.matrix.layout import Layout


class Overlay(Matrix):
    """`base`, with its columns at `positions` replaced by those of `top`."""

    def __init__(self, top: Matrix, positions: Integers, base: Matrix) -> None:
        assert isinstance(top, Dense)
        self.top, self.positions, self.base = top, positions, base
        self.height = base.height
        self.width = base.width
        self.n_predictors = base.n_predictors

    @property
    def layout(self) -> Layout:
        return self.base.layout

    def dot(self, coef: Floats) -> Array:
        uncovered = coef.copy()
        uncovered[self.positions] = 0.0
        return self.top.dot(coef[self.positions]) + self.base.dot(uncovered)

    def tdot(self, values: Array) -> Floats:
        return self._laid(self.top.tdot(values), self.base.tdot(values))

    def gram(self, weights: Array | None) -> Floats:
        return np.asarray(self.information(weights))

    def information(self, weights: Array | None) -> Gram:
        cross = self.top.cross(self.base, weights)
        cross[self.positions] = self.top.gram(weights)
        return with_columns(self.base.information(weights), self.positions, cross)

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        top = self.top.map_entries(function, by_column[self.positions])
        return Overlay(top, self.positions, self.base.map_entries(function, by_column))

    def moved(self, xp: NumPy) -> Matrix:
        return Overlay(self.top.moved(xp), self.positions, self.base.moved(xp))

    def select(self, rows: Selection) -> Matrix:
        assert not self.n_predictors
        return Overlay(self.top.select(rows), self.positions, self.base.select(rows))

    def restricted(self, columns: Integers) -> Matrix:
        base = self.base.restricted(columns)
        kept = np.flatnonzero(np.isin(self.positions, columns))
        if not kept.size:
            return base
        return Overlay(
            self.top.restricted(kept), np.searchsorted(columns, self.positions[kept]), base
        )

    def above(self, below: Sequence[Any]) -> Matrix:
        top = self.top.above([each.top for each in below])
        return Overlay(top, self.positions, self.base.above([each.base for each in below]))

    def peaks(self) -> Floats:
        return self._laid(self.top.peaks(), self.base.peaks())

    def medians(self) -> Floats:
        return self._laid(self.top.medians(), self.base.medians())

    def _laid(self, top: Floats, base: Floats) -> Floats:
        base[self.positions] = top
        return base

    def centred(self, centre: Floats) -> Matrix:
        top = self.top.centred(centre[self.positions])
        return Overlay(top, self.positions, self.base.centred(centre))
