"""Gradient descent with momentum, on all the rows or on mini-batches."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal

import numpy as np

from surefit.arrays import EPS, Floats
from surefit.engine.progress import announce
from surefit.engine.rows import Rows
from surefit.errors import ConvergenceError, FormulaError, choose, option, spell
from surefit.solvers import sums
from surefit.solvers.basis import Basis
from surefit.solvers.certificate import in_standard_errors
from surefit.solvers.loss import Loss
from surefit.solvers.newton import TOLERANCE, Problem
from surefit.solvers.newton_solver import NewtonSolver
from surefit.solvers.objective import NoProgress, rounding_noise
from surefit.solvers.optimum import Checkpoint, Optimum
from surefit.solvers.scaling import Scaling
from surefit.solvers.start import cold_start
from surefit.solvers.sums import Curvature, Evaluation

MOST_EPOCHS = 200_000
"""The budget when the user sets none. Falling short of the optimum within it is an error."""

CLOSE = 1e-4
"""Standard errors from the optimum within which a run that used up its epochs has converged."""


@dataclass(frozen=True)
class GradientDescent:
    """Gradient descent from zero on the mean negative log-likelihood.

    Each step is `v = momentum * v + gradient; coef -= learning_rate * v`, as in `torch.optim.SGD`.
    For least squares, the gradient is that of half the mean squared error.

    Args:
        learning_rate: The step size. By default it is chosen, and adapted, from the curvature.
        momentum: By default 0 if you give a learning rate, and otherwise chosen with it.
        epochs: How many times to go through the rows. By default, until the optimum is reached.
            If you set them, they are run even on separable data, where no optimum exists.
        batch_size: Rows per step. By default all of them.
        scale: `"standard"`, `"max"` (divide by the largest magnitude) or None.
        log_every: Epochs between the rows of `fit.history`. By default 1 up to epoch 50, then 10
            up to 500, and so on.
        seed: For the order of the mini-batches.

    Example:
        >>> solver = surefit.GradientDescent(0.1, epochs=5)
        >>> fit = surefit.fit("income ~ age", "examples/anes96.csv", solver=solver)
        >>> fit.certificate.converged
        False
    """

    learning_rate: float | None = None
    momentum: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    scale: Literal["standard", "max"] | None = "standard"
    log_every: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.scale is not None:
            choose("scale", self.scale, ["standard", "max"])
        for name, least in ("epochs", 1), ("batch_size", 1), ("log_every", 1), ("seed", 0):
            value = getattr(self, name)
            optional = value is None and name != "seed"
            if not (optional or (isinstance(value, Integral) and int(value) >= least)):
                raise FormulaError(f"{option(name)} must be a whole number, {least} or more.")
        rate, momentum = self.learning_rate, self.momentum
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise FormulaError(f"{option('learning_rate')} must be a positive number.")
        if momentum is not None and not (isinstance(momentum, Real) and 0 <= momentum < 1):
            raise FormulaError(f"{option('momentum')} must be at least 0 and below 1.")


@dataclass(frozen=True)
class Run:
    """Where gradient descent ended, and the settings that it last used."""

    converged: bool
    distance: float
    loss: float
    accuracy: float
    best_loss: float
    """The loss at the optimum. Like the distance, it is NaN if there is none."""
    learning_rate: float
    momentum: float
    batch_size: int | None

    @property
    def has_optimum(self) -> bool:
        return not math.isnan(self.best_loss)


def descend(
    problem: Problem, settings: GradientDescent, best: Optimum, loss: Loss
) -> tuple[Optimum, Run]:
    """Train, and measure the result against the optimum `best`."""
    rows, likelihood = problem.rows, problem.likelihood
    trainer = _Trainer(problem, settings, best, loss)
    arrived = trainer.train()
    coef = trainer.coef
    if not likelihood.is_convex:  # it may be heading for another local optimum
        with suppress(NoProgress):
            solver = NewtonSolver(rows, likelihood, best.basis, best.basis.from_raw(coef))
            best = solver.converge(TOLERANCE, 100)
    gap = best.basis.from_raw(coef) - best.working
    squared = float(gap @ np.asarray(best.information) @ gap)
    freedom = rows.height - len(best.basis.columns)
    estimated = likelihood.family.estimates_dispersion
    spread = math.sqrt(best.measures.pearson / max(freedom, 1)) if estimated else 1.0
    distance = in_standard_errors(squared, spread)
    exact = (
        squared <= (10 * TOLERANCE) ** 2 * trainer.point.total_information
    )  # a perfect fit has no errors
    converged = arrived or exact or (spread > 0 and distance <= CLOSE)
    best_loss = loss.progress(Checkpoint(0, best.measures.deviance, 0.0)).loss
    return trainer.outcome(
        best, converged, distance if spread or converged else math.inf, best_loss
    )


def descend_without_optimum(
    problem: Problem, settings: GradientDescent, loss: Loss
) -> tuple[Optimum, Run]:
    """Use up the epochs on separated rows. The information returned is that of a constant mean."""
    rows, likelihood = problem.rows, problem.likelihood
    basis = Basis.centred(rows).ranked(rows, problem.choose_aliased)
    working = cold_start(rows, likelihood, basis, problem.intercept)
    point = sums.evaluate(basis.bind(rows), likelihood, working, Curvature.EXPECTED)
    factor = basis.factor(point.hessian, math.inf)
    assert factor and point.hessian is not None
    measures = sums.Measures(point.deviance, point.pearson)
    start = Optimum(
        basis, working, basis.to_raw(working), point.hessian, factor, measures, math.nan
    )
    trainer = _Trainer(problem, settings, start, loss)
    trainer.train()
    return trainer.outcome(start, False, math.nan, math.nan)


def _default_stride(epoch: int) -> int:
    """Space the history's rows so that a run of any length makes a curve."""
    stride = 1
    while epoch > 50 * stride:
        stride *= 10
    return stride


class _Trainer:
    """Runs the epochs in rounds. Between rounds it checks progress, and may retune the step."""

    def __init__(self, problem: Problem, settings: GradientDescent, best: Optimum, loss: Loss):
        self.settings = settings
        self.loss = loss
        self.likelihood = problem.likelihood
        basis = Basis.centred(problem.rows, best.basis.columns)
        self.rows = basis.bind(problem.rows)
        self.best = basis.from_raw(best.coef)
        self.scaling = Scaling.of(problem.rows, basis, settings.scale, problem.intercept)
        self.scaled = self.velocity = np.zeros(self.rows.width)
        self.point = self._evaluate(self.scaled)
        if not self._is_valid(self.point):  # such as the inverse link, which has no mean at zero
            start = cold_start(problem.rows, self.likelihood, basis, problem.intercept)
            self.scaled = self.scaling.scaled(start)
            self.point = self._evaluate(start)
        self.first, self.epoch, self.caution = self.point, 0, 1.0
        self.trace: list[Checkpoint] = []
        self.rate = float(settings.learning_rate or 0)
        self.momentum = float(settings.momentum or 0)
        self.batch = min(int(settings.batch_size or self.rows.height), self.rows.height)
        self.random = np.random.default_rng(settings.seed)

    def train(self) -> bool:
        """Use up the user's epochs, or else reach the optimum. Tell whether it was reached."""
        settings, length = self.settings, 1
        budget = int(settings.epochs or MOST_EPOCHS)
        automatic = settings.learning_rate is None
        self._log(self.point.deviance, self.point.correct)
        while self.epoch < budget:
            scaled = self.scaled
            before = self.point
            epoch = self.epoch
            logged = len(self.trace)
            length = min(length, self._tune() if automatic else 1000, 10 if self._noisy else budget)
            self._run(min(epoch + length, budget), budget)
            self.point = self._evaluate(self.scaling.working(self.scaled))
            worse = not self.point.deviance <= before.deviance + rounding_noise(
                before.deviance, before.total_information
            )
            failed = not self._is_valid(self.point) or self._far_above(1.5 if automatic else 1e6)
            if automatic and (failed or (worse and not self._noisy)):
                # Take the round back, and try it again more gently.
                self.scaled, self.point, self.epoch = scaled, before, epoch
                del self.trace[logged:]
                length, self.caution = max(length // 2, 1), self.caution / 2
                if self.caution < 1e-100:
                    raise self._too_slow()
                continue
            if failed:
                raise self._diverged()
            length *= 2
            self._adapt(before, worse)
            if not settings.epochs and self._has_arrived():
                if self.trace[-1].epoch < self.epoch:
                    self._log(self.point.deviance, self.point.correct)
                return True
        if not automatic and self._far_above(1.1):
            raise self._diverged()
        if not settings.epochs:
            raise self._too_slow()
        return False

    @property
    def coef(self) -> Floats:
        return self.scaling.basis.to_raw(self.scaling.working(self.scaled))

    def outcome(
        self, base: Optimum, converged: bool, distance: float, best_loss: float
    ) -> tuple[Optimum, Run]:
        """Return `base` with the coefficients that training ended at, and how the run went."""
        end, size = self.loss.progress(self.trace[-1]), self.settings.batch_size
        steps = self.rate, self.momentum, size and int(size)
        run = Run(converged, distance, end.loss, end.accuracy, best_loss, *steps)
        measures = sums.Measures(self.point.deviance, self.point.pearson)
        return replace(
            base, coef=self.coef, measures=measures, iterations=self.epoch, trace=self.trace
        ), run

    @property
    def _noisy(self) -> bool:
        return self.batch < self.rows.height

    def _adapt(self, before: Evaluation, worse: bool) -> None:
        if not self._noisy:
            self.caution = min(2 * self.caution, 1.0)
        elif self.settings.epochs:
            self.caution /= 2 if worse else 1
        elif self._remaining(self.point) > self._remaining(before) / 2:
            # The batches' noise has taken over, and only larger ones can reach the optimum.
            self.batch = min(2 * self.batch, self.rows.height)

    def _has_arrived(self) -> bool:
        here = self.point
        estimated = self.likelihood.family.estimates_dispersion
        dispersion = here.pearson / self.rows.height if estimated else 1.0
        wanted = min(TOLERANCE**2 * here.total_information, 1e-14 * dispersion)
        return self._remaining(here) <= max(wanted, (100 * EPS) ** 2 * here.total_information)

    def _run(self, until: int, budget: int) -> None:
        rows, scaling, likelihood = self.rows, self.scaling, self.likelihood
        scaled = self.scaled
        velocity = self.velocity
        per_row = self.loss.weight / rows.height
        gradient_at = sums.gradient_pass(likelihood, rows.compiled)
        for self.epoch in range(self.epoch + 1, until + 1):  # noqa: B020
            batches: Iterable[Rows] = [rows]
            if self._noisy:
                batches = rows.batches(self.random.permutation(rows.height), self.batch)
            for batch in batches:
                ascent = gradient_at(batch, scaling.working(scaled))
                gradient = scaling.gradient(ascent) / (-per_row * batch.height)
                velocity = self.momentum * velocity + gradient
                scaled = scaled - self.rate * velocity
            stride = self.settings.log_every or _default_stride(self.epoch)
            if self.epoch % stride == 0 or self.epoch == budget:
                self._log(*sums.deviance_and_correct(rows, likelihood, scaling.working(scaled)))
        self.scaled, self.velocity = scaled, velocity

    def _log(self, deviance: float, correct: float) -> None:
        self.trace.append(Checkpoint(self.epoch, deviance, correct))
        size = len(self.scaling.basis.columns)
        announce(f"Training {size:,} parameters, {self.loss.progress(self.trace[-1])}")

    def _tune(self) -> int:
        """Choose the step from the curvature here. Return for how many epochs it should serve."""
        flattest, steepest = self._curvatures(self.point)
        self.rate = self.caution / steepest
        damping = math.sqrt(self.rate * flattest)
        if self._noisy:
            self.rate *= self.batch / (self.batch + 10 * len(self.scaled))
        elif self.settings.momentum is None:
            self.momentum = (1 - damping) ** 2  # just stops the flattest direction from ringing
        self.velocity = np.zeros_like(self.velocity)
        return int(10 + 6 / damping)

    def _curvatures(self, point: Evaluation) -> tuple[float, float]:
        assert point.hessian is not None
        values = self.scaling.curvatures(np.asarray(point.hessian)) / self.loss.weight
        steepest = max(float(abs(values).max()), 1e-300)
        return max(float(values[0]), 1e-10 * steepest), steepest

    def _evaluate(self, working: Floats) -> Evaluation:
        return sums.evaluate(self.rows, self.likelihood, working, Curvature.EXPECTED)

    def _remaining(self, point: Evaluation) -> float:
        """Return the deviance that a Newton step would gain from this point."""
        factor = self.scaling.basis.factor(point.hessian, math.inf)
        return float(point.gradient @ factor.solve(point.gradient)) if factor else math.inf

    @staticmethod
    def _is_valid(point: Evaluation) -> bool:
        assert point.hessian is not None
        return math.isfinite(point.deviance + point.hessian.diagonal().sum() + point.gradient.sum())

    def _far_above(self, times: float) -> bool:
        return self.point.deviance > times * self.first.deviance

    def _diverged(self) -> ConvergenceError:
        steepest = max(self._curvatures(p)[1] for p in (self.first, self._evaluate(self.best)))
        safe = min((1 - self.momentum / 2) / steepest, self.rate / 4)
        if self._noisy:
            safe *= (1 - self.momentum) * self.batch / (self.batch + len(self.scaled))
        rate = f"{safe:.1g}"
        return ConvergenceError(
            f"Gradient descent diverged by epoch {self.epoch:,}: the learning rate {self.rate:g} "
            f"is too large for this data. Try {spell('learning_rate=', '--learning-rate ')}{rate}, "
            "or leave it out to have one chosen."
        )

    def _too_slow(self) -> ConvergenceError:
        flattest, steepest = self._curvatures(self._evaluate(self.best))
        return ConvergenceError(
            f"Gradient descent did not reach the optimum in {self.epoch:,} epochs: the loss curves "
            f"at least {steepest / flattest:.2g} times as sharply in one direction as in another. "
            f"Use the default Newton solver, or set {option('epochs')} to get the model so far."
        )
