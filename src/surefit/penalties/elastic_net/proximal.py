"""Proximal Newton steps for one set of rows, from each alpha to the next."""

import math
from dataclasses import dataclass

import numpy as np

from surefit import limits
from surefit.arrays import EPS, Flags, Floats, Integers
from surefit.engine.rows import Block
from surefit.errors import ConvergenceError, option
from surefit.likelihoods import Likelihood
from surefit.likelihoods.predictors import by_row, diagonal
from surefit.penalties.elastic_net.curvature import Curvature, Implicit, Written
from surefit.penalties.elastic_net.quadratic import Thresholds, minimise
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.solvers import sums
from surefit.solvers.basis import Basis, OutOfRange
from surefit.solvers.moments import moments
from surefit.solvers.newton import Problem, explain
from surefit.solvers.newton_solver import Stop, rounding_noise
from surefit.solvers.start import cold_start
from surefit.solvers.sums import Curvature as Weights
from surefit.solvers.sums import Evaluation

ALWAYS_WHOLE = 300
"""Up to this many columns, screening saves less than it costs."""
WRITTEN_UP_TO = 1500
"""The largest working set whose Hessian is formed."""

ON_THE_PATH, AT_THE_END, AT_LEAST = 1e-6, 1e-13, 1e-8
"""Tolerances for the KKT conditions. The last is accepted where rounding allows no better."""


@dataclass(frozen=True)
class Columns:
    """What the penalty and the tolerances need to know about the centred columns."""

    sizes: Floats
    """The standard deviation; for a constant, its size, or infinity if it can add nothing."""
    squares: Floats
    costs: Floats
    """What a coefficient is multiplied by in the penalty: 0 for an intercept."""

    @classmethod
    def of(cls, problem: Problem, basis: Basis, standardize: bool) -> "Columns":
        means, variances = moments(basis.bind(problem.rows), weighted=True)
        spreads, squares = np.sqrt(variances), variances + means**2
        if (wild := ~(np.sqrt(squares) + abs(basis.centre) < limits.MAGNITUDE)).any():
            raise OutOfRange(np.flatnonzero(wild))
        anchors = np.zeros(len(means), bool)
        anchors[basis.intercepts] = problem.intercept
        idle = ~anchors & ((spreads if problem.intercept else squares) == 0)
        sizes = np.where(idle, np.inf, np.where(spreads > 0, spreads, abs(means)))
        costs = spreads.copy() if standardize else 1.0 * ~anchors
        if problem.columns is not None:  # here these are the unpenalised ones
            costs[problem.columns] = 0.0
        return cls(sizes, squares, costs)


class Proximal:
    """It starts with only the free coefficients fitted, which is the answer for a large alpha."""

    def __init__(self, problem: Problem, settings: PathSettings, budget: int) -> None:
        rows = problem.rows
        self.likelihood = problem.likelihood
        self.ratio = settings.l1_ratio
        self.basis = Basis.centred(rows)
        self.weight = sums.total_weight(rows.coarse())
        self.bound = self.basis.bind(rows)
        self.budget = budget
        self.iterations = 0
        self.columns = Columns.of(problem, self.basis, settings.standardize)
        self.live = np.isfinite(self.columns.sizes)
        self.members: Integers = np.arange(0)
        self.curvature: Curvature | None = None
        self.alpha = self.kkt = math.inf
        self.restart(self.likelihood, self._start(problem))
        self.scale = max(self._typical_score(), 1e-150)
        self.solve(math.inf, ON_THE_PATH)

    def _start(self, problem: Problem) -> Floats:
        """Only a bounded domain without an intercept needs every column for a start."""
        if not (problem.intercept or self.likelihood.is_bounded):
            return np.zeros(problem.rows.width)
        if not problem.intercept:
            return cold_start(problem.rows, self.likelihood, self.basis, False)
        low, high = self.likelihood.means
        if not self.likelihood.has_classes:
            mean = sums.mean_of(problem.rows.coarse(), lambda block: block.response)
            if not low < mean < high:
                raise ConvergenceError(
                    f"The mean response, {mean:.6g}, is out of the {self.likelihood.link.name} "
                    f"link's reach, so a penalised fit has no start. Change {option('link')}."
                )
        anchors, start = np.array(self.basis.intercepts), 0 * self.basis.centre
        bare = problem.rows.map(
            lambda block: block.changed(build=lambda: block.design.restricted(anchors)),
            len(anchors),
        )
        start[anchors] = cold_start(bare, self.likelihood, Basis.centred(bare), True)
        return start

    def _typical_score(self) -> float:
        """Return what the conditions are measured against. It allows for the rounding of eta."""
        likelihood, working = self.likelihood, self.working

        def task(block: Block) -> float:
            eta = block.predictor(working)
            score, information = likelihood.derivatives(block.response, eta)
            return block.total(by_row(score**2 + (1e-6 * diagonal(information) * eta) ** 2))

        return math.sqrt(self.bound.run(task) / self.weight)

    def restart(self, likelihood: Likelihood, working: Floats) -> None:
        """Go to other coefficients, or on to another likelihood."""
        self.likelihood = likelihood
        self.working = working
        self.curvature = None
        self.point = self._evaluate(working)

    @property
    def gradient(self) -> Floats:
        return self.point.gradient / self.weight

    def largest_alpha(self) -> float:
        """Return where the first coefficient leaves zero. For ridge, where all are nearly zero."""
        penalised = self.live & (self.columns.costs > 0)
        pulls = abs(self.gradient[penalised]) / self.columns.costs[penalised]
        largest = float(pulls.max(initial=0.0)) / max(self.ratio, 1e-3) * (1 + 1e-9)
        if self.ratio >= 1e-3:
            return largest
        # Ridge shrinks a coefficient only once alpha outweighs its column's information.
        spreads = self.columns.sizes[penalised] / self.columns.costs[penalised]
        return max(largest, 10 * self._typical_information() * float(spreads.max(initial=0)) ** 2)

    def _typical_information(self) -> float:
        likelihood, working = self.likelihood, self.working

        def task(block: Block) -> float:
            eta = block.predictor(working)
            information = likelihood.derivatives(block.response, eta)[1]
            return block.total(by_row(diagonal(information)))

        return self.bound.run(task) / self.weight

    @property
    def restraint(self) -> float:
        """How hard the penalty holds any column back: its correlation with what is unexplained."""
        return float((abs(self.gradient) / self.columns.sizes).max()) / self.scale

    def penalty(self, alpha: float) -> Thresholds:
        costs = self.columns.costs
        if math.isinf(alpha):
            return Thresholds(np.where(costs > 0, 1e150, 0.0), 0 * costs)
        return Thresholds(alpha * self.ratio * costs, alpha * (1 - self.ratio) * costs**2)

    def solve(self, alpha: float, tolerance: float) -> None:
        """Step until the KKT conditions hold for every column, screened out or not."""
        if math.isinf(alpha) and self.working[self.columns.costs > 0].any():
            return  # zero is outside the domain
        penalty, previous = self.penalty(alpha), math.inf
        slack = self.columns.sizes * self.scale
        for _ in range(5 * self.budget):
            unmet = penalty.unmet(self.working, self.gradient) / slack
            self.kkt = float(unmet.max())
            if self.kkt <= tolerance or previous / 1.2 < self.kkt <= AT_LEAST:
                self.alpha = alpha
                return
            if self.kkt > previous / 5 or isinstance(self.curvature, Implicit):
                self.curvature = None
            self._screen(alpha, unmet > tolerance / 2)
            previous = self.kkt
            if not self._step(penalty, slack * tolerance / 2):
                break
        if self.likelihood.is_bounded:
            raise ConvergenceError(explain(Stop.BOUNDARY, self.likelihood, 0))
        raise ConvergenceError(
            f"The penalised fit did not converge: on the path, at alpha {alpha:.3g}, the KKT "
            f"conditions fail by {self.kkt:.1g}. Keep the intercept, and leave out columns that "
            f"nearly repeat others; or use a larger {option('alpha')}."
        )

    def _screen(self, alpha: float, violated: Flags) -> None:
        """Make sure that the working set has the violators, and a curvature."""
        needed = violated | (self.working != 0)
        needed[self.members] = False
        if self.curvature and not needed.any():
            return
        chosen = self.live
        if self.bound.width > ALWAYS_WHOLE or math.isinf(alpha):
            # The strong rule, looking a few steps ahead so that the set lasts.
            bar = self.ratio * (
                min(2 * alpha - self.alpha, alpha) if self.alpha < math.inf else alpha
            )
            likely = (
                abs(self.gradient) >= 0.8 * max(bar, alpha * self.ratio / 2) * self.columns.costs
            )
            chosen = self.live & (
                likely | violated | (self.working != 0) | (self.columns.costs == 0)
            )
        layout = self.basis.layout  # a design column is in or out for all the predictors at once
        self.members = layout.coefficients_of(layout.columns[chosen])
        self.curvature = self._curvature(self.members)

    def _curvature(self, members: Integers) -> Curvature:
        rows = self.bound
        likelihood = self.likelihood
        at = self.working
        weight = self.weight
        if len(members) <= WRITTEN_UP_TO:
            return Written(sums.information_of(rows, likelihood, at, members) / weight)
        times = sums.information_pass(likelihood, rows.compiled)

        def product(vector: Floats) -> Floats:
            full = np.zeros(len(at))
            full[members] = vector
            return times(rows, at, full)[members] / weight

        squares = self.columns.squares[members].clip(1e-300)
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(members)) / np.sqrt(squares)
        return Implicit(product, probe @ product(probe) / len(probe) * squares)

    def _step(self, penalty: Thresholds, slack: Floats) -> bool:
        """Go as far towards the quadratic's answer as lowers the objective."""
        members = self.members
        here = self.point
        step = np.zeros(len(self.working))
        assert self.curvature
        own = self.working[members], self.gradient[members], slack[members]
        step[members] = minimise(self.curvature, penalty.among(members), *own) - own[0]
        cost = 2 * self.weight * penalty.of(self.working)
        allowed = here.deviance + cost + rounding_noise(here) + 100 * EPS * cost
        for _ in range(60):
            trial = self._evaluate(working := self.working + step)
            objective = trial.deviance + 2 * self.weight * penalty.of(working)
            if objective <= allowed and np.isfinite(trial.gradient).all():
                if self.kkt > 1e-9:  # below that, the change is mostly rounding
                    change = (here.gradient - trial.gradient)[members] / self.weight
                    self.curvature.learn(step[members], change)
                self.working = working
                self.point = trial
                self.iterations = self.iterations + 1
                return True
            step /= 2
        return False

    def _evaluate(self, working: Floats) -> Evaluation:
        return sums.evaluate(self.bound, self.likelihood, working, Weights.NONE)
