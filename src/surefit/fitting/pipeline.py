"""One fit, in its three steps: prepare, solve and infer."""

from dataclasses import replace

import numpy as np

from surefit.covariances import Covariance, Unavailable, estimate_covariance
from surefit.covariances.survey import design_based_se
from surefit.errors import SurefitError
from surefit.fitting.absorbed import AbsorbedSolver
from surefit.fitting.outer import estimate_extra
from surefit.fitting.request import Request
from surefit.inference.statistics import statistics_of
from surefit.io import ArrayTable, Table
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model
from surefit.model_frame.fingerprint import fingerprint
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.prepare import prepare
from surefit.model_frame.weights import SAMPLING
from surefit.penalties.base import Solution, Solver
from surefit.solvers.newton import Newton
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
    sample = prepare(request.model, table, request.device, trust_matrix)
    solution = solve(sample, request)
    return infer(sample, solution, request)


def solve(sample: ModelFrame, request: Request) -> Solution:
    """Take the objective to its optimum, or raise an error that says why there is none."""
    solver: Solver
    if sample.spec.design.absorbed and isinstance(request.method, Newton):
        solver = AbsorbedSolver(sample, request.method)
    else:
        solver = request.penalty.solver(sample, request.method)
    likelihood = sample.spec.likelihood
    if not (parameter := likelihood.unknown):
        return solver.solve(likelihood)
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
    if optimum and optimum.within and used.spec.likelihood.is_least_squares:
        explained = float(optimum.working @ np.asarray(optimum.information) @ optimum.working)
        statistics = replace(statistics, within_deviance=statistics.deviance + explained)
    covariance: Covariance = Unavailable.for_coefficients(len(solution.coef))
    if optimum and request.penalty.has_standard_errors and solution.certificate.converged:
        covariance = estimate_covariance(used, optimum, request.variant)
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
