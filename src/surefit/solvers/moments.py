"""The means and spreads of the design's columns."""

from collections.abc import Callable

import numpy as np

from surefit.arrays import Array, Floats, namespace
from surefit.engine.rows import Block, Passes


def _averages(
    rows: Passes, weighted: bool, by_column: Floats, *maps: Callable[..., Array]
) -> Floats:
    """Return the columns' means, and then those of some functions of their entries."""

    def task(block: Block) -> tuple[Floats, float]:
        design, xp = block.design, namespace(block.response)
        weights = xp.ones_like(block.response)
        weights = block.weigh(weights) if weighted else weights
        every = xp.concatenate([weights] * (design.n_predictors or 1))
        mapped = (design.map_entries(function, by_column) for function in maps)
        uses = abs(design.layout.signs).sum(axis=0)  # a shared column is in every predictor
        totals = np.array([each.tdot(every) for each in (design, *mapped)])
        return totals / uses, float(weights.sum())

    sums, weight = rows.run(task)
    return sums / weight


def moments(rows: Passes, weighted: bool) -> tuple[Floats, Floats]:
    """Return each column's mean and variance. A constant column's variance is exactly 0."""
    means, squares = _averages(rows, weighted, np.zeros(rows.width), lambda x, _: x * x)
    variances = squares - means**2
    exact = abs(squares - 1) + abs(abs(means) - 1) < 1e-14  # an intercept
    if ((variances < 1e-4 * squares) & ~exact).any():
        # That difference has lost its digits. Entries of zero are not stored, so are counted apart.
        stored = (lambda x, mean: (x - mean) ** 2 * (x != 0)), (lambda x, _: (x != 0) + 0 * x)
        _, gaps, share = _averages(rows, weighted, means, *stored)
        variances = gaps + means**2 * np.where(share < 1 - 1e-12, 1 - share, 0.0)
    return means, np.where(exact | (variances <= 1e-26 * squares), 0.0, variances)
