"""Newton's method with a line search, for any deviance that can say what its next step is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from surefit.arrays import EPS
from surefit.likelihoods import Likelihood
from surefit.solvers.optimum import Checkpoint
from surefit.solvers.sums import Evaluation

NOISE_FLOOR = 1e-6
"""A step this small that has stopped shrinking is rounding noise."""

OVERSHOOT = 6.0
"""How far in eta a step may carry a row past its response. Much more, and its weight underflows."""


class Stop(Enum):
    """Why Newton's method ended short of an optimum."""

    BUDGET = auto()
    BOUNDARY = auto()
    STALLED = auto()


class NoProgress(Exception):
    """Newton's method cannot go on."""

    def __init__(self, reason: Stop) -> None:
        self.reason = reason


class Objective(ABC):
    """A deviance with any penalty, at some coefficients, which `minimise` moves.

    That stops on the size of the Newton step, measured by how far it moves the linear predictor.
    The test is free of units, and coefficients that run away never pass it.
    """

    likelihood: Likelihood
    patience = math.inf
    """How many more steps may be shortened before giving up."""
    met_boundary = False

    def begin(self, point: Evaluation) -> None:
        """Start afresh, from where the coefficients are."""
        self.point, self.decrement = point, math.inf
        """The decrement is the deviance that the next step stands to gain."""
        self.trace = [Checkpoint(0, point.deviance, point.correct)]
        self._allowance, self._blocked = OVERSHOOT, 0

    @abstractmethod
    def solve(self) -> None:
        """Choose the next step, and set its `decrement`."""

    @abstractmethod
    def evaluate(self, length: float) -> Evaluation:
        """Evaluate at some multiple of that step. Outside the domain the deviance is infinite."""

    @abstractmethod
    def take(self, length: float, trial: Evaluation) -> Evaluation:
        """Move to where was last evaluated, and return all that `solve` needs there."""

    @abstractmethod
    def is_last(self, enough: float) -> bool:
        """Tell whether the step is Newton's own, accurate, and moves no row further than this."""

    @property
    def iterations(self) -> int:
        """The number of steps taken."""
        return len(self.trace) - 1

    def minimise(
        self, tolerance: float, budget: int, watch: Callable[[], None] = lambda: None
    ) -> None:
        """Take steps until the next is the last, and leave that to be taken. `watch` sees each."""
        if not is_finite(self.point):
            raise NoProgress(Stop.STALLED)
        self.decrement = math.inf
        while True:
            previous = self.decrement
            self.solve()
            enough = max(tolerance, NOISE_FLOOR) if self.decrement > previous / 2 else tolerance
            if abs(self.decrement) <= enough**2 * self.point.total_information and self.is_last(
                enough
            ):
                return
            watch()
            if self.iterations >= budget:
                raise NoProgress(Stop.BUDGET)
            self.advance()

    def advance(self) -> None:
        """Go as far along the step as lowers the deviance, allowing for its rounding noise."""
        here, length = self.point, 1.0
        noise = rounding_noise(here.deviance, here.total_information)
        blocked = overshot = False
        for _ in range(200):
            trial = self.evaluate(length)
            gain = here.deviance - trial.deviance
            if not is_finite(trial):
                blocked = self.met_boundary = self.likelihood.is_bounded
            elif trial.overshoot > self._allowance:
                overshot = True
            elif gain >= 1e-4 * length * self.decrement - noise or trial.shift <= NOISE_FLOOR:
                break
            self.patience -= 1
            if self.patience < 0:
                raise NoProgress(Stop.STALLED)
            length *= 0.5 if length > 1e-3 else 0.1
        else:
            raise NoProgress(Stop.STALLED)
        self.point = trial = self.take(length, trial)
        self.trace.append(Checkpoint(len(self.trace), trial.deviance, trial.correct))
        self._allowance = 2 * self._allowance if overshot else OVERSHOOT
        self._blocked = self._blocked + 1 if blocked else 0
        if self._blocked >= 12:
            raise NoProgress(Stop.BOUNDARY)


def rounding_noise(deviance: float, total_information: float) -> float:
    """Bound the error in a deviance, most of which comes from rounding the linear predictor."""
    size = abs(deviance)
    return (
        1e3
        * EPS
        * (size + math.sqrt(size) * math.sqrt(total_information) + EPS * total_information)
    )


def is_finite(point: Evaluation) -> bool:
    return math.isfinite(point.deviance + point.total_information) and bool(
        np.isfinite(point.gradient).all()
    )
