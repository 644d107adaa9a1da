"""Columns that interpolate in tables of one or two axes, as the terms of `auto()` do."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from surefit.arrays import Array, Floats, Integers, Selection
from surefit.linalg.matrix.appended import Appended, entries_of
from surefit.linalg.matrix.base import Matrix


class Place(NamedTuple):
    """Where a table's columns start, and the number and the size of each of its axes."""

    start: int
    first: int
    first_size: int
    second: int = -1
    second_size: int = 1

    @property
    def stop(self) -> int:
        return self.start + self.first_size * self.second_size


def cells_of(positions: Floats, size: int) -> tuple[Integers, Floats]:
    """Return the lower of the two entries around each position, and the upper's share."""
    lower = np.minimum(positions.astype(np.int32), size - 2)
    return lower, positions - lower


class Tables(Appended):
    """`positions` has a line for each axis. A table's first axis varies fastest in its columns."""

    def __init__(self, left: Matrix, positions: Floats, places: Sequence[Place]) -> None:
        self.left, self.positions, self.places = left, positions, places
        self.height, self.width = left.height, places[-1].stop if places else left.width

    def __copy__(self) -> "Tables":
        return self.with_places(self.places)

    def with_places(self, places: Sequence[Place]) -> "Tables":
        """Return it with just some of its tables, whose columns stay where they are."""
        return type(self)(self.left, self.positions, places)

    def moved_along(self, sources: Sequence[int], maps: Sequence[Floats]) -> Floats:
        """Return the positions on other axes, given where each entry of a source axis is there."""
        moved = np.empty((len(maps), self.height))
        for line, source, own in zip(moved, sources, maps, strict=True):
            line[:] = np.interp(self.positions[source], np.arange(len(own)), own)
        return moved

    def own_entries(self) -> tuple[Integers, Floats]:
        index, values = [np.empty((0, self.height), np.int32)], [np.empty((0, self.height))]
        for place in self.places:
            lower, share = cells_of(self.positions[place.first], place.first_size)
            columns, own = place.start + np.array([lower, lower + 1]), np.array([1 - share, share])
            if place.second >= 0:
                lower, share = cells_of(self.positions[place.second], place.second_size)
                columns += lower * place.first_size
                columns = np.vstack([columns, columns + place.first_size])
                own = np.vstack([own * (1 - share), own * share])
            index.append(columns)
            values.append(own)
        return np.vstack(index), np.vstack(values)

    @cached_property
    def rows(self) -> Any:
        """The whole matrix, in SciPy's compressed rows."""
        index, values = entries_of(self)
        starts = len(index) * np.arange(self.height + 1)
        rows = sparse.csr_array((values.T.ravel(), index.T.ravel(), starts), self.shape)
        rows.eliminate_zeros()
        return rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def dot(self, coef: Floats) -> Array:
        return self.rows @ coef

    def tdot(self, values: Array) -> Floats:
        return np.asarray(self.rows.T @ values)

    def gram(self, weights: Array | None) -> Floats:
        weighted = self.rows if weights is None else sparse.diags_array(weights) @ self.rows
        return np.asarray((weighted.T.tocsr() @ self.rows).toarray())

    def select(self, rows: Selection) -> Matrix:
        return type(self)(self.left.select(rows), self.positions[:, rows], self.places)

    def above(self, below: Sequence[Any]) -> Matrix:
        positions = np.hstack([each.positions for each in (self, *below)])
        return type(self)(self.left.above([each.left for each in below]), positions, self.places)


class CompiledTables(Tables):
    """`Tables`, with its products by kernels that never write the entries out."""

    @cached_property
    def _arguments(self) -> tuple[Floats, Integers]:
        return np.ascontiguousarray(self.positions), np.array(self.places, np.int32).reshape(-1, 5)

    def moved_along(self, sources: Sequence[int], maps: Sequence[Floats]) -> Floats:
        from surefit.linalg.kernels import tables

        starts = np.cumsum([0, *map(len, maps)])
        found = tables.moved(self._arguments[0], np.array(sources), starts, np.concatenate(maps))
        return np.asarray(found)

    def dot(self, coef: Floats) -> Array:
        from surefit.linalg.kernels import tables

        if coef.ndim > 1:
            return super().dot(coef)
        assert len(coef) >= self.width  # the kernels check no bounds
        product = np.array(self.left.dot(coef[: self.left.width]))
        tables.add_dot(product, *self._arguments, np.ascontiguousarray(coef))
        return product

    def tdot(self, values: Array) -> Floats:
        from surefit.linalg.kernels import tables

        if values.ndim > 1:
            return np.column_stack([self.tdot(each) for each in values.T])
        assert len(values) == self.height
        sums: Floats = tables.tdot(*self._arguments, np.ascontiguousarray(values), self.width)
        sums[: self.left.width] = self.left.tdot(values)
        return sums

    def gram(self, weights: Array | None) -> Floats:
        from surefit.linalg.kernels import tables

        weights = np.ones(self.height) if weights is None else np.ascontiguousarray(weights)
        half = tables.half_gram(*self._arguments, weights, self.width)
        for column, line in enumerate(self.left.columns_written()):
            half[column] = self.tdot(weights * line)
        half[: self.left.width, : self.left.width] /= 2
        return np.asarray(half + half.T)
