"""One fit, in its three steps: prepare, solve and infer."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from surefit.covariances import Covariance, EstimatingEquations, Unavailable
from surefit.covariances.survey import design_based_se
from surefit.errors import FormulaError, SurefitError, option, quote
from surefit.fitting.absorbed import AbsorbedSolver
from surefit.fitting.basis_size import with_more_knots
from surefit.fitting.marginal import nodes_for, require_sound_laplace, takes_reml
from surefit.fitting.outer import estimate_extra
from surefit.fitting.penalised import PenalisedModel
from surefit.fitting.penalised_inference import PenalisedFit
from surefit.fitting.power import estimate_power
from surefit.fitting.remedies import with_remedies
from surefit.fitting.request import Request
from surefit.inference.statistics import statistics_of, with_excess
from surefit.inference.totals import loglik_of_totals
from surefit.io import ArrayTable, Table
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model
from surefit.model_frame.fingerprint import fingerprint
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.prepare import prepare, prepare_segment
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import SAMPLING
from surefit.penalties.base import Solution, Solver
from surefit.solvers.newton import Newton
from surefit.solvers.separation_error import SeparationFound
from surefit.solvers.within import with_effects


def fit_table(request: Request, table: Table) -> Fitted:
    """Fit a model. A matrix is searched for missing values only if fitting it as it is fails."""
    try:
        return _fit(request, table, trust_matrix=True)
    except SurefitError:
        if not (isinstance(table, ArrayTable) and table.unfinite_predictors()):
            raise
    return _fit(request, table, trust_matrix=False)


def _fit(request: Request, table: Table, trust_matrix: bool) -> Fitted:
    return fit_prepared(prepare(request.model, table, request.device, trust_matrix), request, table)


def fit_prepared(sample: ModelFrame, request: Request, table: Table | None) -> Fitted:
    """Take the last two steps. The `table` is read again if a smooth needs more knots.

    Without it a smooth gets no more, except in a segment, whose sample has just its own rows.
    """
    try:
        if sample.spec.design.is_penalised:
            return _fit_penalised(sample, request, table)
        solution = solve(sample, request)
    except SeparationFound as found:
        raise with_remedies(found, sample.spec, request) from None
    return infer(sample, solution, request)


def _fit_penalised(sample: ModelFrame, request: Request, table: Table | None) -> Fitted:
    """Smooths and random terms have a solve step and an infer step of their own."""
    assert isinstance(request.method, Newton)
    spec = sample.spec
    _refuse_sampling_weights(spec, "Smooths and random terms are")
    is_restricted, nodes = takes_reml(spec, request.method), nodes_for(spec, request.method)
    posed = PenalisedModel(sample, request.method.max_iterations)
    found = posed.estimate(is_restricted, nodes=nodes)
    if request.method.quadrature is None:
        require_sound_laplace(sample, found)
    result = PenalisedFit(posed, found)
    fitted = result.fitted()
    if table is None and not spec.segment:
        return fitted
    if not (formula := with_more_knots(request.model.formula, fitted, result.sample)):
        return fitted
    request = replace(request, model=replace(request.model, formula=formula))
    if table is not None:
        return _fit(request, table, False)
    tables = sample.parts.map(lambda part: part.frame.table)
    return fit_prepared(prepare_segment(request.model, spec, tables, request.device), request, None)


def _refuse_sampling_weights(spec: ModelSpec, what: str) -> None:
    if spec.weighting.kind == SAMPLING:
        how = f"pass {option('cov', 'model')}" if spec.weighting.inferred else "pass the bare name"
        raise FormulaError(
            f"{what} not offered with sampling weights, which {quote(spec.extras.weights)} are "
            f"taken to be. If they are really prior weights, which divide a row's variance, {how}. "
            "With survey weights, that would give standard errors that are wrong."
        )


def _solver(request: Request, sample: ModelFrame) -> Solver:
    if sample.spec.design.absorbed and isinstance(request.method, Newton):
        return AbsorbedSolver(sample, request.method)
    return request.penalty.solver(sample, request.method)


def solve(sample: ModelFrame, request: Request) -> Solution:
    """Take the objective to its optimum, or raise an error that says why there is none."""
    likelihood = sample.spec.likelihood
    if not (parameter := likelihood.unknown):
        return _solver(request, sample).solve(likelihood)
    if likelihood.family.estimates_dispersion:
        _refuse_sampling_weights(sample.spec, f"Estimating the {parameter.name} is")
        sample, se, loglik = estimate_power(sample, parameter, partial(_solver, request))
        solution = replace(_solver(request, sample).solve(sample.spec.likelihood), loglik=loglik)
    else:
        solver = _solver(request, sample)
        likelihood, se = estimate_extra(parameter, solver)
        solution = solver.solve(likelihood)
    if sample.spec.weighting.kind == SAMPLING and solution.optimum:
        se = design_based_se(with_effects_of(solution), solution.coef, parameter, se)
    # The likelihood need not be concave in the extra parameter.
    exists = solution.certificate.exists and solution.optimum is not None
    certificate = replace(solution.certificate, convex=False, exists=exists)
    return replace(solution, certificate=certificate, extra_se=se)


def with_effects_of(solution: Solution) -> ModelFrame:
    """Return the fitted rows, with any absorbed effects in their offset."""
    effects = solution.absorbed
    return solution.sample.mapped(with_effects(effects.offsets)) if effects else solution.sample


def infer(sample: ModelFrame, solution: Solution, request: Request) -> Fitted:
    """Add the statistics and the covariance."""
    used, optimum = solution.sample, solution.optimum
    statistics = statistics_of(
        used, solution.measures, solution.rank, solution.loss, solution.extra_se
    )
    if solution.loglik is not None:
        statistics = replace(statistics, loglik=solution.loglik)
    elif used.spec.weighting.exposure_power and math.isfinite(statistics.loglik):
        totals = sample if solution.shrinkage else used  # an elastic net has made rates of them
        statistics = replace(statistics, loglik=loglik_of_totals(totals, statistics.deviance))
    if optimum and optimum.within and used.spec.likelihood.is_least_squares:
        explained = float(optimum.working @ np.asarray(optimum.information) @ optimum.working)
        statistics = replace(statistics, within_deviance=statistics.deviance + explained)
    if optimum and request.penalty.has_standard_errors:
        statistics = with_excess(statistics, with_effects_of(solution), solution.coef)
    covariance: Covariance = Unavailable.for_coefficients(len(solution.coef))
    if optimum and request.penalty.has_standard_errors and solution.certificate.converged:
        covariance = request.errors.estimate(EstimatingEquations.of(used, optimum)).without_rows()
    return Fitted(
        Model(
            used.spec,
            solution.coef,
            covariance,
            solution.aliased,
            solution.recession,
            solution.absorbed,
        ),
        statistics,
        solution.certificate,
        Omitted.of(sample),
        request.penalty,
        [solution.loss.progress(checkpoint) for checkpoint in optimum.trace] if optimum else [],
        solution.run,
        fingerprint(sample),
        solution.shrinkage,
    )
