"""Estimating the negative binomial's theta, by turns with the coefficients.

Their expected cross-information is zero, so each barely moves the other and a few turns suffice.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from surefit.arrays import Array, Floats
from surefit.errors import ConvergenceError, option
from surefit.families import Likelihood, NegativeBinomial, Poisson
from surefit.passes import sums
from surefit.passes.fusion import Fused
from surefit.passes.rows import Rows, total
from surefit.runners.progress import announce


class Refitted(NamedTuple):
    """Some sets of rows, each with its coefficients, and what a penalty adds to the deviance."""

    parts: list[tuple[Rows, Floats]]
    cost: float = 0.0


Refit: TypeAlias = Callable[[Likelihood], Refitted]

RANGE = math.log(1e-9), math.log(1e14)


def lacks_theta(likelihood: Likelihood) -> bool:
    """Tell whether theta is still to be estimated."""
    return isinstance(likelihood.family, NegativeBinomial) and likelihood.family.theta is None


def before_theta(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood to fit first. The Poisson has the same aliasing and separation."""
    return replace(likelihood, family=Poisson()) if lacks_theta(likelihood) else likelihood


def estimate_theta(likelihood: Likelihood, refit: Refit) -> tuple[Likelihood, float]:
    """Return the likelihood at the best theta, and its standard error. That was the last refit."""
    limit = before_theta(likelihood)
    poisson = refit(limit)
    bar, largest = (
        _height(limit, poisson),
        sums.mean_of(poisson.parts[0][0], lambda b: b.response**2),
    )
    # Beyond this, the extra variance is lost in rounding.
    top = min(math.log(1e7 * math.sqrt(largest) + 1e7), RANGE[1])
    for log_theta in 0.0, top - math.log(1e4):  # there may be a peak near each
        for _ in range(500):
            announce(f"Estimating theta: {math.exp(log_theta):.6g}")
            current = replace(likelihood, family=NegativeBinomial(math.exp(log_theta)))
            fit = refit(current)
            before, (log_theta, information) = log_theta, _best_theta(current, fit, top)
            if not log_theta < top:
                break
            if abs(log_theta - before) <= 1e-10 * max(1, 1 / math.sqrt(information)):
                if _height(current, fit) > bar:
                    return current, math.exp(log_theta) / math.sqrt(information)
                break
    raise ConvergenceError(
        "Theta has no finite estimate, because the counts vary about their fitted means no more "
        f"than Poisson counts would. Use {option('family', 'poisson')}, this family's limit, or "
        f"give {option('theta')}."
    )


def _height(likelihood: Likelihood, fit: Refitted) -> float:
    return -fit.cost / 2 + sum(
        sums.saturated_loglik(rows.coarse(), likelihood, 1.0)
        - sums.score_card(rows, likelihood, coef)[0] / 2
        for rows, coef in fit.parts
    )


def _best_theta(likelihood: Likelihood, fit: Refitted, top: float) -> tuple[float, float]:
    """Return the best log(theta) at these means, by bracketed Newton, and its information."""
    at, low, high = math.log(likelihood.family.parameters["theta"]), -math.inf, math.inf
    for _ in range(200):
        slope, information = _derivatives(likelihood, fit, math.exp(at))
        low, high = (at, high) if slope > 0 else (low, at)
        step = slope / information if abs(slope) < 2 * information else math.copysign(2, slope)
        if information > 0 and (abs(step) < 1e-7 or high - low < 1e-9):
            return at + step * (abs(step) < 1e-7), information
        at = at + step if low < at + step < high else (low + high) / 2
        if not RANGE[0] < at < top:
            break
    return math.inf, math.nan


def _derivatives(likelihood: Likelihood, fit: Refitted, theta: float) -> tuple[float, float]:
    family, link = NegativeBinomial(theta), likelihood.link

    def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        return None, *(total(x, prior) for x in family.theta_derivatives(y, eta, link))

    def of(rows: Rows, coef: Floats) -> Floats:
        terms = Fused(formula, rows.compiled)
        return rows.run(lambda block: np.array(list(map(float, terms.sweep(block, coef)[1:]))))

    first, second = np.sum([of(*part) for part in fit.parts], axis=0).tolist()
    return theta * first, -theta * (first + theta * second)
