"""The null model: an intercept if the fit has one, and the offset."""

import math
from typing import Any

import numpy as np

from surefit.errors import ConvergenceError
from surefit.families import Likelihood, Multinomial, Poisson
from surefit.matrix import Dense
from surefit.passes import sums
from surefit.passes.rows import Block, Rows
from surefit.runners.progress import listening
from surefit.solve.newton import Newton, Problem, Separated, maximise
from surefit.solve.start import log_rate


def null_deviance(rows: Rows, likelihood: Likelihood, intercept: bool, has_offset: bool) -> float:
    """Return its deviance, or NaN where it has no valid fit."""
    family, link = likelihood.family, likelihood.link
    level: Any = 0.0
    excess = 0.0
    if isinstance(family, Multinomial):
        level = sums.class_levels(rows, family) * intercept
    elif intercept and has_offset:
        if not (isinstance(family, Poisson) and likelihood.is_canonical):
            return _refitted(rows, likelihood)
        level = log_rate(rows, likelihood)
    elif intercept:
        mean = sums.mean_of(rows, lambda block: block.response)
        level = float(link.link(np.array(mean)))
        if likelihood.is_least_squares:  # a huge mean is rounded by enough to show in the squares
            error = sums.mean_of(rows, lambda block: block.response - mean)
            excess = error**2 * sums.total_weight(rows)

    return max(sums.constant_deviance(rows, likelihood, level) - excess, 0.0)


def _refitted(rows: Rows, likelihood: Likelihood) -> float:
    def bare(block: Block) -> Block:
        nothing = block.response[:, None][:, :0]
        return block.changed(build=lambda: Dense(nothing, intercept=True))

    try:
        with listening(None):
            problem = Problem(rows.map(bare, width=1), likelihood, intercept=True)
            return maximise(problem, Newton().max_iterations).measures.deviance
    except (ConvergenceError, Separated):
        return math.nan
