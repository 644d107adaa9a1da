"""The outer loop: a quasi-Newton search over a few parameters, each costing a fit.

The criterion is -2 times a log-likelihood, and the parameters are scaled so that 1 is a large
change.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from surefit.arrays import Floats

TOLERANCE = 1e-6
"""The length of the last step, in standard errors."""
NOISY_TOLERANCE = 3e-3
"""The same, where rounding keeps the steps from shrinking."""
STEP = 1e-4
"""For the differences of the gradient that make the Hessian."""
LONGEST_STEP = 3.0
MOST_STEPS = 300


class Evaluated(Protocol):
    @property
    def x(self) -> Floats: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Floats: ...


P = TypeVar("P", bound=Evaluated)


@dataclass(frozen=True)
class Minimum(Generic[P]):
    point: P
    hessian: Floats
    distance: float
    """Newton's step from here, in standard errors."""
    steps: int

    @property
    def is_reached(self) -> bool:
        return self.distance <= NOISY_TOLERANCE

    @property
    def root(self) -> Floats:
        """A root of the parameters' covariance."""
        return math.sqrt(2) * _inverse_root(self.hessian)


@dataclass(frozen=True)
class Search(Generic[P]):
    """`evaluate` starts from a point nearby, and gives None where there is no fit."""

    evaluate: Callable[[Floats, P], P | None]
    even: int = 0
    """How many of the first parameters have a boundary at 0, about which the criterion is even."""
    watch: Callable[[P], None] = lambda _: None

    def neighbours(self, point: P, chosen: Iterable[int]) -> Iterable[tuple[int, float, P]]:
        """Take a small step in each chosen parameter."""
        for k in chosen:
            for step in STEP, -STEP:
                if near := self.evaluate(point.x + step * (np.arange(len(point.x)) == k), point):
                    yield k, step, near
                    break

    def hessian(self, point: P) -> Floats:
        columns = np.eye(len(point.x))
        for k, step, near in self.neighbours(point, range(len(point.x))):
            columns[k] = (near.gradient - point.gradient) / step
        return (columns + columns.T) / 2

    def roughly(self, point: P, hessian: Floats, tolerance: float, budget: int = 30) -> Minimum[P]:
        """Take BFGS steps until one is short, without checking the Hessian."""
        root = _inverse_root(hessian)
        inverse, idle = root @ root.T, 0
        for steps in range(budget + 1):
            step = -inverse @ point.gradient
            distance = math.sqrt(abs(float(step @ point.gradient)) / 2)
            if distance <= tolerance or steps == budget or idle > 3:
                break
            if not (lower := self._line_search(point, step)):
                break
            self.watch(lower)
            idle += point.value - lower.value < _noise(point)
            moved, change = lower.x - point.x, lower.gradient - point.gradient
            if (bend := float(moved @ change)) > 0:
                mixing = np.eye(len(step)) - np.outer(moved, change) / bend
                inverse = mixing @ inverse @ mixing.T + np.outer(moved, moved) / bend
            else:  # it curves downwards, so be bolder
                inverse = 2 * inverse
            point = lower
        return Minimum(
            point, np.asarray(np.linalg.pinv(inverse, 0.0, True), float), distance, steps
        )

    def minimise(
        self, point: P, hessian: Floats, curvature: Callable[[P], Floats] | None = None
    ) -> Minimum[P]:
        """Go to a point where the gradient vanishes, and no direction curves downwards."""
        curvature, steps, previous = curvature or self.hessian, 0, math.inf
        while True:
            found = self.roughly(point, hessian, TOLERANCE, 15 + 2 * len(hessian))
            point, steps = self._on_boundary(found.point), steps + found.steps
            hessian = curvature(point)
            distance = _distance(_inverse_root(hessian), point.gradient)
            if steps < MOST_STEPS and (lower := self._off_saddle(point, hessian)):
                point, steps, previous = lower, steps + 1, math.inf
                continue
            is_stuck = previous - point.value < 1e-7
            if distance <= 10 * TOLERANCE or is_stuck or steps >= MOST_STEPS:
                return Minimum(point, hessian, distance, steps)
            previous = point.value

    def _line_search(self, point: P, step: Floats) -> P | None:
        step = step * min(1.0, LONGEST_STEP / abs(step).max())
        for _ in range(14):
            slope, trial = float(step @ point.gradient), self.evaluate(point.x + step, point)
            if trial and trial.value <= point.value + 1e-4 * slope + _noise(point):
                return trial
            excess = trial.value - point.value - slope if trial else math.inf
            step = step * min(max(-slope / (2 * excess), 0.1), 0.5)
        return None

    def _on_boundary(self, point: P) -> P:
        """Make exact the zeros that the search has all but reached."""
        tiny = (abs(point.x) < 1e-2) & (point.x != 0) & (np.arange(len(point.x)) < self.even)
        for chosen in tiny, tiny & (abs(point.x) < 1e-4):
            zeroed = self.evaluate(np.where(chosen, 0.0, point.x), point) if chosen.any() else None
            if zeroed and zeroed.value <= point.value + _noise(point):
                return zeroed
        return point

    def _off_saddle(self, point: P, hessian: Floats) -> P | None:
        scales = _scales(hessian)
        values, vectors = np.linalg.eigh(hessian * np.outer(scales, scales))
        if values[0] > -1e-3:
            return None
        direction = scales * vectors[:, 0]
        direction *= math.copysign(1 / abs(direction).max(), -float(direction @ point.gradient))
        for length in 1.0, 0.25, 0.06, 0.015:
            trial = self.evaluate(point.x + length * direction, point)
            if trial and trial.value < point.value - 100 * _noise(point):
                return trial
        return None


def _noise(point: Evaluated) -> float:
    return 1e-10 + 1e-13 * abs(point.value)


def _scales(hessian: Floats) -> Floats:
    return (abs(hessian.diagonal()) + 1e-5) ** -0.5


def _inverse_root(hessian: Floats) -> Floats:
    """Invert the Hessian as if it curved upwards, by at least a little, in every direction."""
    scales = _scales(hessian)
    values, vectors = np.linalg.eigh(hessian * np.outer(scales, scales))
    return np.asarray(scales[:, None] * vectors / np.sqrt(abs(values).clip(1e-5)))


def _distance(root: Floats, gradient: Floats) -> float:
    return float(np.linalg.norm(gradient @ root)) / math.sqrt(2)
