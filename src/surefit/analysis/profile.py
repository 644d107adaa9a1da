"""Profile-likelihood intervals: the exact roots of deviance change / dispersion = chi-squared."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surefit.analysis.study import Study, all_but, least_deviance
from surefit.arrays import Floats
from surefit.errors import ConvergenceError, quote
from surefit.inference.distributions import critical_value
from surefit.passes import sums
from surefit.passes.rows import Block
from surefit.passes.sums import Curvature
from surefit.runners.progress import announce
from surefit.solve.firth import constrained

PRECISION = 1e-6
"""In standard errors: the last correction to a bound. What is left after it is far smaller."""


def profile_intervals(study: Study, level: float) -> tuple[Floats, Floats]:
    """Return the lower and upper bounds. A coefficient that is not identified has none."""
    fitted, critical = study.fitted, critical_value(level, math.inf)
    model = fitted.model
    bounds = model.coef + np.outer([-1, 1], critical_value(level, model.df) * model.se)
    if model.recipe.likelihood.is_least_squares or not fitted.statistics.dispersion > 0:
        return bounds[0], bounds[1]  # the deviance is exactly quadratic, and t is exact
    for j in np.flatnonzero(~np.isnan(model.coef)).tolist():
        announce(f"Profiling coefficient {j + 1:,} of {len(model.coef):,}")
        for end, side in enumerate((-1, 1)):
            if model.coef[j] == side * math.inf:
                bounds[end, j] = model.coef[j]
                continue
            quick = np.isfinite(model.coef[j]) and not fitted.penalty
            bound = _by_chords(study, j, side, critical) if quick else None
            bounds[end, j] = _by_refits(study, j, side, critical) if bound is None else bound
    return bounds[0], bounds[1]


def _by_chords(study: Study, j: int, side: int, critical: float) -> float | None:
    """Solve for the bound and the other coefficients at once, with the Hessian at the estimate.

    With many rows the deviance is nearly quadratic, and this takes two or three cheap passes.
    """
    descent, factor = study.summit
    spread = math.sqrt(study.fitted.statistics.dispersion)
    along = side * descent.basis.to_raw(factor.root)[j]
    along /= np.linalg.norm(along)
    working, previous = descent.working + factor.root @ along * (critical * spread), math.inf
    while True:
        point = sums.evaluate(descent.bound, descent.likelihood, working, Curvature.NONE)
        pull = factor.root.T @ point.gradient
        slope = -float(along @ pull)
        across = pull + slope * along
        rise = point.deviance - across @ across - descent.point.deviance
        if not (0 < rise < math.inf and slope > 0):
            return None
        step = across + along * (critical * spread - math.sqrt(rise)) * math.sqrt(rise) / slope
        working, size = working + factor.root @ step, float(np.linalg.norm(step))
        if size < PRECISION * spread:
            return float(descent.basis.to_raw(working)[j])
        if not size < previous / 3:
            return None
        previous = size


def _by_refits(study: Study, j: int, side: int, critical: float) -> float:
    """Bracket the bound, refitting the model for each value of the coefficient."""
    from scipy.optimize import brentq

    model, objective = study.fitted.model, _objective(study, j)
    best = study.summit[0].point.deviance
    target = best + critical**2 * study.fitted.statistics.dispersion
    inner, step = model.finite[j], critical * model.se[j]
    if np.isinf(model.coef[j]):  # come in from the infinite side
        step = 1 / max(study.whole.rows.run(lambda block: [block.design.peaks()[j]]))
        while objective(inner) > target and step < 1e100:
            inner, step = inner - side * step, 2 * step
    scale = step
    for _ in range(30):
        if objective(outer := inner + side * step) > target:
            # An infinite deviance, outside the domain, is just "too far" to the root finder.
            root = brentq(
                lambda b: min(objective(b) - target, 1e6 * (target - best)),
                inner,
                outer,
                xtol=1e-10 * scale,
            )
            if abs(objective(root) - target) > 1e-4 * (target - best):
                name = quote(model.recipe.names[j])
                raise ConvergenceError(
                    f"The profile of {name} ends before its bound. Use Wald intervals."
                )
            return float(root)
        inner, step = outer, 2 * step
    return side * math.inf


def _objective(study: Study, j: int) -> Callable[[float], float]:
    """Return the least (penalised) deviance as a function of one coefficient."""
    model = study.fitted.model
    descent, factor = study.summit
    root = descent.basis.to_raw(factor.root)
    columns = np.arange(len(root))
    others = all_but(columns, [j, *(model.aliased.columns if model.aliased else ())])
    problem, unit = study.problem(study.whole, others), 1.0 * (columns == j)

    solved = [model.finite]

    def penalised(value: float) -> float:
        # From the nearest solution on each side, since the path can have several branches: as it
        # is, and moved as if the deviance were quadratic.
        below, above = ([x for x in solved if (x[j] < value) == side] for side in (True, False))
        near = [min(xs, key=lambda x: abs(x[j] - value)) for xs in (below, above) if xs]
        ways = unit, root @ root[j] / (root[j] @ root[j])
        least, coef = constrained(
            descent, [j], (x + way * (value - x[j]) for x in near for way in ways)
        )
        solved.append(coef)
        return least

    def plain(value: float) -> float:
        def fixed(block: Block) -> Block:
            return block.changed(offset=block.predictor(value * unit))

        return least_deviance(replace(problem, rows=problem.rows.map(fixed)))[0]

    def objective(value: float) -> float:
        try:
            return penalised(value) if study.fitted.penalty else plain(value)
        except ConvergenceError:
            return math.inf

    return objective
