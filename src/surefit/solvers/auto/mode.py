"""The coefficients that minimise the penalised deviance of some terms, at given strengths."""

from surefit.arrays import Floats
from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.linalg.least_distance import least_forces
from surefit.solvers import sums
from surefit.solvers.auto.working import Predictor, System, WorkingModel
from surefit.solvers.objective import Objective, is_finite
from surefit.solvers.sums import Curvature, Evaluation

KEPT_POSITIONS = 50_000_000
SLOW = 0.3
"""The information is measured again once a step leaves this share of its decrement."""


class Mode(Objective):
    """Its steps reuse one factored information for as long as they shrink quickly.

    `rises` are any combinations of the coefficients that may not be negative.
    """

    def __init__(
        self,
        rows: Rows,
        likelihood: Likelihood,
        system: System,
        start: Floats,
        rises: Floats | None,
    ) -> None:
        self.finest, self.likelihood, self.system, self.rises = rows, likelihood, system, rises
        self.terms, self.precisions = system.model.terms, system.precisions
        self.rows = rows.map(self.terms.coarsening, self.terms.columns[-1].stop)
        if rows.height * len(self.terms.coarsening.maps) <= KEPT_POSITIONS:
            self.rows = self.rows.keep()
        self.coef, self._steps = self._feasible(start), 0
        point = self._at(self.coef)
        while not is_finite(point) or self._may_have_overshot(point):
            nearer = self._at(self.coef / 2)
            if not self.coef.any() or (is_finite(point) and nearer.deviance >= point.deviance):
                break
            self.coef, point = self.coef / 2, nearer
        self.begin(point)

    def _may_have_overshot(self, point: Evaluation) -> bool:
        model = self.system.model
        return not self.likelihood.is_least_squares and point.pearson > 1.5 * model.pearson

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.terms.coarsening, self.terms.expanded(self.coef))

    def _at(self, coef: Floats, step: Floats | None = None) -> Evaluation:
        move = None if step is None else self.terms.expanded(step)
        found = sums.evaluate(
            self.rows, self.likelihood, self.terms.expanded(coef), Curvature.NONE, move
        )
        return found._replace(
            deviance=found.deviance + float(self.precisions @ coef**2),
            gradient=self.terms.reduced(found.gradient) - self.precisions * coef,
        )

    def _feasible(self, coef: Floats) -> Floats:
        """Return the nearest point that satisfies the constraints."""
        if self.rises is None:
            return coef
        whitened = self.rises[:, self.system.active] @ self.system.factor.root.dense
        return coef + self.system.solve(least_forces(whitened, self.rises @ coef) @ self.rises)

    def measured(self, curvature: Curvature) -> WorkingModel:
        """Return the working model here."""
        return WorkingModel.of(self.finest, self.likelihood, self.terms, self.predictor, curvature)

    def solve(self) -> None:
        previous = self.decrement
        self._choose_step()
        self._steps += 1
        is_slow = self._steps > 2 and self.decrement > SLOW * previous
        if is_slow and self.decrement > 1e-12 * self.point.total_information:
            self.system, self._steps = self.system.renewed(self.measured(Curvature.STEERING)), 0
            self._choose_step()

    def _choose_step(self) -> None:
        self.step = self._feasible(self.coef + self.system.solve(self.point.gradient)) - self.coef
        self.decrement = abs(float(self.step @ self.point.gradient))

    def evaluate(self, length: float) -> Evaluation:
        return self._at(self.coef + length * self.step, length * self.step)

    def take(self, length: float, trial: Evaluation) -> Evaluation:
        self.coef = self.coef + length * self.step
        return trial

    def is_last(self, enough: float) -> bool:
        """No row can run away under the penalty, so a typical row's move is measure enough."""
        return True
