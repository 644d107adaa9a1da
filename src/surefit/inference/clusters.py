"""Adding up the scores of each cluster, whose rows may lie anywhere, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.passes.rows import Block, Rows
from surefit.passes.sums import panels

HELD = 8_000_000
"""Entries in the table of the clusters' sums. With more, they are dealt with in several passes."""
SKETCH = 256


@dataclass(frozen=True)
class _Lowest:
    """The lowest few of some distinct, evenly scattered keys, which tell how many there are."""

    keys: Integers

    def __add__(self, other: "_Lowest") -> "_Lowest":
        return _Lowest(np.union1d(self.keys, other.keys)[:SKETCH])

    def estimate(self) -> float:
        full = len(self.keys) == SKETCH
        return SKETCH / (float(self.keys[-1]) / 2**64 + 0.5) if full else len(self.keys)


@dataclass
class _Sums:
    """One row of sums for each key. Merging puts off the adding until it is worth while."""

    keys: list[Integers]
    sums: list[Floats]

    def __add__(self, other: "_Sums") -> "_Sums":
        both = _Sums(self.keys + other.keys, self.sums + other.sums)
        return both.added() if sum(map(len, both.keys)) > 2 * len(both.keys[0]) else both

    def added(self) -> "_Sums":
        from scipy.sparse import csr_array

        codes, keys = pd.factorize(np.concatenate(self.keys))
        rows = np.arange(len(codes) + 1)
        members = csr_array((np.ones(len(codes)), codes, rows), (len(codes), len(keys)))
        return _Sums([keys], [members.T @ np.concatenate(self.sums)])


def clustered_meat(
    rows: Rows, scores: Callable[[Block], tuple[Array, Array]], root: Floats
) -> tuple[Floats, int]:
    """Return the outer products of the clusters' scores times `root`, summed, and their number."""
    sketch = rows.coarse().run(lambda block: _Lowest(np.unique(to_numpy(block.groups))[:SKETCH]))
    rounds = math.ceil(sketch.estimate() * root.shape[1] / HELD)

    def task(block: Block, number: int) -> _Sums:
        keys, score = to_numpy(block.groups), scores(block)[0]
        chosen, parts = np.flatnonzero(keys % rounds == number), []
        for panel in panels(root):
            each = block.dot(panel) * score[..., None]
            each = to_numpy(each if each.ndim == 2 else each.sum(0))
            parts.append(_Sums([keys[chosen]], [each[chosen]]).added())
        return _Sums(parts[0].keys, [np.hstack([part.sums[0] for part in parts])])

    meat, groups = np.zeros((root.shape[1],) * 2), 0
    for number in range(rounds):
        (sums,) = rows.run(partial(task, number=number)).added().sums
        meat, groups = meat + sums.T @ sums, groups + len(sums)
    return meat, groups
