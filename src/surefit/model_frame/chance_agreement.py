"""How often distinct rows with the same predictors would differ in their response.

Where coarse predictors predict well, such rows agree without being copies. So a cell is compared
with others that have a like risk, by a rough additive score from the other folds of cells.
"""

from collections.abc import Iterable

import numpy as np

from surefit.arrays import Floats, Integers

FOLDS, GROUPS, LEAST_IN_A_GROUP = 5, 50, 15
SHRINKAGE = 5
"""A level's mean is as if it also had this many average rows."""


def expected_mixed(
    terms: Iterable[Floats], cells: Integers, codes: Integers, sizes: Floats
) -> float:
    """Return how many cells would have several responses.

    Args:
        terms: For each term, a number for each cell that tells its value there.
        cells: The cell of each kind of row. Every kind counts once, so that copies have no say.
        codes: The rank of each kind's response.
        sizes: Each cell's number of rows.
    """
    totals, kinds = np.bincount(cells, codes - codes.mean()), np.bincount(cells)
    score = np.zeros(len(sizes))
    for term in terms:
        levels = np.unique(term, return_inverse=True)[1]
        in_folds = levels * FOLDS + np.arange(len(sizes)) % FOLDS
        total, number = (
            np.bincount(levels, x)[levels] - np.bincount(in_folds, x)[in_folds]
            for x in (totals, kinds)
        )
        score += total / (number + SHRINKAGE)
    size = int(np.clip(len(sizes) // LEAST_IN_A_GROUP, 1, GROUPS))
    groups = np.searchsorted(np.quantile(score, np.arange(1, size) / size), score)
    shares = np.zeros((size, codes.max() + 1))
    np.add.at(shares, (groups[cells], codes), 1)
    repeated = shares[groups[sizes > 1]]
    repeated /= repeated.sum(axis=1, keepdims=True)
    return float((1 - (repeated ** sizes[sizes > 1, None]).sum(axis=1)).sum())
