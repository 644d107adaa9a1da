"""Fitting with an elastic net: the path, the choice of alpha, and the model at that alpha."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from surefit import limits
from surefit.arrays import namespace
from surefit.errors import DataError, option
from surefit.families import Likelihood, NegativeBinomial
from surefit.inference.statistics import statistics_of
from surefit.model.fitted import Fitted, Omitted, Shrinkage, Validation
from surefit.model.model import Model
from surefit.model.training import out_of_range
from surefit.passes.fingerprint import fingerprint
from surefit.passes.rows import Block, Rows
from surefit.passes.sample import Sample
from surefit.passes.sums import Measures
from surefit.passes.weights import FREQUENCY
from surefit.solve.basis import OutOfRange
from surefit.solve.certificate import Certificate
from surefit.solve.elastic_net import ElasticNet
from surefit.solve.elastic_net.path import (
    Folds,
    Validated,
    alphas_for,
    cross_validate,
    follow,
)
from surefit.solve.elastic_net.proximal import AT_THE_END, Proximal
from surefit.solve.loss import Loss
from surefit.solve.newton import Problem
from surefit.solve.theta import Refit, Refitted, estimate_theta, lacks_theta

PATHS_KEPT = 200
"""How many coefficients, the largest, have their paths kept."""


def train_penalised(sample: Sample, settings: ElasticNet, budget: int) -> Fitted:
    """Fit the model."""
    likelihood, theta_se = sample.recipe.likelihood, None
    if sample.recipe.weighting.exposure_power:  # the penalty is per unit of weight
        as_rates = partial(_as_rates, power=sample.recipe.weighting.exposure_power)
        sample = replace(sample, rows=sample.rows.map(as_rates))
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
    measures, loss = Measures(point.deviance, point.pearson), Loss.of(rows, likelihood)
    statistics = statistics_of(replace(sample, recipe=recipe), measures, 0, loss, theta_se)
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


def _as_rates(block: Block, power: float) -> Block:
    """Turn Tweedie totals into rates that are weighted by the exposure. The deviance stays."""
    exposure = block.trials
    return block.changed(
        response=block.response / exposure,
        weights=block.weights * exposure ** (1 - power),
        offset=block.offset - namespace(exposure).log(exposure),
    )


def _units_to_deal(sample: Sample, settings: ElasticNet) -> Rows:
    """Write out the rows that frequency weights repeat, since the copies fall in several folds."""
    if sample.recipe.weighting.kind != FREQUENCY or settings.groups is not None:
        return sample.rows
    if sample.nobs > limits.REPEATED_ROWS:
        raise DataError(
            f"The frequencies add up to {sample.nobs:,} rows, and cross-validation deals out at "
            f"most {limits.REPEATED_ROWS:,}. Give {option('alpha')} a number."
        )
    repeats = np.rint(sample.rows.coarse().collect(lambda block: block.repeats)).astype(int)
    return sample.rows.take(np.arange(len(repeats)).repeat(repeats)).map(Block.single)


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
    solver = Proximal(problem, settings, budget)
    validation, validated = None, None
    if not settings.validates:
        path = list(follow(solver, alphas_for(solver, settings), "The path"))
        chosen = path[-1]
    else:
        folds = Folds(replace(problem, rows=_units_to_deal(sample, settings)), settings, budget)
        path, validated = cross_validate(solver, folds)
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
