"""Estimating the Tweedie power together with the dispersion, by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.engine.progress import announce
from surefit.errors import ConvergenceError
from surefit.likelihoods import Likelihood
from surefit.likelihoods.base import ExtraParameter
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.weights import exposure_power
from surefit.penalties.base import Refitted, Solver
from surefit.solvers.dispersion import peak_loglik
from surefit.solvers.laplace.passes import NUDGE
from surefit.solvers.outer import Search
from surefit.solvers.sums import deviance_and_correct, measure


class _Point(NamedTuple):
    x: Floats
    """The logarithms of the parameter's value and of the dispersion."""
    value: float
    gradient: Floats
    fit: Refitted


def sample_at(sample: ModelFrame, parameter: ExtraParameter, value: float) -> ModelFrame:
    """Return the rows with the likelihood, and the weights, that go with a value."""
    spec, likelihood = sample.spec, parameter.at(value)
    weighting = replace(spec.weighting, exposure_power=exposure_power(likelihood, spec.extras))
    spec = replace(spec, likelihood=likelihood, weighting=weighting)
    return replace(sample.mapped(partial(parameter.reweighed, value)), spec=spec)


def at_power(sample: ModelFrame, likelihood: Likelihood) -> ModelFrame:
    """Return a fitted Tweedie model's rows with another power, and the weights that go with it."""
    own = sample.spec.weighting.exposure_power
    change = exposure_power(likelihood, sample.spec.extras) - own
    if change:
        sample = sample.mapped(lambda x: x.changed(weights=x.weights * x.trials**change))
    weighting = replace(sample.spec.weighting, exposure_power=own + change)
    return replace(sample, spec=replace(sample.spec, likelihood=likelihood, weighting=weighting))


def estimate_power(
    sample: ModelFrame, parameter: ExtraParameter, solver_for: Callable[[ModelFrame], Solver]
) -> tuple[ModelFrame, float, float]:
    """Return the rows at the estimate, its standard error, and the log-likelihood."""
    bottom, top = map(math.log, parameter.search_range(1.0))

    def refit(log_value: float) -> Refitted:
        at = sample_at(sample, parameter, math.exp(log_value))
        return solver_for(at).refit(at.spec.likelihood)

    def criterion(x: Floats, fitted_at: float, fit: Refitted) -> float:
        ((rows, coef),), likelihood = fit.parts, parameter.at(math.exp(x[0]))
        rows = rows.map(partial(parameter.reweighed, math.exp(x[0]), start=math.exp(fitted_at)))
        peak = peak_loglik(rows, likelihood, math.exp(x[1]), sample.nobs)
        return deviance_and_correct(rows, likelihood, coef)[0] / math.exp(x[1]) - 2 * peak

    def at(x: Floats, fit: Refitted) -> _Point:
        # The coefficients are at their optimum, so they may be held while the others move.
        value = partial(criterion, fitted_at=x[0], fit=fit)
        slopes = [(value(x + step) - value(x - step)) / (2 * NUDGE) for step in NUDGE * np.eye(2)]
        return _Point(x, value(x), np.array(slopes), fit)

    def evaluate(x: Floats, near: _Point) -> _Point | None:
        if not bottom - 1 < x[0] < top + 1:
            return None
        return at(x, near.fit if x[0] == near.x[0] else refit(x[0]))

    def watch(point: _Point) -> None:
        announce(f"Estimating the power: log-likelihood {-point.value / 2:.10g}")
        if not bottom < point.x[0] < top:
            raise ConvergenceError(parameter.no_estimate(point.x[0] > 0))

    ((rows, coef),) = (fit := refit(0.0)).parts
    pearson = measure(rows, parameter.at(1.0), coef).pearson
    start = at(np.array([0.0, math.log(max(pearson, 1e-300) / rows.height)]), fit)
    search = Search(evaluate, watch=watch)
    found = search.minimise(start, search.hessian(start))
    if not found.is_reached:
        raise ConvergenceError(parameter.no_estimate(found.point.x[0] > 0))
    value = math.exp(found.point.x[0])
    se = parameter.slope(value) * float(np.linalg.norm(found.root[0]))
    return sample_at(sample, parameter, value), se, -found.point.value / 2
