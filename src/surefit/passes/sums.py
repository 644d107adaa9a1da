"""The sums that solvers ask for. Each function is one pass."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from surefit.arrays import Array, Floats, namespace
from surefit.families import Likelihood
from surefit.matrix import Matrix
from surefit.passes.rows import Block, Rows
from surefit.runners.merge import Peak


class Curvature(Enum):
    """Which weights W make the matrix X'WX."""

    NONE = auto()
    OBSERVED = auto()
    EXPECTED = auto()
    FLOORED = auto()
    """Expected, but never negligible: a way out of a point where the weights have underflowed."""


class Evaluation(NamedTuple):
    """The deviance at a point, with the derivatives of the log-likelihood."""

    deviance: float
    pearson: float
    hits: float
    """The weight of the rows, or trials, that a threshold of 0.5 classifies correctly."""
    gradient: Floats
    hessian: Floats | None
    mass: float
    """The information in a change of one `Likelihood.unit` in every row."""
    shift: Peak
    """The largest change that the step here made in any row's eta, in such units."""
    overshoot: Peak
    """How far the step carried any row beyond its response, into a poor fit."""


def evaluate(
    rows: Rows,
    likelihood: Likelihood,
    coef: Floats,
    curvature: Curvature,
    step: Floats | None = None,
) -> Evaluation:
    """Evaluate at `coef`, reached by `step`. Outside the domain the deviance is infinite."""
    family, link = likelihood.family, likelihood.link

    def task(block: Block) -> Evaluation:
        y, eta = block.response, block.predictor(coef)
        xp, unit = namespace(eta), likelihood.unit(eta)
        losses = family.unit_deviance(y, eta, link)
        score, weights = family.derivatives(y, eta, link)
        mass = block.total(weights * unit * unit)
        pearson = block.total(pearson_squares(score, weights))
        shift = overshoot = 0.0
        if step is not None:
            move = block.design.dot(step)
            distance = abs(move)
            shift = float((distance / unit).max())
            if not likelihood.is_bounded and float(distance.max()) > 1:
                overshoot = float((xp.minimum(distance, losses) * (move * score < 0)).max())
        if curvature is Curvature.OBSERVED and not likelihood.is_canonical:
            weights = family.observed_information(y, eta, link)
        elif curvature is Curvature.FLOORED:
            weights = weights + (abs(score) + 1e-6 * abs(score).mean()) / unit
        return Evaluation(
            block.total(losses) if likelihood.admits(eta) else math.inf,
            pearson,
            block_hits(block, likelihood, eta),
            block.design.tdot(block.weigh(score)),
            None if curvature is Curvature.NONE else block.design.gram(block.weigh(weights)),
            mass,
            Peak(shift),
            Peak(overshoot),
        )

    return rows.run(task)


def block_hits(block: Block, likelihood: Likelihood, eta: Array) -> float:
    """Count the correct classifications; NaN if the model is no classifier."""
    if not likelihood.family.takes_trials:
        return math.nan
    return block.weight - block.total(abs(block.response - 1 * likelihood.predicts_event(eta)))


def score_card(rows: Rows, likelihood: Likelihood, coef: Floats) -> tuple[float, float]:
    """Return the deviance, which is infinite outside the domain, and the hits."""

    def task(block: Block) -> tuple[float, float]:
        eta = block.predictor(coef)
        return _deviance(block, likelihood, eta), block_hits(block, likelihood, eta)

    return rows.run(task)


def _deviance(block: Block, likelihood: Likelihood, eta: Array) -> float:
    if not likelihood.admits(eta):
        return math.inf
    return block.total(likelihood.family.unit_deviance(block.response, eta, likelihood.link))


def block_gradient(block: Block, likelihood: Likelihood, coef: Floats) -> Floats:
    """Return one block's gradient of the log-likelihood, or NaN outside the domain."""
    eta = block.predictor(coef)
    if not likelihood.admits(eta):
        return np.full(len(coef), np.nan)
    score = likelihood.family.rough_score(block.response, eta, likelihood.link)
    return block.design.tdot(block.weigh(score))


def gradient(rows: Rows, likelihood: Likelihood, coef: Floats) -> Floats:
    """Return the gradient alone: the cheapest pass that reads the design."""
    return rows.run(lambda block: block_gradient(block, likelihood, coef))


class Measures(NamedTuple):
    """What is reported about the fit at a point."""

    deviance: float
    pearson: float
    shift: Peak = Peak(0.0)


def pearson_squares(score: Array, information: Array) -> Array:
    """Return (y - mean)**2 / variance, without forming either part."""
    return score * (score / (information + (score == 0)))


def measure(rows: Rows, likelihood: Likelihood, coef: Floats, step: Floats) -> Measures:
    """Measure the fit at `coef`, and how much the `step` that led there moved any row."""
    family, link = likelihood.family, likelihood.link

    def task(block: Block) -> Measures:
        y, eta = block.response, block.predictor(coef)
        shift = (abs(block.design.dot(step)) / likelihood.unit(eta)).max()
        return Measures(
            _deviance(block, likelihood, eta),
            block.total(pearson_squares(*family.derivatives(y, eta, link))),
            Peak(shift),
        )

    return rows.run(task)


def largest_move(rows: Rows, step: Floats) -> Peak:
    """Return the most that a step changes any row's eta."""
    return rows.run(lambda block: Peak(abs(block.design.dot(step)).max()))


def normal_equations(rows: Rows, level: float) -> tuple[Floats, Floats]:
    """Return X'WX and X'W(y - offset - level), for the prior weights W."""

    def task(block: Block) -> tuple[Floats, Floats]:
        target = block.response - (level if block.offset is None else block.offset + level)
        return block.design.gram(block.weights), block.design.tdot(block.weigh(target))

    return rows.run(task)


def mean_of(rows: Rows, values: Callable[[Block], Array]) -> float:
    """Return the weighted mean of some function of the rows."""
    total, weight = rows.run(lambda block: (block.total(values(block)), block.weight))
    return total / weight


def total_weight(rows: Rows) -> float:
    """Return the sum of the prior weights."""
    return rows.run(lambda block: block.weight)


def saturated_loglik(rows: Rows, likelihood: Likelihood, dispersion: float) -> float:
    """Return the log-likelihood of a perfect fit."""

    def task(block: Block) -> float:
        y, one = block.response, namespace(block.response).ones(1)
        weights, trials = (one if part is None else part for part in (block.weights, block.trials))
        each = likelihood.family.saturated_loglik(y, weights, trials, dispersion)
        return float(each.sum()) * len(y) / len(each)  # one value, if all rows have the same

    return rows.run(task)


def leverages(matrix: Matrix, information: Array, root: Floats) -> Array:
    """Return the hat matrix's diagonal, given each row's weight in the information."""
    return information * squared_lengths(matrix, root)


def squared_lengths(matrix: Matrix, root: Floats) -> Array:
    """Return the squared length of each row of X @ root, a few columns at a time."""
    lengths = matrix.dot(np.zeros(matrix.width))
    for start in range(0, root.shape[1], 64):
        part = matrix.dot(np.ascontiguousarray(root[:, start : start + 64]))
        lengths = lengths + (part * part).sum(axis=1)
    return lengths
