"""A start for large data: Newton on growing samples, then cheap steps on all the rows.

Nothing here can change the answer. Whenever a sample misleads, the caller starts cold instead.
"""

import math

import numpy as np

from surefit.arrays import Floats
from surefit.errors import ConvergenceError
from surefit.families import Likelihood
from surefit.passes import sums
from surefit.passes.rows import Rows
from surefit.solve.basis import Basis, OutOfRange
from surefit.solve.descent import Descent, Stuck
from surefit.solve.secant import Secants
from surefit.solve.start import cold_start

FRACTIONS = (128, 16)
ROWS_PER_COLUMN = 30
"""Fewer rows than this in a sample, and its Hessian is too poor a guide."""


def warm_start(
    rows: Rows, likelihood: Likelihood, basis: Basis, intercept: bool, tolerance: float
) -> tuple[Basis, Floats] | None:
    """Return a basis of full rank and a point within about `tolerance` of the optimum."""
    least = max(ROWS_PER_COLUMN * rows.width, 2000)
    sizes = [size for fraction in FRACTIONS if (size := rows.height // fraction) >= least]
    if not likelihood.is_convex or rows.is_small:
        return None
    guide: Descent | None = None
    for size in sizes:
        sample = rows.spread(size).keep()
        try:
            guide = _fit_sample(sample, likelihood, basis, intercept, guide)
        except (Stuck, OutOfRange, ConvergenceError):
            guide = None
    if guide is None:
        return None
    working = _quasi_newton(rows, guide, tolerance)
    return None if working is None else (guide.basis, working)


def _fit_sample(
    sample: Rows, likelihood: Likelihood, basis: Basis, intercept: bool, guide: Descent | None
) -> Descent | None:
    if guide:
        descent = Descent(sample, likelihood, guide.basis, guide.working)
    else:
        # Columns that are independent on a sample are independent on all the rows.
        basis = basis.ranked(sample)
        if basis.null:
            return None
        descent = Descent(
            sample, likelihood, basis, cold_start(sample, likelihood, basis, intercept)
        )
    descent.approach(budget=10)
    return descent


def _quasi_newton(rows: Rows, guide: Descent, tolerance: float) -> Floats | None:
    """Take gradient-only steps with the sample's Hessian, for as long as they gain quickly."""
    factor = guide.basis.factor(guide.point.hessian, math.inf)
    if not factor:
        return None
    share = guide.rows.height / rows.height
    # The largest change in a row's eta is some five times the typical one.
    goal = (tolerance / 5) ** 2 * guide.point.mass / share
    bound, working, secants = guide.basis.bind(rows), guide.working, Secants()
    best, previous = None, math.inf
    for _ in range(12):
        gradient = sums.gradient(bound, guide.likelihood, working)
        secants.record(working, gradient)
        step = secants.solve(gradient, lambda vector: share * factor.solve(vector))
        decrement = float(step @ gradient)
        if not (np.isfinite(decrement) and decrement < previous / 4):
            return best if previous < math.inf and best is not guide.working else None
        best, working = working, working + step
        if previous < math.inf and decrement * (decrement / previous) <= goal:
            break
        previous = decrement
    return working
