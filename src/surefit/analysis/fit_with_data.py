"""A fit together with its training rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import Floats, Integers
from surefit.combinations import Feature, goes_with, require_combination
from surefit.covariances import Covariance, Errors, EstimatingEquations, errors_behind
from surefit.covariances.model_based import ModelBased
from surefit.covariances.partial import equations_of
from surefit.engine.progress import listening
from surefit.errors import ConvergenceError, FormulaError
from surefit.fitting.penalised import PenalisedModel
from surefit.fitting.penalised_columns import is_monotone
from surefit.fitting.penalised_errors import PenalisedEquations
from surefit.fitting.penalised_optimum import PenalisedOptimum
from surefit.fitting.pipeline import solve_penalised
from surefit.fitting.two_stages import TwoStages
from surefit.linalg import LinearSystem
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.rounding import stored_rounding
from surefit.solvers.absorbed.newton import AbsorbedNewton
from surefit.solvers.absorbed.separation import maximise_in_the_limit
from surefit.solvers.laplace.search import Estimate
from surefit.solvers.limit import set_aside
from surefit.solvers.newton import Newton, OnBoundary, Problem, Separated, maximise
from surefit.solvers.newton_solver import NewtonSolver
from surefit.solvers.objective import NoProgress
from surefit.solvers.optimum import Optimum
from surefit.solvers.partial_basis import basis_for
from surefit.solvers.sums import Measures
from surefit.solvers.within import Within
from surefit.wording import Phrase


def require_optimum(fitted: Fitted, what: str) -> None:
    """Refuse inference about a model that is shrunk, or whose training stopped short."""
    if not fitted.penalty.has_standard_errors:
        raise FormulaError(
            f"{what} does not hold under the {fitted.penalty.title}, which biases the estimates. "
            "Fit without the penalty, on other rows than those that chose the terms."
        )
    if fitted.run and not fitted.run.has_optimum:
        raise ConvergenceError(f"{what} needs the optimum, and separated data has none.")
    if not fitted.certificate.converged:
        raise ConvergenceError(
            f"{what} needs the optimum, and gradient descent stopped short of it."
        )


def require_likelihood(fitted: Fitted, what: str, instead: str) -> None:
    """Refuse a likelihood-based method where the user has said not to trust the likelihood."""
    require_optimum(fitted, what)
    if fitted.model.findings:
        require_combination(fitted.model.spec.design, Feature.LIKELIHOOD)
    if not goes_with(fitted.model.spec.design, Feature.LIKELIHOOD):
        raise FormulaError(
            f"{what} is based on the likelihood, and two-stage least squares maximises none. "
            f"{instead}"
        )
    if fitted.model.covariance.is_robust:
        raise FormulaError(
            f"{what} is based on the likelihood, so it does not use this fit's standard errors, "
            f"which are {Phrase('{}', fitted.model.covariance)}. {instead}"
        )


@dataclass(frozen=True)
class FitWithData:
    """`sample` holds the rows that were fitted. `whole` also has those set aside as separated."""

    fitted: Fitted
    sample: ModelFrame
    whole: ModelFrame
    errors: Errors | None = None
    """Any that are to take the place of the fit's own."""

    def problem(self, sample: ModelFrame, columns: Integers) -> Problem:
        """Pose the same model on some of its columns."""
        spec, penalty = sample.spec, self.fitted.penalty.smooth_term
        return Problem(
            sample.rows,
            spec.likelihood,
            spec.has_intercepts_among(columns),
            columns,
            penalty,
            rounding=partial(stored_rounding, sample),
        )

    @cached_property
    def within(self) -> Within | None:
        """Any absorbed effects, partialled out at the estimate. The rows have them already."""
        if not (sizes := self.sample.spec.design.absorbed_sizes):
            return None
        model = self.fitted.model
        solver = AbsorbedNewton(self.problem(self.sample, model.free), sizes)
        solver.start_at(model.finite)
        with _singular_is_an_error():
            solver.information()
        return solver.within

    @cached_property
    def at_optimum(self) -> tuple[NewtonSolver, LinearSystem]:
        """The solver at the estimate, with its information factored in an accurate basis.

        Any absorbed effects are partialled out of its rows, and held fixed.
        """
        model, problem = self.fitted.model, self.problem(self.sample, self.fitted.model.free)
        if self.within:
            problem = replace(problem, rows=self.within.bind(problem.rows))
        basis = basis_for(problem.rows, problem.likelihood, model.free)
        with _singular_is_an_error():
            solver = problem.solver_at(basis, basis.from_raw(model.finite))
            return solver, solver.information()[1]

    @cached_property
    def optimum(self) -> Optimum:
        """The estimate, with its information."""
        solver, statistics = self.at_optimum[0], self.fitted.statistics
        information, factor = solver.information()
        measures = Measures(statistics.deviance, statistics.pearson)
        coef = self.fitted.model.finite
        return Optimum(
            solver.basis,
            solver.working,
            coef,
            information,
            factor,
            measures,
            0.0,
            within=self.within,
        )

    @cached_property
    def equations(self) -> EstimatingEquations:
        """What a covariance is estimated from."""
        if self.fitted.model.components:
            return PenalisedEquations.at(self.penalised)
        if self.fitted.instruments:
            return self.two_stages.equations
        return equations_of(self.sample, self.optimum)

    @cached_property
    def two_stages(self) -> TwoStages:
        """A model with instruments, solved again."""
        with listening(None):
            return TwoStages(self.sample, Newton())

    @cached_property
    def as_posed(self) -> ModelFrame:
        """The fitted rows with any theta unknown again. A Tweedie power stays at its estimate."""
        likelihood = self.sample.spec.likelihood
        if not self.fitted.statistics.extra_se or likelihood.family.estimates_dispersion:
            return self.sample
        return self.sample.with_likelihood(replace(likelihood, family=type(likelihood.family)()))

    @cached_property
    def penalised(self) -> PenalisedOptimum:
        """The smooths and random terms, estimated again as they were."""
        model = self.fitted.model
        assert model.components
        is_robust = (self.errors or model.covariance).is_robust
        return solve_penalised(self.as_posed, model.components.solver, is_robust)

    @cached_property
    def model_based(self) -> Covariance:
        """The covariance that the likelihood implies. Without random terms, its scale is 1."""
        model = self.fitted.model
        if not model.components:
            return ModelBased(self.equations.coefficient_root, math.inf)
        if not model.covariance.is_robust:
            return model.covariance
        return self.equations.completed(ModelBased.estimate(self.equations))

    @cached_property
    def covariance(self) -> Covariance:
        """The fit's covariance, able to give any combination its own degrees of freedom."""
        own = self.fitted.model.covariance
        if not own.needs_rows:
            return own
        return self.equations.completed(errors_behind(own).estimate(self.equations))

    def least_deviance(self, problem: Problem) -> tuple[float, int]:
        """Return the lowest deviance that a model can approach, attained or not, and its rank."""
        budget = Newton().max_iterations
        if self.fitted.model.components:
            return self._marginal_deviance(*self._estimated(problem))
        if sizes := self.sample.spec.design.absorbed_sizes:
            found = maximise_in_the_limit(problem, sizes, budget)
            deviance = found.optimum.measures.deviance if found.optimum else 0.0
            return deviance, len(found.first.basis.columns)
        try:
            optimum = maximise(problem, budget)
            return optimum.measures.deviance, len(optimum.basis.columns)
        except OnBoundary as edge:
            return edge.deviance, edge.rank
        except Separated as separated:
            limit = set_aside(problem, separated, budget)
            if limit.failure:
                raise limit.failure from None
            deviance = limit.optimum.measures.deviance if limit.optimum else 0.0
            return deviance, len(separated.basis.columns)

    def _marginal_deviance(self, posed: PenalisedModel, found: Estimate) -> tuple[float, int]:
        scaled = self.fitted.statistics.dispersion * found.minimum.point.value
        return scaled, len(posed.basis.columns)

    def _estimated(self, problem: Problem) -> tuple[PenalisedModel, Estimate]:
        """Maximise the likelihood, with the smooths and random terms integrated out."""
        model, dispersion = self.fitted.model, self.fitted.statistics.dispersion
        assert model.components and problem.columns is not None
        if is_monotone(model.spec):
            raise FormulaError(
                "A monotone smooth has no likelihood of its own to profile or compare. Use Wald's "
                "intervals and tests."
            )
        size, sample = len(model.unpenalised_names), replace(self.as_posed, rows=problem.rows)
        start = None if problem.start is None else problem.start[:size]
        with listening(None):
            columns = problem.columns[problem.columns < size]
            posed = PenalisedModel(sample, Newton().max_iterations, columns, start)
            return posed, posed.estimate(False, dispersion, model.components.nodes)

    @cached_property
    def marginal(self) -> tuple[PenalisedModel, Estimate]:
        """That of the fitted model."""
        return self._estimated(self.problem(self.whole, self.fitted.model.free))

    @cached_property
    def least_of_all(self) -> tuple[float, int]:
        """The `least_deviance` of the fitted model."""
        model = self.fitted.model
        if not model.components:
            return self.fitted.statistics.deviance, len(model.identified)
        return self._marginal_deviance(*self.marginal)

    @property
    def labels(self) -> "pd.Index[Any]":
        """What the user calls the fitted rows."""
        return self.sample.labels

    @cached_property
    def eta(self) -> Floats:
        """The fitted rows' linear predictor."""
        coef = self.fitted.model.finite
        return self.sample.rows.collect(lambda block: block.predictor(coef))


@contextmanager
def _singular_is_an_error() -> Iterator[None]:
    try:
        yield
    except NoProgress:
        raise ConvergenceError(
            "The information matrix is singular at these coefficients."
        ) from None


def all_but(columns: Integers, dropped: Integers | list[int]) -> Integers:
    """Return the columns that remain."""
    return np.setdiff1d(columns, dropped).astype(np.intp)
