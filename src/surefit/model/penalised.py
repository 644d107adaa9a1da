"""Fitting with an elastic net: the path, the choice of alpha, and the model at that alpha."""

import math
from dataclasses import replace

import numpy as np

from surefit.families import Likelihood, NegativeBinomial
from surefit.inference.statistics import statistics_of
from surefit.model.fitted import Fitted, Omitted, Shrinkage, Validation
from surefit.model.model import Model
from surefit.model.training import out_of_range
from surefit.passes.fingerprint import fingerprint
from surefit.passes.sample import Sample
from surefit.passes.sums import Measures
from surefit.solve.basis import OutOfRange
from surefit.solve.certificate import Certificate
from surefit.solve.elastic_net import ElasticNet
from surefit.solve.elastic_net.path import (
    Point,
    Validated,
    alphas_for,
    cross_validate,
    deal,
    follow,
)
from surefit.solve.elastic_net.proximal import AT_THE_END, Proximal
from surefit.solve.loss import Loss
from surefit.solve.newton import Problem
from surefit.solve.null import null_deviance
from surefit.solve.theta import Refit, Refitted, estimate_theta, lacks_theta

PATHS_KEPT = 200
"""How many coefficients, the largest, have their paths kept."""


def train_penalised(sample: Sample, settings: ElasticNet, budget: int) -> Fitted:
    """Fit the model."""
    likelihood, theta_se = sample.recipe.likelihood, None
    try:
        if lacks_theta(likelihood):
            # The path needs a theta, and theta needs means: so go round twice. Means that were
            # tuned on the same rows would hide the overdispersion, so prefer held-out ones.
            first = replace(likelihood, family=NegativeBinomial(1.0))
            solver, _, validated = _choose(sample, first, settings, budget)
            held = validated and Refitted(validated.held_out())
            likelihood, theta_se = estimate_theta(
                likelihood, (lambda _: held) if held else _refitter(solver)
            )
        solver, shrinkage, _ = _choose(sample, likelihood, settings, budget)
    except OutOfRange as error:
        raise out_of_range(sample, error) from None
    recipe, rows = replace(sample.recipe, likelihood=solver.likelihood), sample.rows.coarse()
    likelihood, coef, point = recipe.likelihood, solver.basis.to_raw(solver.working), solver.point
    intercepts = recipe.lines * recipe.design.intercept
    statistics = statistics_of(
        rows,
        likelihood,
        Measures(point.deviance, point.pearson),
        0,
        null_deviance(rows, likelihood, bool(intercepts), recipe.has_offset),
        intercepts,
        Loss.of(rows, likelihood),
        theta_se,
    )
    certificate = Certificate(
        converged=True,
        distance=math.nan,
        iterations=solver.iterations,
        rank=int(np.count_nonzero(coef)),
        columns=len(coef),
        condition_number=math.nan,
        exists=likelihood.is_convex and not theta_se,
        convex=likelihood.is_convex and not theta_se,
        method="proximal newton",
        kkt=solver.kkt,
    )
    return Fitted(
        Model(recipe, coef, np.full((len(coef), 1), np.nan), math.inf),
        statistics,
        certificate,
        Omitted.of(sample),
        "elastic_net",
        fingerprint=fingerprint(sample),
        shrinkage=shrinkage,
    )


def _refitter(solver: Proximal) -> Refit:
    def refit(likelihood: Likelihood) -> Refitted:
        solver.restart(likelihood, solver.working)
        solver.solve(solver.alpha, AT_THE_END)
        cost = 2 * solver.weight * solver.penalty(solver.alpha).of(solver.working)
        return Refitted([(solver.bound, solver.working)], cost)

    return refit


def _choose(
    sample: Sample, likelihood: Likelihood, settings: ElasticNet, budget: int
) -> tuple[Proximal, Shrinkage, Validated | None]:
    """Return the solver at the chosen alpha."""
    problem = Problem(sample.rows, likelihood, sample.recipe.design.intercept)
    folds = (
        deal(sample.rows, settings, likelihood.family.classifies) if settings.validates else None
    )
    solver, path = Proximal(problem, settings, budget), list[Point]()
    for point in follow(solver, alphas_for(solver, settings), "The path"):
        path.append(point)
        if settings.validates and point.deviance < 1e-3 * path[0].deviance:
            break  # nothing is left to explain
    chosen, validation, validated = path[-1], None, None
    if folds is not None:
        alphas = np.array([point.alpha for point in path])
        validated = cross_validate(problem, settings, alphas, folds, budget)
        chosen, lists = (
            path[validated.best(settings.rule)],
            (validated.mean.tolist(), validated.se.tolist()),
        )
        validation = Validation(int(settings.folds), settings.rule, *lists)
        solver.restart(likelihood, chosen.working(sample.rows.width))
    solver.solve(chosen.alpha, AT_THE_END)
    costs, peaks = solver.columns.costs, np.zeros(sample.rows.width)
    for point in path:
        np.maximum.at(peaks, point.columns, abs(point.values) * costs[point.columns])
    shown = np.sort(np.argsort(-peaks, kind="stable")[: min(np.count_nonzero(peaks), PATHS_KEPT)])
    lines = np.array([point.working(len(peaks))[shown] for point in path]).T
    shrinkage = Shrinkage(
        chosen.alpha,
        float(settings.l1_ratio),
        bool(settings.standardize),
        [point.alpha for point in path],
        [int(np.count_nonzero(costs[point.columns])) for point in path],
        [point.deviance for point in path],
        {sample.recipe.names[j]: line.tolist() for j, line in zip(shown, lines, strict=True)},
        costs[shown].tolist(),
        validation,
    )
    return solver, shrinkage, validated
