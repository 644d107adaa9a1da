"""Finding the strengths: first on working models, which cost no pass, and then exactly."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats
from surefit.engine.progress import announce
from surefit.solvers.laplace.criterion import SMALL, Criterion, Mode, Point
from surefit.solvers.laplace.passes import WorkingModel
from surefit.solvers.outer import Minimum, Search


class NoMode(Exception):
    """The penalised deviance has no minimum at the first strengths."""


@dataclass(frozen=True)
class Estimate:
    """The criterion's minimum, and what measuring its Hessian showed besides."""

    criterion: Criterion
    minimum: Minimum[Point]
    coef_slopes: Floats
    """How the coefficients outside the largest group change with each parameter."""
    roots: list[tuple[float, Floats]]
    """For least squares, a step in each parameter, and the free coefficients' root there."""


def free_root(point: Point) -> Floats:
    """Return a root of the free coefficients' covariance, if the strengths were known."""
    system = point.mode.system
    first = system.structure.penalised
    return system.root[first:, first:] * math.sqrt(point.dispersion)


def estimate(criterion: Criterion, model: WorkingModel, watch: Callable[[Point], None]) -> Estimate:
    """Start from a working model of all the rows, whose coefficients may be far off."""
    point, hessian = approach(criterion, model, watch)
    best = _polish(criterion, point, hessian, watch)
    for _ in range(5):  # the criterion may have other minima
        rivals = (_polish(criterion, *start, watch) for start in _other_starts(criterion, best))
        enough = best.minimum.point.value - 1e-5
        lower = next((x for x in rivals if x.minimum.point.value < enough), None)
        if not lower:
            break
        best = lower
    return best


def approach(
    criterion: Criterion, model: WorkingModel, watch: Callable[[Point], None]
) -> tuple[Point, Floats]:
    """By turns, tune the strengths to the working model, and renew that."""
    strengths, likelihood = criterion.strengths, criterion.likelihood
    structure, x = strengths.structure, strengths.start
    spherical = np.zeros(structure.length)
    spherical[structure.penalised : structure.size] = model.coef[structure.free]
    mode: Mode | None = Mode.of(model, strengths.scaling(x), spherical, False)
    search, hessian = Search(criterion.working, strengths.size, watch), None
    for turn in range(8):
        announce(f"Estimating the strength of the penalties: turn {turn + 1}")
        is_near = mode and mode.decrement < 0.01 * mode.model.mass
        if mode and (turn or not (likelihood.is_least_squares or is_near)):
            mode = criterion.settle(x, mode, 0.2)
        estimated = likelihood.family.estimates_dispersion
        dispersion = mode.model.pearson / criterion.nobs if mode and estimated else 1.0
        if not (point := mode and criterion.assess(x, mode, dispersion)):
            raise NoMode
        found = search.roughly(point, search.hessian(point) if hessian is None else hessian, 0.02)
        point, hessian = found.point, found.hessian
        x, mode = point.x, point.mode
        if likelihood.is_least_squares:  # it is exact, unless the squares have cancelled
            kept_its_digits = mode.model.deviance < 100 * mode.penalised_deviance
            if kept_its_digits and mode.system.amplification < 300:
                break
        elif not criterion.is_restricted or mode.decrement < 0.01 * mode.model.mass:
            break
    return point, hessian  # type: ignore[return-value]


def _polish(
    criterion: Criterion, point: Point, hessian: Floats, watch: Callable[[Point], None]
) -> Estimate:
    """Minimise the exact criterion over all its parameters."""
    size, structure, mode = criterion.strengths.size, criterion.strengths.structure, point.mode
    is_least_squares = criterion.likelihood.is_least_squares
    x = point.x
    if criterion.likelihood.unknown:
        x = np.append(x, 0.0)
    if criterion.searches_dispersion:
        x = np.append(x, math.log(point.dispersion))
    extras, free = range(size, len(x)), np.empty(0)
    if not (criterion.is_restricted or is_least_squares):
        directions = mode.system.root[structure.penalised :, structure.penalised :]
        origin = mode.coef[structure.free]
        criterion = replace(criterion, held=(origin, directions * math.sqrt(mode.model.mass)))
        free = np.full(len(origin), 2 * mode.model.mass / point.dispersion)
    x = np.append(x, 0 * free)

    def watched(point: Point) -> None:
        announce(f"Estimating the strength of the penalties: criterion {point.value:.10g}")
        watch(point)

    search = Search(criterion.exact, size, watched)
    if criterion.is_steady and not (extras or is_least_squares):
        point, hessian = _corrected(criterion, point)
        x = point.x
    start = point if is_least_squares and not extras else criterion.exact(x, point)
    if not start:
        raise NoMode
    first = np.diag(np.concatenate([np.ones(size + len(extras)), free]))
    first[:size, :size] = hessian
    for k, step, near in search.neighbours(start, extras):
        first[k] = first[:, k] = (near.gradient - start.gradient) / step
    curvature = _Curvature(criterion, search)
    minimum = search.minimise(start, first, curvature)
    return Estimate(criterion, minimum, curvature.coef_slopes, curvature.roots)


def _corrected(criterion: Criterion, point: Point) -> tuple[Point, Floats]:
    """Measure once how the weights move, and finish on the working model that allows for it."""
    if not (tilted := criterion.exact(point.x, point, 0.02)):
        raise NoMode
    search = Search(criterion.working, criterion.strengths.size)
    found = search.minimise(tilted, search.hessian(tilted))
    return found.point, found.hessian


class _Curvature:
    """Measures the Hessian, and keeps what else its differences show."""

    def __init__(self, criterion: Criterion, search: Search[Point]) -> None:
        self.criterion, self.search = criterion, search
        self.coef_slopes = np.empty((0, 0))
        self.roots: list[tuple[float, Floats]] = []

    def __call__(self, point: Point) -> Floats:
        criterion, size = self.criterion, len(point.x)
        width = criterion.strengths.structure.width
        hessian, self.coef_slopes, self.roots = np.eye(size), np.zeros((width, size)), []
        # The first `cheap` parameters are nudged on the working model, which costs no pass.
        cheap = criterion.strengths.size if criterion.is_steady else 0
        plans = [(self.search, point, range(cheap, size))]
        if cheap and (plain := criterion.assess(point.x[:cheap], point.mode, point.dispersion)):
            plans.insert(0, (Search(criterion.working), plain, range(cheap)))
        for search, here, chosen in plans:
            for k, step, near in search.neighbours(here, chosen):
                announce(f"Measuring the curvature: parameter {k + 1:,} of {size:,}")
                hessian[k, : len(here.x)] = (near.gradient - here.gradient) / step
                self.coef_slopes[:, k] = (near.mode.coef - here.mode.coef)[:width] / step
                if criterion.likelihood.is_least_squares:
                    self.roots.append((step, free_root(near)))
        hessian[:cheap, cheap:] = hessian[cheap:, :cheap].T
        return (hessian + hessian.T) / 2


def _other_starts(criterion: Criterion, best: Estimate) -> Iterator[tuple[Point, Floats]]:
    """Look along each component for another dip. On large data the working model serves."""
    strengths, at = criterion.strengths, best.minimum.point
    is_small = criterion.rows.height <= SMALL and strengths.structure.width <= 300
    has_curves = any(x.curves is not None for x in strengths.structure.components)
    size, search = strengths.size, Search(criterion.working, strengths.size)
    if not (is_small or has_curves):
        return
    approximate = criterion.working(at.x[:size], at, with_gradient=False)
    if not approximate:
        return
    is_exact = has_curves and criterion.rows.height <= SMALL / 10
    here = at if is_exact else approximate

    def evaluate(x: Floats) -> Point | None:
        if is_exact:
            return best.criterion.exact(np.append(x, at.x[size:]), at, 0.01)
        return criterion.working(x, here, False)

    for line, place in strengths.lines_through(here.x, is_small):
        points = [*map(evaluate, line)]
        points.insert(place, here)
        values = np.array([math.inf, *(x.value if x else math.inf for x in points), math.inf])
        dips = (values[1:-1] < values[:-2] - 1e-6) & (values[1:-1] < values[2:] - 1e-6)
        for k in np.flatnonzero(dips & (values[1:-1] < here.value + 4)).tolist():
            dip = points[k]
            if k != place and dip and (start := criterion.working(dip.x[:size], dip)):
                yield start, search.hessian(start)
