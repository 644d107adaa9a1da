"""One fit, in its three steps: prepare, solve and infer."""

from dataclasses import replace
from functools import partial

from surefit.covariances.survey import design_based_se
from surefit.errors import FormulaError, SurefitError, option, quote
from surefit.fitting.absorbed import AbsorbedSolver
from surefit.fitting.auto import AutoSolution, solve_auto
from surefit.fitting.basis_size import with_more_knots
from surefit.fitting.clustered_smooths import allowing_for_clusters
from surefit.fitting.infer import infer
from surefit.fitting.marginal import (
    allowing_for_level_weights,
    nodes_for,
    require_sound_laplace,
    takes_reml,
)
from surefit.fitting.penalised import PenalisedModel
from surefit.fitting.penalised_optimum import PenalisedOptimum
from surefit.fitting.power import estimate_power
from surefit.fitting.remedies import with_remedies
from surefit.fitting.request import Request
from surefit.fitting.theta import estimate_theta
from surefit.fitting.two_stages import TwoStages
from surefit.io import ArrayTable, Table
from surefit.likelihoods.base import ExtraParameter
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.prepare import prepare, prepare_segment
from surefit.model_frame.spec import ModelSpec
from surefit.model_frame.weights import SAMPLING
from surefit.penalties.base import Solution, Solver
from surefit.solvers.monotone_likelihood import NoMaximum
from surefit.solvers.newton import Newton
from surefit.solvers.separation_error import SeparationFound, no_maximum_error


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
        solution = solve(sample, request)
    except SeparationFound as found:
        raise with_remedies(found, sample.spec, request) from None
    except NoMaximum as found:
        raise with_remedies(no_maximum_error(sample, found), sample.spec, request) from None
    if isinstance(solution, AutoSolution):
        return infer(solution.sample, solution, request)
    may_grow = sample.spec.design.smooths and (table is not None or sample.spec.segment)
    if not (may_grow and (formula := with_more_knots(request.model.formula, solution))):
        return infer(sample, solution, request)
    request = replace(request, model=replace(request.model, formula=formula))
    if table is not None:
        return _fit(request, table, False)
    tables = sample.parts.map(lambda part: part.frame.table)
    again = prepare_segment(request.model, sample.spec, tables, request.device)
    return fit_prepared(again, request, None)


def solve_penalised(sample: ModelFrame, method: Newton, is_robust: bool) -> PenalisedOptimum:
    """Estimate the strengths of the smooths and random terms, with all the other parameters."""
    spec = sample.spec
    if spec.fractional:
        raise FormulaError(
            "Smooths and random terms are not offered for fractions in the "
            f"{spec.likelihood.family.name} family, because its variance would decide how much "
            f"they are shrunk. Use {option('family', spec.likelihood.family.quasi)}, with the same "
            "errors."
        )
    is_restricted, nodes = takes_reml(spec, method), nodes_for(spec, method)
    posed = PenalisedModel(sample, method.max_iterations)
    found = posed.estimate(is_restricted, nodes=nodes)
    if spec.design.smooths and (is_robust or spec.weighting.kind == SAMPLING):
        found = allowing_for_clusters(posed, found)
    found = allowing_for_level_weights(found)
    if method.quadrature is None:
        require_sound_laplace(sample, found)
    return PenalisedOptimum(posed, found)


def _refuse_sampling_weights(spec: ModelSpec, parameter: ExtraParameter) -> None:
    if spec.weighting.kind == SAMPLING:
        how = f"pass {option('cov', 'model')}" if spec.weighting.inferred else "pass the bare name"
        raise FormulaError(
            f"Estimating the {parameter.name} is not offered with sampling weights, which "
            f"{quote(spec.extras.weights)} are taken to be. If they are really prior weights, "
            f"which divide a row's variance, {how}. With survey weights, that would give standard "
            "errors that are wrong."
        )


def _solver(request: Request, sample: ModelFrame) -> Solver:
    if sample.spec.design.absorbed and isinstance(request.method, Newton):
        return AbsorbedSolver(sample, request.method)
    return request.penalty.solver(sample, request.method)


def solve(sample: ModelFrame, request: Request) -> Solution:
    """Take the objective to its optimum, or raise an error that says why there is none."""
    likelihood = sample.spec.likelihood
    if (parameter := likelihood.unknown) and likelihood.family.estimates_dispersion:
        _refuse_sampling_weights(sample.spec, parameter)
    if sample.spec.design.auto:
        return solve_auto(sample, request)
    if sample.spec.design.is_penalised:
        assert isinstance(request.method, Newton)
        optimum = solve_penalised(sample, request.method, request.errors.is_robust)
        return _with_design_based_se(optimum.solution(), parameter)
    if sample.spec.design.instruments:
        assert isinstance(request.method, Newton)
        return TwoStages(sample, request.method).solution()
    if not parameter:
        return _solver(request, sample).solve(likelihood)
    if likelihood.family.estimates_dispersion:
        sample, se, loglik = estimate_power(sample, parameter, partial(_solver, request))
        solution = replace(_solver(request, sample).solve(sample.spec.likelihood), loglik=loglik)
    else:
        solver = _solver(request, sample)
        likelihood, se = estimate_theta(parameter, solver)
        solution = solver.solve(likelihood)
    # The likelihood need not be concave in the extra parameter.
    exists = solution.certificate.exists and solution.optimum is not None
    certificate = replace(solution.certificate, convex=False, exists=exists)
    return _with_design_based_se(replace(solution, certificate=certificate, extra_se=se), parameter)


def _with_design_based_se(solution: Solution, parameter: ExtraParameter | None) -> Solution:
    is_survey = solution.sample.spec.weighting.kind == SAMPLING
    if not (is_survey and parameter and solution.extra_se and not solution.shrinkage):
        return solution
    se = design_based_se(solution.with_effects, solution.coef, parameter, solution.extra_se)
    return replace(solution, extra_se=se)
