"""D @ values and D.T @ values."""

import itertools
from collections.abc import Sequence

import numpy as np

from surefit.arrays import Floats, Integers


def spans_of(sizes: Sequence[int]) -> list[slice]:
    """Return where each factor's levels are in the vector of all effects."""
    ends = itertools.accumulate(sizes, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def at_rows(by_level: Floats, levels: Integers) -> Floats:
    """Add up the entries, or rows, of `by_level` at each row's levels."""
    first, *others = levels.T
    total = by_level.take(first, axis=0)
    for own in others:
        total += by_level.take(own, axis=0)
    return total


def subtract_at_rows(
    columns: Floats, centre: Floats, levels: Integers, by_level: Floats, compiled: bool
) -> None:
    """Take `centre` and then D @ `by_level` from some columns, each of which is a row."""
    if compiled:
        from surefit.linalg.kernels.levels import subtract

        subtract(columns, centre, np.ascontiguousarray(levels), by_level)
        return
    columns -= centre[:, None]
    for own in levels.T:
        columns -= by_level.take(own, axis=0).T


class LevelSums:
    """D.T times some columns, which merges by `+`.

    A few rows are kept as they are, so that a small block costs nothing for the levels it lacks.
    """

    def __init__(self, width: int, levels: Integers, columns: Floats, compiled: bool) -> None:
        self.shape, self.compiled = (width, len(columns)), compiled
        self._waiting, self._height = [(levels, columns)], len(levels)
        self._sums: Floats | None = None

    def __iadd__(self, other: "LevelSums") -> "LevelSums":
        self._waiting += other._waiting
        self._height += other._height
        if other._sums is not None:
            self.total()[:] += other._sums
        elif self._height > self.shape[0] / 2:
            self.total()
        return self

    def total(self) -> Floats:
        """Return a row for each level."""
        if self._sums is None:
            self._sums = np.zeros(self.shape)
        for levels, columns in self._waiting:
            if self.compiled:
                from surefit.linalg.kernels.levels import add_up

                add_up(self._sums, np.ascontiguousarray(levels), np.ascontiguousarray(columns))
                continue
            for own, j in itertools.product(levels.T, range(len(columns))):
                np.add.at(self._sums[:, j], own, columns[j])
        self._waiting = []
        return self._sums
