"""A fit together with its training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import Floats, Integers
from surefit.errors import ConvergenceError, FormulaError
from surefit.linalg import Cholesky
from surefit.model.fitted import Fitted
from surefit.passes.rows import Rows
from surefit.passes.sample import Recipe, Sample
from surefit.solve.basis import Basis
from surefit.solve.descent import Descent, Stuck
from surefit.solve.firth import FirthDescent
from surefit.solve.limit import set_aside
from surefit.solve.newton import Newton, OnBoundary, Problem, Separated, maximise


def require_optimum(fitted: Fitted, what: str) -> None:
    """Refuse inference about a model that is shrunk, or whose training stopped short."""
    if fitted.shrinkage:
        raise FormulaError(
            f"{what} does not hold for an elastic net, whose estimates are biased and selected. "
            "Fit without the penalty, on other rows than those that chose the terms."
        )
    if not fitted.certificate.converged:
        raise ConvergenceError(
            f"{what} needs the optimum, and gradient descent stopped short of it."
        )


def require_likelihood(fitted: Fitted, what: str, instead: str) -> None:
    """Refuse a likelihood-based method where the user has said not to trust the likelihood."""
    require_optimum(fitted, what)
    if fitted.errors.is_robust:
        raise FormulaError(
            f"{what} is based on the likelihood, so it does not use this fit's standard errors, "
            f"which are {fitted.errors}. {instead}"
        )


@dataclass(frozen=True)
class Study:
    """`sample` holds the rows that were fitted. `whole` also has those set aside as separated."""

    fitted: Fitted
    sample: Sample
    whole: Sample

    def problem(self, sample: Sample, columns: Integers) -> Problem:
        """Pose the same model on some of its columns."""
        recipe = sample.recipe
        intercept = (
            recipe.design.intercept
            and np.isin(np.arange(recipe.lines) * recipe.design.width, columns).all()
        )
        return Problem(
            sample.rows, recipe.likelihood, bool(intercept), columns, bool(self.fitted.penalty)
        )

    @cached_property
    def summit(self) -> tuple[Descent, Cholesky]:
        """The solver at the estimate, with its information factored in an accurate basis."""
        model, rows = self.fitted.model, self.sample.rows
        basis = Basis.centred(rows, model.kept)
        kind = FirthDescent if self.fitted.penalty else Descent
        try:
            descent = kind(rows, model.recipe.likelihood, basis, basis.from_raw(model.finite))
            return descent, descent.information()[1]
        except Stuck:
            raise ConvergenceError(
                "The information matrix is singular at these coefficients."
            ) from None

    @property
    def labels(self) -> "pd.Index[Any]":
        """What the user calls the fitted rows."""
        return self.sample.labels

    @cached_property
    def eta(self) -> Floats:
        """The fitted rows' linear predictor."""
        coef = self.fitted.model.finite
        return self.sample.rows.collect(lambda block: block.predictor(coef))


def prior_weights(rows: Rows) -> Floats:
    """Return every row's prior weight."""
    return rows.collect(lambda block: block.weigh(0 * block.response + 1))


def averaging_weights(rows: Rows, recipe: Recipe) -> Floats:
    """Return what each row counts for in an average: its weight, less any part of the exposure."""
    if power := recipe.weighting.exposure_power:
        return rows.collect(lambda block: block.weights / block.trials**power)
    return prior_weights(rows)


def least_deviance(problem: Problem) -> tuple[float, int]:
    """Return the lowest deviance that a model can approach, attained or not, and its rank."""
    budget = Newton().max_iterations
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


def all_but(columns: Integers, dropped: Integers | list[int]) -> Integers:
    """Return the columns that remain."""
    return np.setdiff1d(columns, dropped).astype(np.intp)
