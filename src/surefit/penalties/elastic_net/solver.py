"""Fitting with an elastic net: the path, the choice of alpha, and the model at that alpha."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from surefit import limits
from surefit.arrays import Integers, namespace
from surefit.engine.rows import Block, Rows
from surefit.errors import DataError, option
from surefit.likelihoods import Likelihood
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.selection import chosen_coefficients
from surefit.model_frame.weights import FREQUENCY
from surefit.penalties.base import Refitted, Solution, Solver
from surefit.penalties.differentiable import out_of_range
from surefit.penalties.elastic_net.path import Point, alphas_for, follow
from surefit.penalties.elastic_net.proximal import AT_THE_END, Proximal
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.penalties.elastic_net.validation import Folds, cross_validate
from surefit.penalties.shrinkage import Shrinkage, Validation
from surefit.solvers.basis import OutOfRange
from surefit.solvers.certificate import Certificate
from surefit.solvers.limit import set_aside
from surefit.solvers.loss import Loss
from surefit.solvers.newton import Problem, Separated, maximise
from surefit.solvers.separation_error import separation_error
from surefit.solvers.sums import measure

PATHS_KEPT = 200
"""How many coefficients, the largest, have their paths kept."""


class PathSolver(Solver):
    """Follows the path of alphas, and chooses among them if it is asked to."""

    def __init__(self, sample: ModelFrame, settings: PathSettings, budget: int) -> None:
        if power := sample.spec.weighting.exposure_power:  # the penalty is per unit of weight
            sample = replace(sample, rows=sample.rows.map(partial(_as_rates, power=power)))
        self.sample, self.settings, self.budget = sample, settings, budget

    @cached_property
    def _first_round(self) -> tuple[Proximal, Shrinkage, Folds | None]:
        """The path needs any extra parameter, and that needs means. So go round with a guess."""
        unknown = self.sample.spec.likelihood.unknown
        assert unknown
        return self._path(unknown.at(1.0))

    def refit(self, likelihood: Likelihood) -> Refitted:
        solver, _, folds = self._first_round
        if folds:  # means that were tuned on the same rows would hide any overdispersion
            return Refitted(folds.held_out())
        solver.restart(likelihood, solver.working)
        solver.solve(solver.alpha, AT_THE_END)
        cost = 2 * solver.weight * solver.penalty(solver.alpha).of(solver.working)
        return Refitted([(solver.bound, solver.working)], cost)

    def solve(self, likelihood: Likelihood) -> Solution:
        solver, shrinkage, _ = self._path(likelihood)
        coef = solver.basis.to_raw(solver.working)
        certificate = Certificate(
            converged=True,
            distance=math.nan,
            iterations=solver.iterations,
            rank=int(np.count_nonzero(coef)),
            columns=len(coef),
            condition_number=math.nan,
            exists=likelihood.is_convex,
            convex=likelihood.is_convex,
            method="proximal newton",
            kkt=solver.kkt,
        )
        measures = measure(solver.bound, likelihood, solver.working)
        sample = self.sample.with_likelihood(likelihood)
        loss = Loss.of(self.sample.rows.coarse(), likelihood)
        return Solution(sample, coef, measures, certificate, loss, shrinkage=shrinkage)

    def _path(self, likelihood: Likelihood) -> tuple[Proximal, Shrinkage, Folds | None]:
        try:
            return _choose(self.sample, likelihood, self.settings, self.budget)
        except OutOfRange as error:
            raise out_of_range(self.sample, error) from None


def _as_rates(block: Block, power: float) -> Block:
    """Turn Tweedie totals into rates that are weighted by the exposure. The deviance stays."""
    exposure = block.trials
    return block.changed(
        response=block.response / exposure,
        weights=block.weights * exposure ** (1 - power),
        offset=block.offset - namespace(exposure).log(exposure),
    )


def _units_to_deal(sample: ModelFrame, settings: PathSettings) -> Rows:
    """Write out the rows that frequency weights repeat, since the copies fall in several folds."""
    if sample.spec.weighting.kind != FREQUENCY or settings.dealt_by is not None:
        return sample.rows
    if sample.nobs > limits.REPEATED_ROWS:
        raise DataError(
            f"The frequencies add up to {sample.nobs:,} rows, and cross-validation deals out at "
            f"most {limits.REPEATED_ROWS:,}. Give {option('alpha')} a number."
        )
    repeats = np.rint(sample.rows.coarse().collect(lambda block: block.repeats)).astype(int)
    return sample.rows.take(np.arange(len(repeats)).repeat(repeats)).map(Block.single)


def _free_columns(
    sample: ModelFrame, problem: Problem, settings: PathSettings, budget: int
) -> Integers:
    """No penalty keeps these finite, so they must have an estimate of their own."""
    spec = sample.spec
    constants = [j for j, term in enumerate(spec.column_terms) if not term]
    free = np.unique(constants + chosen_coefficients(spec, settings.unpenalised))
    alone = replace(problem, columns=free)
    try:
        maximise(alone, budget)
    except Separated as separated:
        limit = set_aside(alone, separated, budget)
        raise separation_error(sample, limit) from None
    return free


def _choose(
    sample: ModelFrame, likelihood: Likelihood, settings: PathSettings, budget: int
) -> tuple[Proximal, Shrinkage, Folds | None]:
    """Return the solver at the chosen alpha, the record of its path, and any folds."""
    problem = Problem(sample.rows, likelihood, sample.spec.design.intercept)
    if settings.unpenalised:
        problem = replace(problem, columns=_free_columns(sample, problem, settings, budget))
    solver = Proximal(problem, settings, budget)
    validation, folds = None, None
    if not settings.validates:
        path = list(follow(solver, alphas_for(solver, settings)))
        chosen = path[-1]
    else:
        keeps_paths = bool(sample.spec.likelihood.unknown)
        folds = cross_validate(solver, _units_to_deal(sample, settings), keeps_paths)
        path, validated = folds.path, folds.validated
        chosen = path[validated.best(settings.rule)]
        lists = (validated.mean.tolist(), validated.se.tolist())
        validation = Validation(len(folds.others), settings.rule, *lists)
        solver.restart(likelihood, chosen.working(sample.rows.width))
    solver.solve(chosen.alpha, AT_THE_END)
    return solver, _shrinkage(sample, solver, chosen.alpha, path, validation), folds


def _shrinkage(
    sample: ModelFrame,
    solver: Proximal,
    alpha: float,
    path: list[Point],
    validation: Validation | None,
) -> Shrinkage:
    """Record the path, with the course of the coefficients that grow largest along it."""
    settings, costs = solver.settings, solver.columns.costs
    peaks = np.zeros(sample.rows.width)
    for point in path:
        np.maximum.at(peaks, point.columns, abs(point.values) * costs[point.columns])
    shown = np.sort(np.argsort(-peaks, kind="stable")[: min(np.count_nonzero(peaks), PATHS_KEPT)])
    lines = np.array([point.working(len(peaks))[shown] for point in path]).T
    return Shrinkage(
        alpha,
        float(settings.l1_ratio),
        bool(settings.standardize),
        [point.alpha for point in path],
        [int(np.count_nonzero(costs[point.columns])) for point in path],
        [point.deviance for point in path],
        {sample.spec.names[j]: line.tolist() for j, line in zip(shown, lines, strict=True)},
        costs[shown].tolist(),
        validation,
    )
