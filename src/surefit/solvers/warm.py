"""A start for large data: Newton on growing samples, then cheap steps on all the rows.

Nothing here can change the answer. Whenever a sample misleads, the caller starts cold instead.
"""

import math
from typing import NamedTuple

from surefit.arrays import Floats
from surefit.engine.merge import Peak
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError
from surefit.likelihoods import Likelihood
from surefit.linalg import LinearSystem
from surefit.solvers import sums
from surefit.solvers.basis import Basis, OutOfRange
from surefit.solvers.newton_solver import STEERING, LongestRow, NewtonSolver
from surefit.solvers.objective import NoProgress, is_finite
from surefit.solvers.secant import Secants
from surefit.solvers.start import first_solver

ROWS_PER_COLUMN = 10
"""Fewer rows than this in a sample, and its Hessian is too poor a guide."""

CHEAP_HESSIAN = 40
"""Up to this many columns, a Hessian costs less than decoding the rows once more."""
ONE_STEP_AWAY = 40_000
"""With a sample of this many rows for each column, one corrected Newton step arrives."""

ROUGH = 0.05
"""A typical change in eta below which one more Newton step gets close enough for a start."""
ROUGHER = 0.15
"""The same where each Hessian takes all the rows, and so costs several more gradients."""


class Warm(NamedTuple):
    """A basis of full rank, and a start in it."""

    basis: Basis
    working: Floats
    arrived: bool
    """Whether the start should be within the tolerance already."""
    longest_row: LongestRow | None = None


def warm_start(
    rows: Rows, likelihood: Likelihood, basis: Basis, intercept: bool, tolerance: float
) -> Warm | None:
    """Return a point near the optimum, unless the rows are few or the samples mislead."""
    if not likelihood.is_convex or rows.width < 2 or rows.height * rows.width < 1_000_000:
        return None
    guide: NewtonSolver | None = None
    factor = None
    for size in _sample_sizes(rows):
        try:
            guide = _solver_on(rows, size, likelihood, basis, intercept, guide)
            # The Hessian at a constant mean is no guide, however short the step from there.
            closeness = (ROUGH, 0) if size < rows.height else (ROUGHER, 1)
            factor = guide and guide.approach(10, *closeness)
        except (NoProgress, OutOfRange, ConvergenceError):
            guide = None
    if not (guide and factor):
        return None
    is_close = ONE_STEP_AWAY * rows.width <= guide.rows.height < rows.height
    if rows.is_decoded and rows.stored <= CHEAP_HESSIAN and is_close:
        return _corrected_newton(rows, guide)
    return _quasi_newton(rows, guide, factor, tolerance)


def _sample_sizes(rows: Rows) -> list[int]:
    first = max(rows.height // 128, ROWS_PER_COLUMN * rows.width, 2000)
    last = max(rows.height // (16 if rows.is_decoded else 24), 25 * rows.width)
    # Where most columns are levels, a sample knows little of the rare ones, and a Hessian costs
    # only a few gradients. Then all the rows serve as their own sample.
    if rows.width > 4 * rows.stored or last > rows.height // 3 or last < 2 * first:
        return [rows.height]
    return [first, last]


def _solver_on(
    rows: Rows,
    size: int,
    likelihood: Likelihood,
    basis: Basis,
    intercept: bool,
    guide: NewtonSolver | None,
) -> NewtonSolver | None:
    sample = rows.spread(size)
    sample = sample.keep() if size <= rows.height // 20 else sample
    if guide:
        return NewtonSolver(sample, likelihood, guide.basis, guide.working)
    # Columns that are independent on a sample are independent on all the rows, but not conversely.
    solver = first_solver(sample, likelihood, basis, intercept)
    return None if solver.basis.null and size < rows.height else solver


def _quasi_newton(
    rows: Rows, guide: NewtonSolver, factor: LinearSystem, tolerance: float
) -> Warm | None:
    """Take gradient-only steps with the sample's Hessian, for as long as they gain quickly."""
    share = guide.rows.height / rows.height
    # The largest change in a row's eta is some eight times the typical one; more in a rare level.
    excess = 8 * math.sqrt(min(max(rows.width / (rows.stored + 1), 1), 50))
    goal = (tolerance / excess) ** 2 * guide.point.total_information / share
    bound = guide.basis.bind(rows)
    working = guide.working
    secants = Secants()
    gradient_at = sums.gradient_pass(guide.likelihood, rows.compiled)
    best, previous = working, math.inf
    for _ in range(30):
        gradient = gradient_at(bound, working)
        secants.record(working, gradient)
        step = secants.solve(gradient, lambda vector: share * factor.solve(vector))
        decrement = float(step @ gradient)
        if not decrement < previous / 3:
            break
        best, working = working, working + step
        if decrement == 0 or (previous < math.inf and decrement * (decrement / previous) <= goal):
            return Warm(guide.basis, working, arrived=True)
        previous = decrement
    return Warm(guide.basis, best, arrived=False) if previous < math.inf else None


def _corrected_newton(rows: Rows, guide: NewtonSolver) -> Warm | None:
    """Take one Newton step on all the rows, and let the sample say what it will have missed."""
    likelihood, basis, start = guide.likelihood, guide.basis, guide.working
    assert guide.point.hessian is not None
    scales = guide.point.total_information / guide.point.hessian.diagonal()
    evaluate = sums.evaluation_task(likelihood, start, sums.Curvature.OBSERVED, rows.compiled)

    def task(block: Block) -> tuple[sums.Evaluation, Peak]:
        # Knowing the longest row saves the pass that would measure the last step.
        return evaluate(block), Peak(block.design.longest_row(scales))

    point, longest = basis.bind(rows).run(task)
    factor = basis.factor(point.hessian, STEERING) if is_finite(point) else None
    if not factor:
        return None
    step = factor.solve(point.gradient)

    # Newton's method takes the gradient to be linear along the step. The sample shows the rest.
    gradient_at = sums.gradient_pass(likelihood, rows.compiled)
    nudge = 1e-4
    here, near, there = (gradient_at(guide.bound, start + share * step) for share in (0, nudge, 1))
    beyond_linear = (there - here - (near - here) / nudge) * rows.height / guide.rows.height
    corrected = start + step + factor.solve(beyond_linear)
    return Warm(
        basis, corrected, arrived=True, longest_row=LongestRow(basis, scales, float(longest))
    )
