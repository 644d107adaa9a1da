"""Fitting: from checked rows to a fitted model, or to an error in the user's terms."""

import math

import numpy as np

from surefit import limits
from surefit.errors import DataError, listing
from surefit.formula.frame import EXTREME
from surefit.inference.covariance import Cluster, Errors, sandwich
from surefit.inference.statistics import statistics_of
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model, Runaway
from surefit.passes.fingerprint import fingerprint
from surefit.passes.sample import Sample
from surefit.solve.basis import OutOfRange
from surefit.solve.certificate import Certificate, condition_number, in_standard_errors
from surefit.solve.firth import Firth
from surefit.solve.gradient_descent import GradientDescent, descend
from surefit.solve.limit import set_aside
from surefit.solve.loss import Loss
from surefit.solve.newton import Newton, Problem, Separated, maximise
from surefit.solve.null import null_deviance
from surefit.solve.separation_error import separation_error


def train(
    sample: Sample,
    penalty: Firth | None,
    solver: Newton | GradientDescent,
    cov: str | Cluster | None,
) -> Fitted:
    """Fit the model."""
    recipe, rows = sample.recipe, sample.rows
    design, likelihood = recipe.design, recipe.likelihood
    problem = Problem(rows, likelihood, design.intercept, firth=penalty is not None)
    used = sample
    newton, runaway, run = solver if isinstance(solver, Newton) else Newton(), None, None
    try:
        optimum = maximise(problem, newton.max_iterations)
        aliased = optimum.basis.null
    except OutOfRange as error:
        raise _out_of_range(sample, error) from None
    except Separated as separated:
        limit = set_aside(problem, separated, newton.max_iterations)
        if newton.separation == "error" or not limit.rest.height:
            raise separation_error(sample, limit) from None
        if limit.failure or not limit.optimum:
            raise limit.failure or separation_error(sample, limit) from None
        optimum, aliased = limit.optimum, limit.basis.null
        assert optimum.basis.null
        runaway = Runaway(optimum.basis.null, limit.cone(rows, optimum.basis.null))
        used = sample.where(~limit.separation.rows)
        rows = used.rows
    loss, converged = Loss.of(rows.coarse(), likelihood), True
    if isinstance(solver, GradientDescent):
        # Newton's answer has shown that there is an optimum, and is the yardstick. No more.
        optimum, run = descend(problem, solver, optimum, loss)
        converged = run.converged
    rows, rank = rows.coarse(), len(optimum.basis.columns)
    null = null_deviance(rows, likelihood, design.intercept, recipe.has_offset)
    statistics = statistics_of(
        rows, likelihood, optimum.measures, rank, null, design.intercept, loss
    )
    tall = optimum.basis.to_raw(optimum.factor.tall)
    spread = math.sqrt(statistics.dispersion)
    convex = likelihood.is_convex and not penalty
    # Where only separation can prevent an optimum, a last step this short rules that out.
    separable = likelihood.family.discrete and not likelihood.is_bounded
    certificate = Certificate(
        converged=converged,
        distance=run.distance if run else in_standard_errors(optimum.decrement, spread),
        iterations=optimum.iterations,
        rank=rank,
        columns=design.width,
        condition_number=condition_number(optimum.factor, tall, optimum.basis.columns),
        exists=not runaway and (convex or separable),
        convex=convex,
        method="gradient descent" if run else "newton" if optimum.iterations else "least squares",
        separated_rows=sample.rows.height - rows.height,
    )
    df = float(statistics.df_resid) if likelihood.family.estimates_dispersion else math.inf
    root, errors = optimum.factor.joined(tall, spread), Errors()
    if not converged:
        root *= np.nan
    if cov and converged:
        root, errors = sandwich(used, optimum, cov)
    model = Model(recipe, optimum.coef, np.ascontiguousarray(root), df, aliased, runaway)
    history = [loss.progress(checkpoint) for checkpoint in optimum.trace]
    height, complete, counted, missing = sample.census
    names = recipe.extras.beside(recipe.response_roles | design.roles)
    lacking = {name: missing[name] for name in names if name in missing}
    omitted = Omitted(height - complete, lacking, complete - counted)
    kind = "firth" if penalty else None
    return Fitted(
        model, statistics, certificate, omitted, kind, history, run, errors, fingerprint(sample)
    )


def _out_of_range(sample: Sample, error: OutOfRange) -> DataError:
    design = sample.recipe.design
    columns = np.asarray(error.columns).tolist()
    return DataError(
        f"The values of {listing(design.names[j] for j in columns)} are outside the accepted "
        f"sizes, {1 / limits.MAGNITUDE:g} to {limits.MAGNITUDE:g}. {EXTREME}",
        [name for j in columns for name in design.variables_of(design.column_terms[j])],
    )
