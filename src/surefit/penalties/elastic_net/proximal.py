"""Proximal Newton steps for one set of rows, from each alpha to the next."""

import math
from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from surefit.arrays import EPS, Flags, Floats, Integers
from surefit.engine.rows import Block, Rows
from surefit.errors import ConvergenceError, option
from surefit.likelihoods import Likelihood, PartialLikelihood
from surefit.likelihoods.predictors import by_row, diagonal
from surefit.penalties.elastic_net.coordinates import Factored
from surefit.penalties.elastic_net.curvature import Implicit, Written
from surefit.penalties.elastic_net.passes import Training, Trial, evaluate, losses_and_scores
from surefit.penalties.elastic_net.quadratic import Curvature, Thresholds
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.penalties.elastic_net.setup import Columns, for_many_passes, start_of
from surefit.solvers import sums
from surefit.solvers.newton import Problem, explain
from surefit.solvers.objective import Stop, rounding_noise
from surefit.solvers.partial_basis import basis_for

ALWAYS_WHOLE = 300
"""Up to this many columns, screening saves less than it costs."""
WRITTEN_UP_TO = 1500
"""The largest working set whose Hessian is formed."""

# Tolerances for the KKT conditions
ON_THE_PATH = 1e-6
AT_THE_END = 1e-13
AT_LEAST = 1e-8
"""Accepted where rounding allows no better."""
IN_A_FOLD = 1e-4
SHARE_OF_RESTRAINT = 0.01
"""A fold only ranks the alphas, so it stops within `IN_A_FOLD` and this share of its penalty."""


class Proximal:
    """Solves the elastic net at one alpha after another, each from the answer before.

    It starts with only the free coefficients fitted, which is the answer for a large alpha.
    `working` holds the coefficients of the centred columns, and `members` the working set.
    """

    trial: Trial
    """The evaluation of the point that `steps` last yielded."""

    def __init__(self, problem: Problem, settings: PathSettings, budget: int) -> None:
        self.problem, self.settings, self.budget = problem, settings, budget
        self.likelihood, self.ratio = problem.likelihood, settings.l1_ratio
        self.basis = basis_for(problem.rows, problem.likelihood)
        bound = self.basis.bind(problem.rows)
        self.is_by_columns = False
        if settings.validates:
            bound, self.is_by_columns = for_many_passes(bound, self.likelihood)
        self._train_on(Training(bound))
        self.start = start_of(problem, self.basis)
        self.restart(self.likelihood, self.start)
        self.scale = max(self._typical_score(), 1e-150)
        self.solve(math.inf, ON_THE_PATH)

    def without_each(self, dealt: Integers) -> list["Proximal"]:
        """Return a solver that leaves out each fold. They scale the columns afresh."""
        solvers = [copy(self) for _ in range(dealt.max() + 1)]
        for fold, solver in enumerate(solvers):
            solver._train_on(Training(self.bound, dealt, fold))
        trainings = [solver.training for solver in solvers]
        points = evaluate(self.likelihood, self.terms, trainings, [self.start] * len(solvers))
        for solver, point in zip(solvers, points, strict=True):
            solver._move_to(self.start, point)
        return solvers

    def _train_on(self, training: Training) -> None:
        self.training = training
        self.weight = training.run(lambda block: block.weight)
        self.columns = Columns.of(self.problem, training, self.basis, self.settings.standardize)
        self.squared_costs = self.columns.costs**2
        self.live = np.isfinite(self.columns.sizes)
        self.members: Integers = np.arange(0)
        self.curvature: Curvature | None = None
        self.alpha = self.kkt = math.inf
        self.iterations = 0

    @property
    def bound(self) -> Rows:
        return self.training.rows

    def _typical_score(self) -> float:
        """Return what the conditions are measured against. It allows for the rounding of eta."""
        rowwise = self.likelihood.rowwise(self.bound, self.working)
        likelihood, working = rowwise.likelihood, self.working

        def task(block: Block) -> float:
            eta = block.predictor(working)
            score, information = likelihood.derivatives(block.response, eta)
            return block.total(by_row(score**2 + (1e-6 * diagonal(information) * eta) ** 2))

        return math.sqrt(rowwise.run(self.bound, task) / self.weight)

    def restart(self, likelihood: Likelihood, working: Floats) -> None:
        """Go to other coefficients, or on to another likelihood."""
        self.likelihood, self.curvature = likelihood, None
        self.terms = losses_and_scores(likelihood, self.bound.compiled)
        found = sums.evaluate(self.bound, likelihood, working, sums.Curvature.NONE)
        self.total_information = found.total_information
        self._move_to(working, Trial(found.deviance, found.gradient))

    def _move_to(self, working: Floats, point: Trial) -> None:
        self.working, self.point = working, point
        self.gradient = point.gradient / self.weight

    @property
    def held_out(self) -> float:
        """The deviance of the rows that were left out.

        That of a partial likelihood is what they add to the others', after Verweij and van
        Houwelingen, since a fold alone would have small risk sets.
        """
        if not isinstance(self.likelihood, PartialLikelihood):
            return self.point.held_out
        return self.likelihood.at(self.bound, self.working).deviance - self.point.deviance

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
        rowwise = self.likelihood.rowwise(self.bound, self.working)
        likelihood, working = rowwise.likelihood, self.working

        def task(block: Block) -> float:
            eta = block.predictor(working)
            information = likelihood.derivatives(block.response, eta)[1]
            return block.total(by_row(diagonal(information)))

        return rowwise.run(self.bound, task) / self.weight

    @property
    def restraint(self) -> float:
        """How hard the penalty holds any column back: its correlation with what is unexplained."""
        return float((abs(self.gradient) / self.columns.sizes).max()) / self.scale

    def penalty(self, alpha: float) -> Thresholds:
        costs = self.columns.costs
        if math.isinf(alpha):
            return Thresholds(np.where(costs > 0, 1e150, 0.0), 0 * costs)
        return Thresholds(alpha * self.ratio * costs, alpha * (1 - self.ratio) * self.squared_costs)

    def solve(self, alpha: float, tolerance: float) -> None:
        """Step until the KKT conditions hold for every column, screened out or not."""
        solve_together([self], alpha, tolerance)

    def steps(self, alpha: float, tolerance: float) -> Iterator[Floats]:
        """Take the steps of `solve`, yielding each point that must be evaluated.

        The caller puts the result in `trial` before resuming, so several solvers can share a pass.
        """
        if math.isinf(alpha) and self.working[self.columns.costs > 0].any():
            return  # zero is outside the domain
        penalty = self.penalty(alpha)
        units = self.columns.sizes * self.scale
        is_fold = self.training.dealt is not None
        enough = IN_A_FOLD if is_fold else tolerance
        previous = math.inf
        for _ in range(5 * self.budget):
            unmet = penalty.unmet(self.working, self.gradient) / units
            self.kkt = max(float(unmet.max()), 0.0)
            if is_fold and self.kkt <= enough:
                enough = min(max(SHARE_OF_RESTRAINT * self.restraint, tolerance), IN_A_FOLD)
            if self.kkt <= enough or previous / 1.2 < self.kkt <= AT_LEAST:
                self.alpha = alpha
                return
            if self.kkt > previous / 5 or isinstance(self.curvature, Implicit):
                self.curvature = None
            self._screen(alpha, unmet > enough / 2)
            previous, steps_before = self.kkt, self.iterations
            yield from self._step(penalty.among(self.members), units[self.members] * enough / 2)
            if self.iterations == steps_before:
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
        has_them_all = np.count_nonzero(violated[self.members]) == np.count_nonzero(violated)
        if self.curvature and has_them_all:
            return
        chosen = self.live
        if self.bound.width > ALWAYS_WHOLE or math.isinf(alpha):
            is_needed = violated | (self.working != 0) | (self.columns.costs == 0)
            chosen = self.live & (is_needed | self._strong_set(alpha))
        layout = self.basis.layout  # a design column is in or out for all the predictors at once
        self.members = layout.coefficients_of(layout.columns[chosen])
        self.curvature = self._curvature(self.members)

    def _strong_set(self, alpha: float) -> Flags:
        """Flag the columns that the strong rule keeps, with a margin so that the set lasts."""
        ahead = min(2 * alpha - self.alpha, alpha) if self.alpha < math.inf else alpha
        threshold = max(self.ratio * ahead, alpha * self.ratio / 2)
        return abs(self.gradient) >= 0.8 * threshold * self.columns.costs

    def _curvature(self, members: Integers) -> Curvature:
        """Return the Hessian among the working set, in the form that suits its size."""
        training, at, weight = self.training, self.working, self.weight
        if len(members) <= WRITTEN_UP_TO and self.is_by_columns and self.ratio:
            root = training.information_root(self.likelihood, at, members)
            root /= math.sqrt(weight)
            return Factored(root, self.problem.intercept)
        if len(members) <= WRITTEN_UP_TO:
            return Written(training.information(self.likelihood, at, members) / weight)
        times = training.information_product(self.likelihood, at)

        def product(vector: Floats) -> Floats:
            full = np.zeros(len(at))
            full[members] = vector
            return times(full)[members] / weight

        # One random product estimates the typical weight, and so the diagonal.
        squares = self.columns.squares[members].clip(1e-300)
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(members)) / np.sqrt(squares)
        return Implicit(product, probe @ product(probe) / len(probe) * squares)

    def _step(self, penalty: Thresholds, slack: Floats) -> Iterator[Floats]:
        """Go as far towards the quadratic's answer as lowers the objective, if at all."""
        members, deviance = self.members, self.point.deviance
        own, gradient = self.working[members], self.gradient[members]
        assert self.curvature
        step = self.curvature.minimise(penalty, own, gradient, slack) - own
        cost = 2 * self.weight * penalty.of(own)
        allowed = (
            deviance + cost + rounding_noise(deviance, self.total_information) + 100 * EPS * cost
        )
        for _ in range(60):
            working = self.working.copy()
            working[members] += step
            yield working
            objective = self.trial.deviance + 2 * self.weight * penalty.of(own + step)
            if objective <= allowed and np.isfinite(self.trial.gradient).all():
                self._move_to(working, self.trial)
                if self.kkt > 1e-9:  # below that, the change is mostly rounding
                    self.curvature.learn(step, gradient - self.gradient[members])
                self.iterations += 1
                return
            step /= 2


def solve_together(solvers: Sequence[Proximal], alpha: float, tolerance: float) -> None:
    """Take the solvers' steps in turn, with one pass for them all. Any without a fold is first."""
    running = {solver: solver.steps(alpha, tolerance) for solver in solvers}
    while running:
        coefs = []
        for solver, steps in list(running.items()):
            coef = next(steps, None)
            if coef is None:
                del running[solver]
            else:
                coefs.append(coef)
        if running:
            trainings = [each.training for each in running]
            trials = evaluate(solvers[0].likelihood, solvers[0].terms, trainings, coefs)
            for solver, trial in zip(running, trials, strict=True):
                solver.trial = trial
