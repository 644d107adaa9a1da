"""Where Newton's method starts when nothing better is known: a constant mean."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from surefit.arrays import Array, Floats, namespace, spread
from surefit.engine.fusion import Fused
from surefit.engine.merge import Peak
from surefit.engine.rows import Block, Rows, total
from surefit.errors import ConvergenceError, option
from surefit.likelihoods import ClassLikelihood, Likelihood, likelihood_for
from surefit.solvers import sums
from surefit.solvers.basis import Basis
from surefit.solvers.newton_solver import NewtonSolver
from surefit.solvers.objective import NoProgress
from surefit.solvers.sums import Curvature


def typical_mean(rows: Rows, likelihood: Likelihood) -> float:
    """Return the mean response, or a stand-in of its size where the link cannot reach it."""
    low, high = likelihood.means
    mean = sums.mean_of(rows, lambda block: block.response)
    if low < mean < high and np.isfinite(likelihood.link.link(np.array(mean))):
        return mean
    if math.isfinite(low + high):
        return (low + high) / 2
    edge = low if math.isfinite(low) else 0.0
    return edge + (sums.mean_of(rows, lambda block: abs(block.response - edge)) or 1.0)


def cold_start(rows: Rows, likelihood: Likelihood, basis: Basis, intercept: bool) -> Floats:
    """Return working coefficients that give every row a valid mean near the overall one."""
    start = np.zeros(rows.width)
    if isinstance(likelihood, ClassLikelihood):
        eta = likelihood.predictors_for(sums.class_shares(rows, likelihood))
        for (position, sign, _), level in zip(basis.layout.intercepts, eta, strict=True):
            start[position] = sign * level if intercept and np.isfinite(level) else 0.0
        return start
    level = float(likelihood.link.link(np.array(typical_mean(rows, likelihood))))
    low, high = _offset_range(rows)
    if intercept:
        start[0] = level - _typical_offset(rows, likelihood, low, high)
        moderate = likelihood.link.name == "log" and not likelihood.is_bounded and high - low < 30
        if high == low or moderate:
            return start
    bound = basis.bind(rows)
    options = list(_options(bound, basis, level, start if intercept else None, (low, high)))
    deviances = [sums.evaluate(bound, likelihood, x, Curvature.NONE).deviance for x in options]
    if np.isfinite(deviances).any():
        return options[int(np.nanargmin(deviances))]
    if likelihood.is_bounded and (inside := _interior(bound, likelihood, basis, level)) is not None:
        return inside
    raise ConvergenceError(
        f"No coefficients were found that give every row a valid {likelihood.family.name} mean "
        f"under the {likelihood.link.name} link. Add an intercept, check that the offset is on the "
        f"scale of the link, or choose another link with {option('link')}."
    )


def first_solver(rows: Rows, likelihood: Likelihood, basis: Basis, intercept: bool) -> NewtonSolver:
    """Start cold, in a basis of full rank. On easy data the first Hessian shows that `basis` is."""
    if likelihood.is_canonical:
        with suppress(ConvergenceError):
            solver = NewtonSolver(
                rows, likelihood, basis, cold_start(rows, likelihood, basis, intercept)
            )
            if solver.proves_full_rank():
                return solver
    basis = basis.ranked(rows)
    return NewtonSolver(rows, likelihood, basis, cold_start(rows, likelihood, basis, intercept))


def other_starts(
    rows: Rows, likelihood: Likelihood, basis: Basis, constant: Floats, penalised: bool
) -> Iterator[Floats]:
    """Yield starts that may lead to another optimum than the constant mean does."""
    if not penalised:
        yield from _from_the_responses(basis.bind(rows), likelihood, basis)
    if rows.is_small and (penalised or likelihood.family.takes_trials):
        # Rows of high leverage hold one optimum near zero. Another may lie further out, on the
        # way that the plain fit takes.
        plain = NewtonSolver(rows, likelihood_for(likelihood.family), basis, constant)
        for budget in 3, 5, 7, 10:
            with suppress(NoProgress):
                plain.converge(1e-3, budget)
            yield basis.from_raw(plain.basis.to_raw(plain.working))


def _from_the_responses(bound: Rows, likelihood: Likelihood, basis: Basis) -> Iterator[Floats]:
    """Regress the link of each response on the design, with R's weights and without."""
    family = likelihood.family
    link = likelihood.link
    typical = typical_mean(bound, likelihood)
    low, high = likelihood.means

    def linked(block: Block, weighted: bool) -> Block:
        y, xp = block.response, namespace(block.response)
        mean = (y + typical) / 2 if family.closed else y
        eta = link.link(xp.where((mean > low) & (mean < high) & (mean != 0), mean, typical))
        weights = block.weigh(likelihood.derivatives(y, eta)[1]) if weighted else block.weights
        return block.changed(response=eta, weights=weights)

    for weighted in (True, False) if bound.is_small else (True,):
        gram, moments = sums.normal_equations(bound.map(partial(linked, weighted=weighted)), 0.0)
        if factor := basis.factor(gram, math.inf):
            yield factor.solve(moments)


def log_rate(rows: Rows, likelihood: Likelihood) -> float:
    """Return the intercept at which, under the log link, the fitted and observed totals agree."""
    typical = _typical_offset(rows, likelihood, *_offset_range(rows))
    return math.log(typical_mean(rows, likelihood)) - typical


def _offset_range(rows: Rows) -> tuple[float, float]:
    def task(block: Block) -> tuple[Peak, Peak]:
        offset = np.zeros(1) if block.offset is None else block.offset
        return Peak(-offset.min()), Peak(offset.max())

    below, above = rows.run_light(task)
    return -float(below), float(above)


def _typical_offset(rows: Rows, likelihood: Likelihood, low: float, peak: float) -> float:
    if low == peak:
        return peak
    if likelihood.link.name != "log":
        return sums.mean_of(rows, lambda block: block.offset)

    def formula(offset: Array, prior: Array) -> tuple[Array]:
        return (total(namespace(offset).exp(offset - peak), prior),)

    terms = Fused(formula, rows.compiled)
    whole, weight = rows.run(lambda b: (float(*terms(b.offset, b.weights)), b.weight))
    share = whole / weight
    return peak + math.log(share)


def _options(
    bound: Rows, basis: Basis, level: float, constant: Floats | None, offsets: tuple[float, float]
) -> Iterator[Floats]:
    if constant is not None:
        yield constant
        for offset in offsets:
            yield np.concatenate([[level - offset], constant[1:]])
    # The coefficients whose eta comes closest to the constant: they absorb what they can of an
    # offset, and stand in for a missing intercept.
    flat = bound.map(lambda block: block.changed(response=0 * block.response, weights=None))
    gram, moments = sums.normal_equations(flat, -level)
    if factor := basis.factor(gram, math.inf):
        yield factor.solve(moments)
    yield np.zeros(bound.width)


def _interior(bound: Rows, likelihood: Likelihood, basis: Basis, level: float) -> Floats | None:
    """Find a point inside the domain by linear programming, adding the rows that it misses."""
    from scipy.optimize import linprog

    low, high = likelihood.domain
    margin = min(level - low, high - level)
    chosen = spread(bound.height, 500)
    pick = np.eye(bound.width)[:, basis.columns]
    for _ in range(50):
        some = bound.take(chosen)
        design = some.collect(lambda block: block.design.dot(pick))
        offset = some.collect(lambda block: block.predictor(np.zeros(len(pick))))
        units = np.linalg.norm(design, axis=0).clip(1e-100) / margin
        sides = [(s, edge) for s, edge in ((-1, low), (1, high)) if math.isfinite(edge)]
        ones = np.ones((len(chosen), 1))
        result = linprog(
            np.append(np.zeros(len(units)), -1.0),
            np.vstack([np.hstack([s * design / units / margin, ones]) for s, _ in sides]),
            np.concatenate([s * (edge - offset) / margin for s, edge in sides]),
            bounds=[(None, None)] * len(units) + [(None, 1.0)],
        )
        if result.x is None or result.x[-1] <= 1e-9:
            return None
        working: Floats = pick @ (result.x[:-1] / units)
        eta = bound.collect(lambda block, at=working: block.predictor(at))  # type: ignore[misc]
        room = np.minimum(eta - low, high - eta)
        if room.min() > 0:
            return working
        chosen = np.union1d(chosen, np.argsort(room)[:200])
    return None
