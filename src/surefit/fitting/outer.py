"""The outer loop, which estimates an extra parameter by turns with the coefficients.

It works on the parameter's logarithm. The expected cross-information with the coefficients is
taken to be small, so that each barely moves the other and a few turns suffice.
"""

import math

import numpy as np

from surefit.arrays import Array, Floats
from surefit.engine.fusion import Fused
from surefit.engine.progress import announce
from surefit.engine.rows import Rows, total
from surefit.errors import ConvergenceError
from surefit.likelihoods import Likelihood
from surefit.likelihoods.base import ExtraParameter
from surefit.penalties.base import Refitted, Solver
from surefit.solvers import sums


def estimate_extra(parameter: ExtraParameter, solver: Solver) -> tuple[Likelihood, float]:
    """Return the likelihood at the best value, and that value's standard error."""
    limit = parameter.at(math.inf)
    simplest = solver.refit(limit)
    to_beat = _loglik(limit, simplest)
    squares = sums.mean_of(simplest.parts[0][0], lambda block: block.response**2)
    bottom, top = map(math.log, parameter.search_range(math.sqrt(squares)))
    for log_value in 0.0, top - math.log(1e4):  # there may be a peak near each
        for _ in range(500):
            announce(f"Estimating {parameter.name}: {math.exp(log_value):.6g}")
            likelihood = parameter.at(math.exp(log_value))
            fit = solver.refit(likelihood)
            before = log_value
            log_value, information = _best_at_these_means(parameter, fit, log_value, bottom, top)
            if not log_value < top:
                break
            if abs(log_value - before) <= 1e-10 * max(1, 1 / math.sqrt(information)):
                if _loglik(likelihood, fit) > to_beat:
                    return likelihood, math.exp(log_value) / math.sqrt(information)
                break
    raise ConvergenceError(parameter.no_estimate())


def _loglik(likelihood: Likelihood, fit: Refitted) -> float:
    """Return the log-likelihood, less any penalty."""
    loglik = 0.0
    for rows, coef in fit.parts:
        saturated = sums.saturated_loglik(rows.coarse(), likelihood, 1.0)
        deviance, _ = sums.deviance_and_correct(rows, likelihood, coef)
        loglik += saturated - deviance / 2
    return loglik - fit.cost / 2


def _best_at_these_means(
    parameter: ExtraParameter, fit: Refitted, at: float, bottom: float, top: float
) -> tuple[float, float]:
    """Return the best logarithm, by Newton's method within a bracket, and its information."""
    low, high = -math.inf, math.inf
    for _ in range(200):
        slope, information = _derivatives(parameter, fit, math.exp(at))
        low, high = (at, high) if slope > 0 else (low, at)
        step = slope / information if abs(slope) < 2 * information else math.copysign(2, slope)
        if information > 0 and abs(step) < 1e-7:
            return at + step, information
        if information > 0 and high - low < 1e-9:
            return at, information
        at = at + step if low < at + step < high else (low + high) / 2
        if not bottom < at < top:
            break
    return math.inf, math.nan


def _derivatives(parameter: ExtraParameter, fit: Refitted, value: float) -> tuple[float, float]:
    def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        return None, *(total(x, prior) for x in parameter.derivatives(value, y, eta))

    def of(rows: Rows, coef: Floats) -> Floats:
        terms = Fused(formula, rows.compiled)
        return rows.run(lambda block: np.array(list(map(float, terms.sweep(block, coef)[1:]))))

    first, second = np.sum([of(*part) for part in fit.parts], axis=0).tolist()
    return value * first, -value * (first + value * second)
