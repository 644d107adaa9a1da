"""Newton's method with a line search, in a basis that adapts to the weights."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from surefit.arrays import EPS, Floats
from surefit.engine.merge import Peak
from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.linalg import LinearSystem
from surefit.linalg.matrix import Gram
from surefit.solvers import sums
from surefit.solvers.basis import ACCURATE, Basis
from surefit.solvers.optimum import Checkpoint, Optimum
from surefit.solvers.sums import Curvature, Evaluation, Measures

STEERING = 1e5
"""The amplification that is tolerable in a step that is not the last."""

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


class Reach(NamedTuple):
    """The length of the longest row in a basis, with each column's square scaled."""

    basis: Basis
    scales: Floats
    squared_length: float

    def largest_move(self, basis: Basis, step: Floats) -> float:
        """Bound how far a step moves any row, by Cauchy and Schwarz, without reading the rows."""
        if basis is not self.basis:
            return math.inf
        return math.sqrt(self.squared_length * float(step**2 @ (1 / self.scales)))


class NewtonSolver:
    """Minimises the deviance from a given point.

    It stops on the size of the Newton step, measured by how far that moves any row's linear
    predictor. That test is free of units, and coefficients that run away never pass it.
    """

    penalised = False

    def __init__(
        self,
        rows: Rows,
        likelihood: Likelihood,
        basis: Basis,
        working: Floats,
    ) -> None:
        self.rows, self.likelihood = rows, likelihood
        self.basis, self.bound, self.working = basis, basis.bind(rows), working
        self.point = self._evaluate(working, Curvature.OBSERVED)
        self.step = 0 * working
        self.decrement = math.inf
        self.trace = [Checkpoint(0, self.point.deviance, self.point.correct)]
        self._allowance, self._blocked = OVERSHOOT, 0
        self._factored: tuple[Evaluation | None, LinearSystem | None] = None, None
        self.patience = math.inf
        """How many more steps may be shortened before giving up."""
        self.met_boundary = False
        self.reach: Reach | None = None

    @property
    def iterations(self) -> int:
        """The number of steps taken."""
        return len(self.trace) - 1

    def converge(
        self, tolerance: float, budget: int, watch: Callable[["NewtonSolver"], None] | None = None
    ) -> Optimum:
        """Take steps until one moves no row by more than `tolerance`. `watch` sees each."""
        if not is_finite(self.point):
            raise NoProgress(Stop.STALLED)
        while True:
            previous = self.decrement
            factor, exact = self._choose_step(STEERING)
            enough = max(tolerance, NOISE_FLOOR) if self.decrement > previous / 2 else tolerance
            if abs(self.decrement) <= enough**2 * self.point.mass:
                if factor.amplification > ACCURATE:
                    factor, exact = self._choose_step(ACCURATE)
                measures = self._measure(enough)
                if exact and measures.shift <= enough and math.isfinite(measures.deviance):
                    return self._finish(factor, measures)
            if watch:
                watch(self)
            if self.iterations >= budget:
                raise NoProgress(Stop.BUDGET)
            self._advance()

    def proves_full_rank(self) -> bool:
        """Tell whether the Hessian here shows that no column is aliased, or nearly so."""
        self._factored = self.point, self.basis.full_rank_factor(self.point.hessian)
        return self._factored[1] is not None

    def information(self) -> tuple[Gram, LinearSystem]:
        """Return the expected information here, and an accurate factor. The basis may change."""
        if not (expected := self._expected(ACCURATE)):
            raise NoProgress(Stop.STALLED)
        return expected

    def approach(self, budget: int, rough: float, least: int = 0) -> LinearSystem:
        """Step until eta typically moves by less than `rough`. Return the last Hessian."""
        if not is_finite(self.point):
            raise NoProgress(Stop.STALLED)
        for _ in range(budget):
            factor, _ = self._choose_step(STEERING)
            # There is no use in fitting a sample more closely than it resembles all the rows.
            noise = self.rows.width * self.point.pearson / self.rows.height
            enough = self.decrement <= max(rough**2 * self.point.mass, noise)
            if enough and self.iterations >= least:
                self.working = self.working + self.step
                return factor
            self._advance()
        raise NoProgress(Stop.BUDGET)

    def _measure(self, enough: float) -> Measures:
        """Measure the fit at the end of the next step, and the size of that step."""
        likelihood, here = self.likelihood, self.point
        plain = likelihood.is_canonical and not (likelihood.is_bounded or self.penalised)
        worth_measuring = self.rows.is_small and self.decrement > 1e-18 * here.deviance
        if plain and not (likelihood.family.estimates_dispersion or worth_measuring):
            # Across so short a step the deviance is quadratic, and no unit is less than 1.
            shift = Peak(self.reach.largest_move(self.basis, self.step) if self.reach else math.inf)
            if not shift <= enough:
                shift = sums.largest_move(self.bound, self.step)
            return Measures(here.deviance - self.decrement, here.pearson, shift)
        return sums.measure(self.bound, likelihood, self.working + self.step, self.step)

    def _evaluate(
        self, working: Floats, curvature: Curvature, step: Floats | None = None
    ) -> Evaluation:
        return sums.evaluate(self.bound, self.likelihood, working, curvature, step)

    def _choose_step(self, limit: float) -> tuple[LinearSystem, bool]:
        """Set the next step. Say whether it is Newton's own, from a positive definite Hessian."""
        known = self._factored[1] if self._factored[0] is self.point else None
        factor = known or self.basis.factor(self.point.hessian, limit)
        exact = True
        if not factor:
            expected = self._expected(limit)
            factor = self.basis.factor(self.point.hessian, STEERING) if expected else None
            if not factor and expected:
                factor, exact = expected[1], False
            elif not factor:
                floored = self._evaluate(self.working, Curvature.FLOORED).hessian
                factor, exact = self.basis.factor(floored, 100 * STEERING), False
        if not factor:
            raise NoProgress(Stop.STALLED)
        self.step = self._direction(factor)
        self.decrement = float(self.step @ self.point.gradient)
        return factor, exact

    def _direction(self, factor: LinearSystem) -> Floats:
        return factor.solve(self.point.gradient)

    def _expected(self, limit: float) -> tuple[Gram, LinearSystem] | None:
        """Factor the expected information here, changing the basis if that is what it takes."""
        for _ in range(12):
            information = self.point.hessian
            if not self.likelihood.is_canonical:
                information = self._evaluate(self.working, Curvature.EXPECTED).hessian
            assert information is not None
            if factor := self.basis.factor(information, limit):
                return information, factor
            if not (better := self.basis.improved(information)):
                break
            self._rebase(better)
        return None

    def _rebase(self, basis: Basis) -> None:
        self.working = basis.from_raw(self.basis.to_raw(self.working))
        self.basis, self.bound = basis, basis.bind(self.rows)
        self.point = self._evaluate(self.working, Curvature.OBSERVED)
        if not is_finite(self.point):
            raise NoProgress(Stop.STALLED)

    def _advance(self) -> None:
        """Go as far along the step as lowers the deviance, allowing for its rounding noise."""
        here, length, curvature = self.point, 1.0, Curvature.OBSERVED
        noise = rounding_noise(here.deviance, here.mass)
        blocked = overshot = False
        for _ in range(200):
            step = length * self.step
            trial = self._evaluate(self.working + step, curvature, step)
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
            curvature = Curvature.NONE  # the full step is nearly always taken; others seldom
        else:
            raise NoProgress(Stop.STALLED)
        self.working = self.working + step
        if curvature is Curvature.NONE:
            trial = self._evaluate(self.working, Curvature.OBSERVED)
        self.point = trial
        self.trace.append(Checkpoint(len(self.trace), trial.deviance, trial.correct))
        self._allowance = 2 * self._allowance if overshot else OVERSHOOT
        self._blocked = self._blocked + 1 if blocked else 0
        if self._blocked >= 12:
            raise NoProgress(Stop.BOUNDARY)

    def _refuse_a_plateau(self, factor: LinearSystem, measures: Measures) -> None:
        """A step can also vanish because its gradient is lost in rounding, far down a slope."""
        noise = factor.random_direction() * (EPS * math.sqrt(measures.pearson / self.rows.height))
        if sums.measure(self.bound, self.likelihood, self.working, noise).shift > NOISE_FLOOR:
            raise NoProgress(Stop.STALLED)

    def _finish(self, factor: LinearSystem, measures: Measures) -> Optimum:
        self.working = self.working + self.step
        coef, last = self.basis.to_raw(self.working), self.trace[-1]
        self.trace.append(Checkpoint(last.epoch + 1, last.deviance - self.decrement, last.correct))
        information = self.point.hessian
        assert information is not None
        if not self.likelihood.is_canonical:  # standard errors use the expected information
            information, factor = self.information()
        if not (self.likelihood.is_convex or self.likelihood.family.closed):
            self._refuse_a_plateau(factor, measures)
        return Optimum(
            self.basis,
            self.working,
            coef,
            information,
            factor,
            measures,
            self.decrement,
            self.iterations,
            self.trace,
        )


def rounding_noise(deviance: float, mass: float) -> float:
    """Bound the error in a deviance, most of which comes from rounding the linear predictor."""
    size = abs(deviance)
    return 1e3 * EPS * (size + math.sqrt(size) * math.sqrt(mass) + EPS * mass)


def is_finite(point: Evaluation) -> bool:
    return math.isfinite(point.deviance + point.mass) and bool(np.isfinite(point.gradient).all())
