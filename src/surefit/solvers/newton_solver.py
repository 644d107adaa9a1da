"""The deviance of an ordinary model, in a basis that adapts to the weights."""

import math
from collections.abc import Callable
from typing import NamedTuple

from surefit.arrays import EPS, Floats
from surefit.engine.merge import Peak
from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.linalg import LinearSystem
from surefit.linalg.matrix import Gram
from surefit.solvers import sums
from surefit.solvers.basis import ACCURATE, Basis
from surefit.solvers.objective import NOISE_FLOOR, NoProgress, Objective, Stop, is_finite
from surefit.solvers.optimum import Checkpoint, Optimum
from surefit.solvers.sums import Curvature, Evaluation, Measures

STEERING = 1e5
"""The amplification that is tolerable in a step that is not the last."""


class LongestRow(NamedTuple):
    """The length of the longest row in a basis, with each column's square scaled."""

    basis: Basis
    scales: Floats
    squared_length: float

    def largest_move(self, basis: Basis, step: Floats) -> float:
        """Bound how far a step moves any row, by Cauchy and Schwarz, without reading the rows."""
        if basis is not self.basis:
            return math.inf
        return math.sqrt(self.squared_length * float(step**2 @ (1 / self.scales)))


class NewtonSolver(Objective):
    """Minimises the deviance from a given point."""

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
        self.begin(self._evaluate(working, Curvature.OBSERVED))
        self.step = 0 * working
        self._factored: tuple[Evaluation | None, LinearSystem | None] = None, None
        self.longest_row: LongestRow | None = None

    def converge(
        self, tolerance: float, budget: int, watch: Callable[["NewtonSolver"], None] | None = None
    ) -> Optimum:
        """Take steps until one moves no row by more than `tolerance`. `watch` sees each."""
        self.minimise(tolerance, budget, lambda: watch(self) if watch else None)
        return self._finish(self._factor, self._measures)

    def solve(self) -> None:
        self._factor, self._is_newtons = self._choose_step(STEERING)

    def is_last(self, enough: float) -> bool:
        if self._factor.amplification > ACCURATE:
            self._factor, self._is_newtons = self._choose_step(ACCURATE)
        self._measures = measures = self._measure(enough)
        return self._is_newtons and measures.shift <= enough and math.isfinite(measures.deviance)

    def evaluate(self, length: float) -> Evaluation:
        # The full step is nearly always taken, and others seldom.
        curvature, step = Curvature.OBSERVED if length == 1 else Curvature.NONE, length * self.step
        return self._evaluate(self.working + step, curvature, step)

    def take(self, length: float, trial: Evaluation) -> Evaluation:
        self.working = self.working + length * self.step
        return trial if length == 1 else self._evaluate(self.working, Curvature.OBSERVED)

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
            enough = self.decrement <= max(rough**2 * self.point.total_information, noise)
            if enough and self.iterations >= least:
                self.working = self.working + self.step
                return factor
            self.advance()
        raise NoProgress(Stop.BUDGET)

    def _measure(self, enough: float) -> Measures:
        """Measure the fit at the end of the next step, and the size of that step."""
        likelihood, here = self.likelihood, self.point
        plain = likelihood.is_canonical and not (likelihood.is_bounded or self.penalised)
        worth_measuring = self.rows.is_small and self.decrement > 1e-18 * here.deviance
        if plain and not (likelihood.family.estimates_dispersion or worth_measuring):
            # Across so short a step the deviance is quadratic, and no unit is less than 1.
            shift = Peak(
                self.longest_row.largest_move(self.basis, self.step)
                if self.longest_row
                else math.inf
            )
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
