"""The choice of alpha by cross-validation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.engine.progress import announce
from surefit.engine.rows import Rows
from surefit.errors import ConvergenceError, DataError, count, option, quote
from surefit.likelihoods import ClassLikelihood, Likelihood, PartialLikelihood
from surefit.likelihoods.partial import ConditionalBinomial
from surefit.penalties.elastic_net.path import Point, alphas_for
from surefit.penalties.elastic_net.proximal import ON_THE_PATH, Proximal, solve_together
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.solvers import sums
from surefit.solvers.newton import Problem

LITTLE_RESTRAINT, NO_RESTRAINT = 1e-2, 3 * ON_THE_PATH
"""Bounds on `Proximal.restraint`. Below the second, a smaller alpha leaves the path where it is."""


def deal(rows: Rows, settings: PathSettings, likelihood: Likelihood) -> Integers:
    """Return each row's fold. Groups and matched sets stay whole, or else classes are shared."""
    folds = settings.folds
    coarse = rows.coarse()
    keys: Array
    if settings.dealt_by is not None:
        units = pd.factorize(coarse.collect(lambda block: block.groups[:, 0]), sort=True)[0]
        if settings.has_own_folds:
            if not 2 <= units.max() + 1 <= 1000:
                raise DataError(f"{quote(folds)} must name from 2 to 1,000 folds.", [folds])
            return units
        keys, noun = -np.bincount(units), "group"
    elif isinstance(likelihood.family, ConditionalBinomial):
        assert isinstance(likelihood, PartialLikelihood) and likelihood.sets
        sets = likelihood.sets.strata_of(coarse.collect(lambda block: block.risk))
        units = pd.factorize(sets, sort=True)[0]
        keys, noun = -np.bincount(units), "set"
    else:
        units, noun = np.arange(rows.height), "row"
        classes = likelihood.family.classifies or isinstance(likelihood, PartialLikelihood)
        keys = coarse.collect(lambda b: to_numpy(b.response)) if classes else np.zeros(rows.height)
    return np.asarray(deal_units(keys, folds, settings.seed, noun)[units])


def deal_units(keys: Array, folds: int, seed: int, noun: str) -> Integers:
    """Deal some units at random, so that each fold gets its share of each value of their `keys`."""
    rng = np.random.default_rng(seed)
    if len(keys) < folds:
        raise DataError(
            f"There cannot be {folds} folds of {count(len(keys), noun)}. Lower {option('folds')}."
        )
    order, dealt = rng.permutation(len(keys)), np.empty(len(keys), np.int16)
    # To and fro, so that the fold with the largest group does not get the next largest too.
    turns = np.resize(np.r_[:folds, folds - 1 : -1 : -1], len(keys))
    dealt[order[np.argsort(keys[order], kind="stable")]] = turns
    return dealt


@dataclass(frozen=True)
class Validated:
    """The held-out deviance per unit of weight at each alpha, and its standard error."""

    mean: Floats
    se: Floats

    def best(self, rule: str) -> int:
        """Return the position of the alpha that the rule chooses."""
        least = int(np.nanargmin(self.mean))
        near = self.mean <= self.mean[least] + self.se[least]
        return least if rule == "min" else int(np.argmax(near))


class Folds:
    """The path of all the rows, and the paths without each fold, followed together."""

    def __init__(self, solver: Proximal, units: Rows, keeps_paths: bool) -> None:
        """`units` are the rows to deal out, which may repeat the solver's own."""
        problem, settings = replace(solver.problem, rows=units), solver.settings
        self.dealt = deal(units, settings, problem.likelihood)
        for fold in range(self.dealt.max() + 1):
            _require_every_outcome(replace(problem, rows=units.where(self.dealt != fold)), fold)
        has_same_rows = units is solver.problem.rows
        whole = solver if has_same_rows else Proximal(problem, settings, solver.budget)
        self.solver = solver
        self.others = whole.without_each(self.dealt)
        self.groups = [[solver, *self.others]] if has_same_rows else [[solver], self.others]
        """The solvers, in groups that can share their passes."""
        self.weights = np.array([whole.weight - other.weight for other in self.others])
        self.path: list[Point] = []
        self.losses: list[list[float]] = []
        self.kept: list[list[Point]] | None = [] if keeps_paths else None

    def go_to(self, alpha: float) -> None:
        """Solve every path at the next alpha, and record the held-out deviances."""
        announce(f"Cross-validation: step {len(self.path) + 1} of the path, alpha {alpha:.3g}")
        for solvers in self.groups:
            solve_together(solvers, alpha, ON_THE_PATH)
        self.path.append(Point.of(self.solver))
        self.losses.append([other.held_out for other in self.others])
        if self.kept is not None:
            self.kept.append([*map(Point.of, self.others)])

    @property
    def validated(self) -> Validated:
        return _averaged((self.losses / self.weights).T, self.weights)

    def held_out(self) -> list[tuple[Rows, Floats]]:
        """Return each fold's rows with the coefficients that predict them best."""
        assert self.kept
        rows, points = self.others[0].bound, self.kept[self.validated.best("min")]
        return [(rows.where(self.dealt == k), x.working(rows.width)) for k, x in enumerate(points)]


def cross_validate(solver: Proximal, units: Rows, keeps_paths: bool) -> Folds:
    """Follow the path, a decade further at a time, until the least held-out deviance is inside it.

    It may end at the least only where the penalty no longer changes the fit.
    """
    alphas = alphas_for(solver, solver.settings)
    is_given = isinstance(solver.settings.alpha, tuple)
    folds = Folds(solver, units, keeps_paths)
    path = folds.path
    for alpha in alphas.tolist():
        folds.go_to(alpha)
        if not is_given and path[-1].deviance < 1e-3 * path[0].deviance:
            break  # little is left to explain
    steps = max(round(1 / math.log10(alphas[0] / alphas[1])), 1)
    while True:
        at_the_end = folds.validated.best("min") == len(path) - 1
        # Unscaled columns enter decades apart, and a dip on the plateau between them is chance.
        if is_given or solver.restraint <= (NO_RESTRAINT if at_the_end else LITTLE_RESTRAINT):
            return folds
        for alpha in (path[-1].alpha * np.logspace(-1 / steps, -1, steps)).tolist():
            folds.go_to(alpha)


def _averaged(losses: Floats, weights: Floats) -> Validated:
    mean = np.average(losses, 0, weights)
    if not np.isfinite(mean).any():
        raise ConvergenceError(
            f"No alpha gives every held-out row a valid mean. Change {option('link')}."
        )
    se = np.sqrt(np.average((losses - mean) ** 2, 0, weights) / (len(weights) - 1))
    return Validated(mean, se)


def _require_every_outcome(problem: Problem, fold: int) -> None:
    family, rows = problem.likelihood.family, problem.rows.coarse()
    if isinstance(problem.likelihood, ClassLikelihood):
        whole = bool(sums.class_shares(rows, problem.likelihood).all())
    else:
        edges = (0.0,) if isinstance(problem.likelihood, PartialLikelihood) else family.means
        whole = sums.mean_of(rows, lambda block: block.response) not in edges
    if not whole:
        raise DataError(
            f"All the rows of one class, or all the events, are in fold {fold + 1}, so the other "
            f"folds cannot be fitted. Merge rare classes, or give {option('alpha')} a number."
        )
