"""The criterion's Hessian, by differences of its gradient, and what else those show."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from surefit.arrays import Floats
from surefit.engine.progress import announce
from surefit.solvers.laplace.criterion import Criterion, Point
from surefit.solvers.outer import Search


class Slopes(NamedTuple):
    """How some things change with each of the outer parameters, which are on the first axis."""

    mode: Floats
    """The coefficients outside the largest group."""
    posterior_mean: Floats
    """The same for their mean. This and the rest are measured only if there are random terms."""
    dispersion: Floats
    free_covariance: Floats
    """Only for the strengths: the change in the free coefficients' covariance, relative to it."""


class Curvature:
    """Measures the Hessian at a point, and keeps the `slopes` there."""

    slopes: Slopes

    def __init__(self, criterion: Criterion) -> None:
        self.criterion, self.structure = criterion, criterion.strengths.structure
        self.has_random_terms = bool(self.structure.random_columns)

    def __call__(self, point: Point) -> Floats:
        criterion, size, strengths = self.criterion, len(point.x), self.criterion.strengths.size
        free = len(self.structure.free) if self.has_random_terms else 0
        mode, mean = np.zeros((2, size, self.structure.width))
        self.slopes = Slopes(mode, mean, np.zeros(size), np.zeros((strengths, free, free)))
        hessian = np.eye(size)
        # The first `cheap` parameters are nudged on the working model, which costs no pass.
        cheap = strengths if criterion.is_steady else 0
        plans = [(Search(criterion.exact), point, range(cheap, size))]
        if cheap and (plain := criterion.assess(point.x[:cheap], point.mode, point.dispersion)):
            plans.insert(0, (Search(criterion.working), plain, range(cheap)))
        for search, here, chosen in plans:
            for k, step, near in search.neighbours(here, chosen):
                announce(f"Measuring the curvature: parameter {k + 1:,} of {size:,}")
                hessian[k, : len(here.x)] = (near.gradient - here.gradient) / step
                self._record(k, step, here, near)
        hessian[:cheap, cheap:] = hessian[cheap:, :cheap].T
        return (hessian + hessian.T) / 2

    def _record(self, k: int, step: float, here: Point, near: Point) -> None:
        slopes, width = self.slopes, self.structure.width
        slopes.mode[k] = (near.mode.coef - here.mode.coef)[:width] / step
        if not self.has_random_terms:
            return
        if self.criterion.is_restricted:
            slopes.posterior_mean[k] = (near.posterior_mean - here.posterior_mean)[:width] / step
        slopes.dispersion[k] = (near.dispersion - here.dispersion) / step
        if k < len(slopes.free_covariance) and len(self.structure.free):
            relative = solve_triangular(_free_root(here), _free_root(near))
            slopes.free_covariance[k] = (relative @ relative.T - np.eye(len(relative))) / step


def _free_root(point: Point) -> Floats:
    """Return a root of the free coefficients' covariance, if the strengths were known."""
    return point.mode.system.free_root * math.sqrt(point.dispersion)
