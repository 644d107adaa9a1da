"""The null model: an intercept if the fit has one, and the offset."""

import math

import numpy as np

from surefit.engine.progress import listening
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError
from surefit.families import Poisson
from surefit.likelihoods import ClassLikelihood, Likelihood
from surefit.linalg.matrix import Dense
from surefit.solvers import sums
from surefit.solvers.newton import Newton, Problem, Separated, maximise
from surefit.solvers.start import log_rate


def null_deviance(rows: Rows, likelihood: Likelihood, intercept: bool, has_offset: bool) -> float:
    """Return its deviance, or NaN where it has no valid fit."""
    family, link = likelihood.family, likelihood.link
    if isinstance(likelihood, ClassLikelihood) and not has_offset:
        return _deviance_by_class(rows, likelihood, intercept)
    level = excess = 0.0
    if intercept and has_offset:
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


def _deviance_by_class(rows: Rows, likelihood: ClassLikelihood, intercept: bool) -> float:
    """All the rows of a class lose alike, so evaluate one row for each class."""
    shares = sums.class_shares(rows, likelihood)
    eta = likelihood.predictors_for(shares)[:, None] * intercept + np.zeros(len(shares))
    losses = likelihood.unit_deviance(np.arange(float(len(shares))), eta)
    is_present = shares > 0
    return float(shares[is_present] @ losses[is_present]) * sums.total_weight(rows)


def _refitted(rows: Rows, likelihood: Likelihood) -> float:
    """Fit the intercept by Newton's method, where an offset leaves it no closed form."""

    def bare(block: Block) -> Block:
        nothing = block.response[:, None][:, :0]
        return block.changed(build=lambda: likelihood.expand(Dense(nothing, intercept=True), True))

    problem = Problem(rows.map(bare, width=likelihood.n_predictors), likelihood, intercept=True)
    try:
        with listening(None):
            return maximise(problem, Newton().max_iterations).measures.deviance
    except (ConvergenceError, Separated):
        return math.nan
