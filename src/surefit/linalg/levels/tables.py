"""The part of D'WD between different factors: one cross-tabulation for each pair."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from surefit.arrays import Floats, Integers
from surefit.linalg.levels.sums import spans_of

CrossTable: TypeAlias = Any
"""A dense array or a SciPy sparse one."""

NARROW = 256
"""Up to this many levels on its shorter side, a well-filled table is dense."""


class CrossTables:
    """They merge by `+`, and take memory in proportion to the pairs of levels that occur."""

    def __init__(self, sizes: Sequence[int], height: int, levels: Integers, weights: Floats):
        """`height` counts all the rows, of which these are some."""
        self.sizes, self.height = sizes, height
        self._waiting = [(levels, weights)] if len(sizes) > 1 else []
        self._tables: dict[tuple[int, int], CrossTable] = {}

    def __iadd__(self, other: "CrossTables") -> "CrossTables":
        self._waiting += other._waiting
        for pair, table in other._tables.items():
            self._add(pair, table)
        held = sum(getattr(table, "nnz", 0) for table in self._tables.values())
        if sum(len(weights) for _, weights in self._waiting) > max(held, 2**19):
            self._tabulate()
        return self

    def between(self, first: int, second: int) -> CrossTable:
        """Return the table with a row for each level of the first factor."""
        self._tabulate()
        if (first, second) in self._tables:
            return self._tables[first, second]
        return self._tables[second, first].T

    def _add(self, pair: tuple[int, int], table: CrossTable) -> None:
        self._tables[pair] = self._tables[pair] + table if pair in self._tables else table

    def _tabulate(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        starts = [span.start for span in spans_of(self.sizes)]
        largest_first = np.argsort(np.negative(self.sizes), kind="stable").tolist()
        for f, g in itertools.combinations(largest_first, 2):
            shape = self.sizes[f], self.sizes[g]
            if shape[1] <= NARROW and math.prod(shape) <= 2 * self.height:
                if (f, g) not in self._tables:
                    self._tables[f, g] = np.zeros(shape)
                for levels, weights in waiting:
                    cells = (levels[:, f] - np.int64(starts[f])) * shape[1] + levels[:, g]
                    np.add.at(self._tables[f, g].reshape(-1), cells - starts[g], weights)
                continue
            places = [np.concatenate([x[:, k] - starts[k] for x, _ in waiting]) for k in (f, g)]
            entries = np.concatenate([weights for _, weights in waiting])
            self._add((f, g), sparse.coo_array((entries, places), shape).tocsr().copy())


def connected_sets(table: CrossTable) -> tuple[Integers, Integers]:
    """Label the levels down and across, alike where a chain of shared rows links them."""
    down, across = table.shape
    if down < across:
        return connected_sets(table.T)[::-1]
    if isinstance(table, np.ndarray):
        _, labels = csgraph.connected_components(sparse.csr_array(table.T @ table > 0))
        return labels[table.argmax(axis=1)], labels
    table = table.tocsr()
    ends = np.pad(table.indptr, (0, across), "edge")
    graph = sparse.csr_array((table.data, table.indices + down, ends), (down + across,) * 2)
    _, labels = csgraph.connected_components(graph, directed=False)
    return labels[:down], labels[down:]
