"""The infer step, which every kind of model takes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from surefit.arrays import Floats
from surefit.covariances import Covariance, EstimatingEquations, Unavailable
from surefit.covariances.blocked_clusters import small_blocks
from surefit.covariances.clustered import spanned_clusters
from surefit.covariances.partial import equations_of, has_small_sets
from surefit.engine.parts import Whole
from surefit.engine.rows import HeldRows
from surefit.engine.threads import map_in_order
from surefit.fitting.auto import AutoSolution
from surefit.fitting.instrument_tests import instrument_tests
from surefit.fitting.penalised_errors import PenalisedEquations
from surefit.fitting.penalised_optimum import PenalisedSolution
from surefit.fitting.request import Request
from surefit.fitting.two_stages import InstrumentedSolution
from surefit.inference.follow_up import summary_of_risk
from surefit.inference.statistics import Statistics, statistics_of, with_excess
from surefit.inference.totals import loglik_of_totals
from surefit.io import ArrayTable
from surefit.model.baseline import Baseline
from surefit.model.event_study import event_study_of
from surefit.model.fitted import Fitted, Omitted
from surefit.model.model import Model
from surefit.model.sketch import MOST_COLUMNS, Excerpt
from surefit.model_frame.fingerprint import fingerprint
from surefit.model_frame.frame import ModelFrame
from surefit.penalties.base import Solution


def infer(sample: ModelFrame, solution: Solution, request: Request) -> Fitted:
    """Add the statistics and the covariance."""
    used, statistics = solution.sample, _statistics(sample, solution)
    penalised = solution.penalised if isinstance(solution, PenalisedSolution) else None
    stages = solution.stages if isinstance(solution, InstrumentedSolution) else None
    covariance: Covariance = Unavailable.for_coefficients(len(solution.coef))
    equations: EstimatingEquations | None = None
    if penalised:
        statistics, equations = penalised.adjusted(statistics), PenalisedEquations.at(penalised)
    elif isinstance(solution, AutoSolution):
        covariance = solution.covariance
    elif stages:
        equations = stages.equations
    elif solution.optimum and request.penalty.has_standard_errors:
        equations = equations_of(used, solution.optimum)
    baseline = None
    if used.spec.risk:
        risk, baseline = _of_risk(used, solution.coef, has_errors=equations is not None)
        statistics = replace(statistics, risk=risk)
    elif equations:
        statistics = with_excess(statistics, solution.with_effects, solution.coef)
    if equations and solution.certificate.converged:
        covariance = equations.completed(request.errors.estimate(equations))
    model = Model(
        replace(used.spec, likelihood=used.spec.likelihood.without_rows()),
        solution.coef,
        covariance.without_rows(),
        solution.aliased,
        solution.recession,
        solution.absorbed,
        penalised.components(covariance) if penalised else None,
        spanned_cluster(equations, covariance) if equations else None,
        baseline,
        findings=solution.findings if isinstance(solution, AutoSolution) else None,
    )
    if covariance.is_robust and not request.device:
        model = replace(model, small_blocks=small_blocks(used, covariance, model.kept))
    return Fitted(
        model,
        statistics,
        solution.certificate,
        Omitted.of(sample),
        request.penalty,
        [solution.loss.progress(checkpoint) for checkpoint in solution.trace],
        solution.run,
        fingerprint(sample),
        solution.shrinkage,
        instruments=instrument_tests(stages, request.errors) if stages else None,
        event=event_study_of(model, covariance, used, equations),
        excerpt=_excerpt(sample),
    )


def _excerpt(sample: ModelFrame) -> Excerpt | None:
    """A matrix, a segment or a very wide table is spared the cost, and is read again if need be."""
    spec, parts = sample.spec, sample.parts
    is_matrix = isinstance(parts, Whole) and isinstance(parts.part.frame.table, ArrayTable)
    if is_matrix or spec.segment or len(spec.design.roles) > MOST_COLUMNS:
        return None
    return Excerpt.of(sample)


def _of_risk(sample: ModelFrame, coef: Floats, has_errors: bool) -> list[Any]:
    """Return the summary and any baseline. The first is mostly one sort, so it gets one thread."""
    tasks: list[Callable[[], Any]] = [
        lambda: summary_of_risk(sample, coef, has_small_sets(sample)),
        lambda: Baseline.of(sample, coef, has_errors) if sample.spec.follow_up else None,
    ]
    are_in_memory = isinstance(sample.rows, HeldRows) and sample.rows.compiled
    return map_in_order(lambda task: task(), tasks, 2 if are_in_memory else 1)


def spanned_cluster(equations: EstimatingEquations, covariance: Covariance) -> str | None:
    """Look for one only where there are columns enough. Absorbed effects have no errors anyway."""
    design = equations.sample.spec.design
    columns = design.unpenalised.width if design.is_penalised else design.width
    if design.absorbed or columns < covariance.fewest_clusters:
        return None
    return next(iter(spanned_clusters(equations)), None)


def _statistics(sample: ModelFrame, solution: Solution) -> Statistics:
    used = solution.sample
    statistics = statistics_of(
        used, solution.measures, solution.rank, solution.loss, solution.extra_se
    )
    if solution.loglik is not None:
        statistics = replace(statistics, loglik=solution.loglik)
    elif used.spec.weighting.exposure_power and math.isfinite(statistics.loglik):
        totals = sample if solution.shrinkage else used  # an elastic net has made rates of them
        statistics = replace(statistics, loglik=loglik_of_totals(totals, statistics.deviance))
    if used.spec.likelihood.is_least_squares:
        statistics = replace(statistics, within_deviance=solution.within_deviance)
    return statistics
