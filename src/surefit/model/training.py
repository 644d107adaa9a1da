"""Fitting: from checked rows to a fitted model, or to an error in the user's terms."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from surefit import limits
from surefit.arrays import Floats, Integers
from surefit.errors import ConvergenceError, DataError, FormulaError, listing, option, quote
from surefit.families import Likelihood, NegativeBinomial
from surefit.formula.frame import EXTREME
from surefit.inference.covariance import Errors, grouped_meat, sandwich
from surefit.inference.statistics import statistics_of
from surefit.linalg import NullSpace
from surefit.matrix import Dense
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model, Runaway
from surefit.passes.fingerprint import fingerprint
from surefit.passes.rows import Block, Rows
from surefit.passes.sample import Recipe, Sample
from surefit.passes.weights import SAMPLING
from surefit.solve.aliasing import aliased_by_terms
from surefit.solve.basis import OutOfRange
from surefit.solve.certificate import Certificate, condition_number, in_standard_errors
from surefit.solve.descent import Descent, Stuck
from surefit.solve.gradient_descent import GradientDescent, descend
from surefit.solve.limit import set_aside
from surefit.solve.loss import Loss
from surefit.solve.newton import TOLERANCE, Newton, Problem, Separated, explain, maximise
from surefit.solve.optimum import Optimum
from surefit.solve.separation_error import separation_error
from surefit.solve.theta import Refitted, before_theta, estimate_theta, lacks_theta


def train(
    sample: Sample,
    firth: bool,
    solver: Newton | GradientDescent,
    cov: str | None,
) -> Fitted:
    """Fit the model by maximum likelihood, perhaps with Firth's penalty.

    `cov` is one of the HC kinds, or None to follow the sample's weights, clusters and strata.
    """
    weighting, extras = sample.recipe.weighting, sample.recipe.extras
    if firth and weighting.kind == SAMPLING:
        raise _firth_with_sampling(sample)
    if cov is None and (weighting.kind == SAMPLING or extras.given != extras.numbers):
        cov = "survey"
    newton, run, theta_se = solver if isinstance(solver, Newton) else Newton(), None, None
    design, likelihood = sample.recipe.design, sample.recipe.likelihood
    problem = Problem(
        sample.rows,
        before_theta(likelihood),
        design.intercept,
        None,
        firth,
        partial(_aliased, sample.recipe),
    )
    used, optimum, aliased, runaway = _maximise(sample, problem, newton)
    if lacks_theta(likelihood):
        likelihood, theta_se, optimum = _with_theta(used.rows, likelihood, optimum, newton)
        used = replace(used, recipe=replace(used.recipe, likelihood=likelihood))
    recipe, rows, problem = used.recipe, used.rows, replace(problem, likelihood=likelihood)
    loss, converged = Loss.of(rows.coarse(), likelihood), True
    if isinstance(solver, GradientDescent):
        # Newton's answer has shown that there is an optimum, and is the yardstick. No more.
        optimum, run = descend(problem, solver, optimum, loss)
        converged = run.converged
    rank = len(optimum.basis.columns)
    if theta_se and weighting.kind == SAMPLING:
        theta_se = _survey_theta_se(used, optimum.coef, theta_se)
    statistics = statistics_of(used, optimum.measures, rank, loss, theta_se)
    tall = optimum.basis.to_raw(optimum.factor.tall)
    spread = math.sqrt(statistics.dispersion)
    convex = likelihood.is_convex and not firth and not theta_se
    # Where only separation can prevent an optimum, a last step this short rules that out.
    separable = likelihood.family.closed and not likelihood.is_bounded
    certificate = Certificate(
        converged=converged,
        distance=run.distance if run else in_standard_errors(optimum.decrement, spread),
        iterations=optimum.iterations,
        rank=rank,
        columns=rows.width,
        condition_number=condition_number(optimum.factor, tall, optimum.basis.columns),
        exists=not runaway and (convex or separable),
        convex=convex,
        method="gradient descent" if run else "newton" if optimum.iterations else "least squares",
        separated_rows=sample.nobs - used.nobs,
    )
    root, errors = optimum.factor.joined(tall, spread), Errors()
    if not converged:
        root *= np.nan
    if cov and converged:
        root, errors = sandwich(used, optimum, cov)
    df = errors.degrees_of_freedom(used, rank)
    model = Model(recipe, optimum.coef, np.ascontiguousarray(root), df, aliased, runaway)
    history = [loss.progress(checkpoint) for checkpoint in optimum.trace]
    omitted = Omitted.of(sample)
    kind = "firth" if firth else None
    return Fitted(
        model, statistics, certificate, omitted, kind, history, run, errors, fingerprint(sample)
    )


def _aliased(recipe: Recipe, null: NullSpace) -> Integers:
    factors = {text for text, factor in recipe.design.factors.items() if factor.levels}
    return aliased_by_terms(null, recipe.column_terms, factors)


def _firth_with_sampling(sample: Sample) -> FormulaError:
    why = "Firth's penalty depends on the scale of the weights, so it takes no sampling weights."
    if not sample.recipe.weighting.inferred:
        return FormulaError(why)
    return FormulaError(
        f"{why} Those in {quote(sample.recipe.extras.weights)} are not whole, so they count as "
        f"such. To use them as prior weights all the same, pass {option('cov', 'model')}."
    )


def _survey_theta_se(sample: Sample, coef: Floats, plain_se: float) -> float:
    """Apply the design's sandwich to theta, as if it were the coefficient of a column of ones."""
    family, link = sample.recipe.likelihood.family, sample.recipe.likelihood.link
    assert isinstance(family, NegativeBinomial)

    def with_ones(block: Block) -> Block:
        scores = family.theta_derivatives(block.response, block.predictor(coef), link)[0]
        return block.changed(build=lambda: Dense(scores[:, None][:, :0], True), response=scores)

    rows, root = sample.rows.map(with_ones, width=1), np.array([[plain_se]])
    meat, _ = grouped_meat(sample, rows, lambda block: block.weigh(block.response), root)
    return plain_se * math.sqrt(meat[0, 0])


def _maximise(
    sample: Sample, problem: Problem, newton: Newton
) -> tuple[Sample, Optimum, NullSpace | None, Runaway | None]:
    """Return the rows that were fitted, their optimum, and what is not identified."""
    if newton.separation == "limit" and problem.likelihood.family.lines:
        raise FormulaError(
            "A limiting fit is not offered for the multinomial family. Use a penalty."
        )
    try:
        optimum = maximise(problem, newton.max_iterations)
        return sample, optimum, optimum.basis.null, None
    except OutOfRange as error:
        raise out_of_range(sample, error) from None
    except Separated as separated:
        limit = set_aside(problem, separated, newton.max_iterations)
    if newton.separation == "error" or not limit.rest.height:
        raise separation_error(sample, limit)
    if limit.failure or not limit.optimum:
        raise limit.failure or separation_error(sample, limit)
    free = limit.optimum.basis.null
    assert free
    runaway = Runaway(free, limit.cone(free))
    return sample.where(~limit.separation.rows), limit.optimum, limit.basis.null, runaway


def _with_theta(
    rows: Rows, likelihood: Likelihood, optimum: Optimum, newton: Newton
) -> tuple[Likelihood, float, Optimum]:
    steps = 0

    def refit(current: Likelihood) -> Refitted:
        nonlocal optimum, steps
        if current.family.parameters:  # the Poisson fit is at hand
            try:
                descent = Descent(rows, current, optimum.basis, optimum.working)
                optimum = descent.converge(TOLERANCE, newton.max_iterations)
            except Stuck as stuck:
                raise ConvergenceError(
                    explain(stuck.reason, current, newton.max_iterations)
                ) from None
            steps += optimum.iterations
        return Refitted([(optimum.basis.bind(rows), optimum.working)])

    likelihood, se = estimate_theta(likelihood, refit)
    return likelihood, se, replace(optimum, iterations=steps)


def out_of_range(sample: Sample, error: OutOfRange) -> DataError:
    """Name the columns whose squares do not fit in a float."""
    recipe, columns = sample.recipe, np.asarray(error.columns).tolist()
    return DataError(
        f"The values of {listing(recipe.names[j] for j in columns)} are outside the accepted "
        f"sizes, {1 / limits.MAGNITUDE:g} to {limits.MAGNITUDE:g}. {EXTREME}",
        recipe.variables_of(columns),
    )
