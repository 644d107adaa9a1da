"""The same Schur complement, applied straight from the rows.

Where nearly every row is a pair of levels of its own, as with exporter-year, importer-year and
country pair, the cross-tabulations are larger than the rows, and slow to make at each new weight.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.linalg.levels.schur import SchurComplement
from surefit.linalg.levels.tables import CrossTables

Spread = Callable[[Callable[[slice], Floats], list[slice]], Floats]
"""Applies a task to some pieces, perhaps on threads, and adds up the results."""

PIECE = 120_000
"""About how many rows a thread takes at a time."""


class SortedRows(NamedTuple):
    """The rows in the order of the largest factor. This does not depend on the weights."""

    order: Integers | slice
    levels: Integers
    """Of the other factors, numbered without the largest."""
    runs: Integers
    """Where each level of the largest factor begins, and last the number of rows."""


class SchurByRows(SchurComplement):
    def __init__(
        self, tables: CrossTables, weights: Floats, rows: SortedRows | None, spread: Spread
    ) -> None:
        super().__init__(tables, weights)
        self.rows, self._spread = rows or self._sorted(), spread
        self._row_weights = np.concatenate([own for _, own in tables.rows])[self.rows.order]
        runs = self.rows.runs
        marks = np.linspace(0, runs[-1], 2 * -(-runs[-1] // (2 * PIECE)) + 1)[1:-1]
        cuts = [0, *np.searchsorted(runs, marks).tolist(), len(self.inverse)]
        self._pieces = list(itertools.starmap(slice, itertools.pairwise(cuts)))

    def _sorted(self) -> SortedRows:
        levels, gone = np.concatenate([own for own, _ in self.tables.rows]), self.eliminated
        largest = levels[:, self.largest]
        order = np.argsort(largest, kind="stable") if (np.diff(largest) < 0).any() else slice(None)
        shifts = np.where(np.array(self.others) > self.largest, gone.stop - gone.start, 0)
        others = levels.take(self.others, axis=1)[order] - shifts.astype(np.int32)
        runs = np.searchsorted(largest[order], np.arange(gone.start, gone.stop + 1, dtype=np.int32))
        return SortedRows(order, others, runs)

    def _eliminate(self, own: Floats, values: Floats) -> Floats:
        """Solve for the largest factor in place, and return D'WD times it and the `values`."""
        from surefit.linalg.kernels.levels import eliminate

        product, (_, levels, runs) = np.empty_like(values), self.rows
        for start in range(0, values.shape[1], 4):
            some = slice(start, start + 4)
            width = product[:, some].shape[1]
            given, solved = np.zeros((len(values), 4)), np.zeros((len(own), 4))
            given[:, :width], solved[:, :width] = values[:, some], own[:, some]

            def task(piece: slice, given: Floats = given, solved: Floats = solved) -> Any:
                ends = runs[piece.start : piece.stop + 1]
                return eliminate(solved[piece], levels, self._row_weights, ends, given, len(given))

            product[:, some] = self._spread(task, self._pieces)[:, :width]
            own[:, some] = solved[:, :width]
        return product

    def _solve_largest(self, own: Floats, values: Floats) -> None:
        self._eliminate(own, values)

    def reduced(self, targets: Floats) -> Floats:
        kept = targets[self.kept]
        return kept - self._eliminate(targets[self.eliminated].copy(), np.zeros_like(kept))

    def __matmul__(self, values: Floats) -> Floats:
        return self._eliminate(np.zeros((len(self.inverse), values.shape[1])), values)
