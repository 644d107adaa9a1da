"""Estimating the negative binomial's theta, by the outer search on its logarithm.

Theta and the coefficients barely move each other, so most steps are taken at fixed means.
"""

import math
from functools import partial
from typing import NamedTuple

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
from surefit.solvers.outer import Search

PRECISION = 1e-8
"""The length of the last step, in standard errors."""


class NoFiniteTheta(ConvergenceError):
    """The counts vary no more than Poisson's do."""


class _Point(NamedTuple):
    """Its value is the gradient's integral, which saves the passes that a likelihood would take."""

    x: Floats
    value: float
    gradient: Floats
    hessian: Floats
    likelihood: Likelihood
    fit: Refitted


def estimate_theta(parameter: ExtraParameter, solver: Solver) -> tuple[Likelihood, float]:
    """Return the likelihood at the best value, and that value's standard error."""
    limit = parameter.at(math.inf)
    simplest = solver.refit(limit)
    to_beat = _loglik(limit, simplest)
    squares = sums.mean_of(simplest.parts[0][0], lambda block: block.response**2)
    bottom, top = map(math.log, parameter.search_range(math.sqrt(squares)))

    def evaluate(x: Floats, near: _Point | None, refits: bool = True) -> _Point:
        likelihood = parameter.at(value := math.exp(x[0]))
        announce(f"Estimating {parameter.name}: {value:.6g}")
        fit = near.fit if near and not refits else solver.refit(likelihood)
        slope, information = _derivatives(parameter, fit, value)
        gradient = np.array([-2 * slope])
        level = near.value + float((x - near.x) @ (gradient + near.gradient)) / 2 if near else 0.0
        return _Point(x, level, gradient, np.array([[2 * information]]), likelihood, fit)

    def within_range(x: Floats, near: _Point, refits: bool) -> _Point | None:
        return evaluate(x, near, refits) if bottom < near.x[0] < top else None

    for start in 0.0, top - math.log(1e4):  # there may be a peak near each
        point = evaluate(np.array([start]), None)
        for refits, tolerance in (False, 1e-3), (True, PRECISION):
            search = Search(partial(within_range, refits=refits))
            found = search.roughly(point, point.hessian, tolerance, 200)
            if not bottom < found.point.x[0] < top:
                break
            point = found.point if refits else evaluate(found.point.x, None)
        else:
            information = float(point.hessian[0, 0]) / 2
            if (
                found.is_reached
                and information > 0
                and _loglik(point.likelihood, point.fit) > to_beat
            ):
                return point.likelihood, math.exp(point.x[0]) / math.sqrt(information)
    raise NoFiniteTheta(parameter.no_estimate())


def _loglik(likelihood: Likelihood, fit: Refitted) -> float:
    """Return the log-likelihood, less any penalty."""
    loglik = 0.0
    for rows, coef in fit.parts:
        saturated = sums.saturated_loglik(rows.coarse(), likelihood, 1.0)
        deviance, _ = sums.deviance_and_correct(rows, likelihood, coef)
        loglik += saturated - deviance / 2
    return loglik - fit.cost / 2


def _derivatives(parameter: ExtraParameter, fit: Refitted, value: float) -> tuple[float, float]:
    def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        return None, *(total(x, prior) for x in parameter.derivatives(value, y, eta))

    def of(rows: Rows, coef: Floats) -> Floats:
        terms = Fused(formula, rows.compiled)
        return rows.run(lambda block: np.array(list(map(float, terms.sweep(block, coef)[1:]))))

    first, second = np.sum([of(*part) for part in fit.parts], axis=0).tolist()
    return value * first, -value * (first + value * second)
