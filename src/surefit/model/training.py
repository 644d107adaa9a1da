"""Fitting: from checked rows to a fitted model, or to an error in the user's terms."""

import math

import numpy as np

from surefit import limits
from surefit.errors import DataError, listing
from surefit.inference.statistics import statistics_of
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model, Runaway
from surefit.passes.sample import Sample
from surefit.solve.basis import OutOfRange
from surefit.solve.certificate import Certificate, condition_number
from surefit.solve.firth import Firth
from surefit.solve.limit import set_aside
from surefit.solve.newton import Newton, Problem, Separated, maximise
from surefit.solve.null import null_deviance
from surefit.solve.separation_error import separation_error


def train(sample: Sample, penalty: Firth | None, solver: Newton) -> Fitted:
    """Fit the model."""
    recipe, rows = sample.recipe, sample.rows
    design, likelihood = recipe.design, recipe.likelihood
    problem = Problem(rows, likelihood, design.intercept, firth=penalty is not None)
    runaway = None
    try:
        optimum = maximise(problem, solver.max_iterations)
        aliased = optimum.basis.null
    except OutOfRange as error:
        raise _out_of_range(sample, error) from None
    except Separated as separated:
        limit = set_aside(problem, separated, solver.max_iterations)
        if solver.separation == "error" or not limit.rest.height:
            raise separation_error(sample, limit) from None
        if limit.failure or not limit.optimum:
            raise limit.failure or separation_error(sample, limit) from None
        optimum, aliased = limit.optimum, limit.basis.null
        assert optimum.basis.null
        runaway = Runaway(optimum.basis.null, limit.cone(rows, optimum.basis.null))
        rows = limit.rest

    rows, rank = rows.coarse(), len(optimum.basis.columns)
    null = null_deviance(rows, likelihood, design.intercept, recipe.has_offset)
    statistics = statistics_of(rows, likelihood, optimum.measures, rank, null, design.intercept)
    root = optimum.basis.to_raw(optimum.factor.root)
    spread = math.sqrt(statistics.dispersion)
    convex = likelihood.is_convex and not penalty
    # Where only separation can prevent an optimum, a last step this short rules that out.
    separable = likelihood.family.discrete and not likelihood.is_bounded
    certificate = Certificate(
        converged=True,
        distance=math.sqrt(abs(optimum.decrement)) / spread if spread else 0.0,
        iterations=optimum.iterations,
        rank=rank,
        columns=design.width,
        condition_number=condition_number(optimum, root),
        exists=not runaway and (convex or separable),
        convex=convex,
        method="least squares" if likelihood.is_least_squares else "newton",
        separated_rows=sample.rows.height - rows.height,
    )
    df = statistics.df_resid if likelihood.family.estimates_dispersion else math.inf
    model = Model(recipe, optimum.coef, root * spread, df, aliased, runaway)
    omitted = Omitted(sample.incomplete, sample.missing, sample.weightless)
    return Fitted(model, statistics, certificate, omitted, "firth" if penalty else None)


def _out_of_range(sample: Sample, error: OutOfRange) -> DataError:
    design = sample.recipe.design
    columns = np.asarray(error.columns).tolist()
    return DataError(
        f"The values of {listing(design.names[j] for j in columns)} are outside the accepted "
        f"sizes, {1 / limits.MAGNITUDE:g} to {limits.MAGNITUDE:g}. Change their units, and look "
        "for a huge number that stands for a missing value.",
        [name for j in columns for name in design.variables_of(design.column_terms[j])],
    )
