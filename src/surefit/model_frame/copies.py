"""Noticing rows that are copies of each other, and so are not separate evidence.

Rows with the same predictors are usual where those are few and discrete, but then their responses
differ. Where they all but never do, the rows were duplicated, resampled or weighted by class.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.rows import Block, Rows
from surefit.likelihoods.predictors import by_row

FEWEST_CELLS = 50
"""With fewer, the predictors may simply decide the response."""
FEWEST_EXPECTED, OF_EXPECTED = 10, 0.1
"""How many cells of mixed responses chance must give, and the most of those that copies show."""


class Cells(NamedTuple):
    """The sets of rows that have the same predictors."""

    of_rows: Integers
    response: Floats
    counts: Floats
    """How many rows each row stands for."""

    @classmethod
    def of(cls, rows: Rows) -> "Cells":
        mixture = np.random.default_rng(0).uniform(1, 2, rows.width)

        def task(block: Block) -> Floats:
            keys = by_row(block.predictor(mixture))
            counts = np.ones(len(keys)) if block.repeats is None else block.repeats
            return np.column_stack([keys, block.response, counts])

        keys, response, counts = rows.collect(task).T
        rounded = np.ascontiguousarray(keys).view(np.int64) >> 12  # equal sums may differ by an ulp
        return cls(np.unique(rounded, return_inverse=True)[1], response, counts)

    @property
    def sizes(self) -> Floats:
        return np.asarray(np.bincount(self.of_rows, self.counts), float)

    @property
    def are_copies(self) -> bool:
        sizes = self.sizes
        if len(sizes) < FEWEST_CELLS or np.count_nonzero(sizes > 1) < FEWEST_EXPECTED:
            return False
        one = np.empty(len(sizes))
        one[self.of_rows] = self.response
        mixed = len(np.unique(self.of_rows[self.response != one[self.of_rows]]))
        shares = np.bincount(np.unique(self.response, return_inverse=True)[1], self.counts)
        shares = np.sort(shares)[-20:] / shares.sum()
        repeated, cells = np.unique(sizes[sizes > 1], return_counts=True)
        expected = float(cells @ (1 - (shares ** repeated[:, None]).sum(axis=1)))
        return expected >= FEWEST_EXPECTED and mixed <= OF_EXPECTED * expected
