"""A path of falling alphas, and the choice among them by cross-validation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.engine.progress import announce
from surefit.engine.rows import Rows
from surefit.errors import ConvergenceError, DataError, count, option, quote
from surefit.likelihoods import ClassLikelihood
from surefit.penalties.elastic_net.proximal import ON_THE_PATH, Proximal
from surefit.penalties.elastic_net.settings import PathSettings
from surefit.solvers import sums
from surefit.solvers.newton import Problem

LITTLE_RESTRAINT, NO_RESTRAINT = 1e-2, 3 * ON_THE_PATH
"""Bounds on `Proximal.restraint`. Below the second, a smaller alpha leaves the path where it is."""


@dataclass(frozen=True)
class Point:
    """The solution at one alpha. Only the working coefficients that are not zero are held."""

    alpha: float
    deviance: float
    columns: Integers
    values: Floats

    def working(self, width: int) -> Floats:
        full = np.zeros(width)
        full[self.columns] = self.values
        return full


def alphas_for(solver: Proximal, settings: PathSettings) -> Floats:
    """Space them evenly in their logarithm, from where the first coefficient enters."""
    if isinstance(settings.alpha, tuple):
        return np.array(settings.alpha)
    top = solver.largest_alpha() or 1.0
    if settings.validates:
        tall = solver.bound.height * solver.likelihood.df_per_row > solver.bound.width
        return np.geomspace(top, top * (1e-4 if tall else 1e-2), settings.steps or 100)
    if (alpha := float(settings.alpha)) >= top:
        top = 2 * alpha
    # Without a lasso part there are no signs to find on the way.
    decades = min(math.log10(top / alpha), 8) * (4 if settings.l1_ratio else 0.5)
    return np.geomspace(top, alpha, settings.steps or 2 + int(decades))


def follow(solver: Proximal, alphas: Floats, what: str) -> Iterator[Point]:
    """Solve at each alpha, starting from the one before."""
    for number, alpha in enumerate(alphas.tolist(), 1):
        announce(f"{what}: alpha {number} of {len(alphas)}, {alpha:.3g}")
        solver.solve(alpha, ON_THE_PATH)
        columns = np.flatnonzero(solver.working)
        yield Point(alpha, solver.point.deviance, columns, solver.working[columns])


def deal(rows: Rows, settings: PathSettings, classes: bool) -> Integers:
    """Return each row's fold. Groups stay whole; failing those, `classes` are shared out evenly."""
    rng = np.random.default_rng(settings.seed)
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
    else:
        units, noun = np.arange(rows.height), "row"
        keys = coarse.collect(lambda b: to_numpy(b.response)) if classes else np.zeros(rows.height)
    if len(keys) < folds:
        raise DataError(
            f"There cannot be {folds} folds of {count(len(keys), noun)}. Lower {option('folds')}."
        )
    order, dealt = rng.permutation(len(keys)), np.empty(len(keys), np.int16)
    # To and fro, so that the fold with the largest group does not get the next largest too.
    turns = np.resize(np.r_[:folds, folds - 1 : -1 : -1], len(keys))
    dealt[order[np.argsort(keys[order], kind="stable")]] = turns
    return dealt[units]


@dataclass(frozen=True)
class Validated:
    """The held-out deviance per unit of weight at each alpha, and its standard error."""

    mean: Floats
    se: Floats
    folds: list[tuple[Rows, list[Point]]]
    """Each fold's rows, and the path that was fitted without them if that is kept."""

    def best(self, rule: str) -> int:
        """Return the position of the alpha that the rule chooses."""
        least = int(np.nanargmin(self.mean))
        near = self.mean <= self.mean[least] + self.se[least]
        return least if rule == "min" else int(np.argmax(near))

    def held_out(self) -> list[tuple[Rows, Floats]]:
        """Return each fold's rows with the coefficients that predict them best."""
        return [(rows, path[self.best("min")].working(rows.width)) for rows, path in self.folds]


class Folds:
    """The paths that are fitted without each fold in turn. They can be carried further."""

    def __init__(
        self, problem: Problem, settings: PathSettings, budget: int, keeps_paths: bool
    ) -> None:
        self.problem, self.settings, self.budget = problem, settings, budget
        self.keeps_paths = keeps_paths
        self.dealt = deal(problem.rows, settings, problem.likelihood.family.classifies)
        self.paths: list[list[Point]] = [[] for _ in range(self.dealt.max() + 1)]
        self.losses: list[list[float]] = [[] for _ in range(self.dealt.max() + 1)]

    def extend(self, alphas: Floats) -> Validated:
        """Go on to these alphas, and return the held-out deviances at all the alphas so far."""
        problem, likelihood, folds = self.problem, self.problem.likelihood, []
        weights = np.empty(len(self.paths))
        for fold, (path, losses) in enumerate(zip(self.paths, self.losses, strict=True)):
            held = problem.rows.where(self.dealt == fold)
            rest = replace(problem, rows=problem.rows.where(self.dealt != fold))
            _require_every_outcome(rest, fold)
            solver = Proximal(rest, self.settings, self.budget)
            if path:
                solver.restart(likelihood, path[-1].working(held.width))
            held, weights[fold] = solver.basis.bind(held), sums.total_weight(held)
            for point in follow(solver, alphas, f"Fold {fold + 1} of {len(weights)}"):
                path.append(point)
                deviance, _ = sums.deviance_and_correct(held, likelihood, point.working(held.width))
                losses.append(deviance / weights[fold])
            if not self.keeps_paths:
                del path[:-1]
            folds.append((held, path))
        return _averaged(np.array(self.losses), weights, folds)


def cross_validate(solver: Proximal, folds: Folds) -> tuple[list[Point], Validated]:
    """Follow the path, a decade further at a time, until the least held-out deviance is inside it.

    It may end at the least only where the penalty no longer changes the fit.
    """
    alphas, path = alphas_for(solver, folds.settings), list[Point]()
    is_given = isinstance(folds.settings.alpha, tuple)
    for point in follow(solver, alphas, "The path"):
        path.append(point)
        if not is_given and point.deviance < 1e-3 * path[0].deviance:
            break  # little is left to explain
    validated = folds.extend(alphas[: len(path)])
    steps = max(round(1 / math.log10(alphas[0] / alphas[1])), 1)
    while True:
        at_the_end = validated.best("min") == len(path) - 1
        # Unscaled columns enter decades apart, and a dip on the plateau between them is chance.
        if is_given or solver.restraint <= (NO_RESTRAINT if at_the_end else LITTLE_RESTRAINT):
            return path, validated
        further = path[-1].alpha * np.logspace(-1 / steps, -1, steps)
        path += follow(solver, further, "Extending the path")
        validated = folds.extend(further)


def _averaged(losses: Floats, weights: Floats, folds: list[tuple[Rows, list[Point]]]) -> Validated:
    mean = np.average(losses, 0, weights)
    if not np.isfinite(mean).any():
        raise ConvergenceError(
            f"No alpha gives every held-out row a valid mean. Change {option('link')}."
        )
    se = np.sqrt(np.average((losses - mean) ** 2, 0, weights) / (len(weights) - 1))
    return Validated(mean, se, folds)


def _require_every_outcome(problem: Problem, fold: int) -> None:
    family, rows = problem.likelihood.family, problem.rows.coarse()
    if isinstance(problem.likelihood, ClassLikelihood):
        whole = bool(sums.class_shares(rows, problem.likelihood).all())
    else:
        whole = sums.mean_of(rows, lambda block: block.response) not in family.means
    if not whole:
        raise DataError(
            f"All the rows of one class, or all the events, are in fold {fold + 1}, so the other "
            f"folds cannot be fitted. Merge rare classes, or give {option('alpha')} a number."
        )
