"""The passes that paths need.

One pass evaluates the paths of all the folds, so they share reads.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Array, Floats, Integers, namespace, to_numpy
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, Rows, T, weigh
from surefit.likelihoods import Likelihood
from surefit.likelihoods.predictors import times
from surefit.linalg.matrix import Dense
from surefit.solvers import sums


class Trial(NamedTuple):
    """The deviance at some coefficients, and the gradient of the log-likelihood there."""

    deviance: float
    gradient: Floats
    held_out: float = 0.0
    """The deviance of the rows that were left out."""


def _weighted(values: Array, prior: Array) -> Array:
    """A row of no weight is held out, and may be outside the domain or overflow."""
    return values if prior is None else namespace(values).where(prior > 0, values * prior, 0.0)


@dataclass(frozen=True)
class Training:
    """The rows of one path: all of them, or those that were not `dealt` to one `fold`.

    The others get a weight of zero, so that no rows are copied.
    """

    rows: Rows
    dealt: Integers | None = None
    fold: int = -1

    @property
    def width(self) -> int:
        return self.rows.width

    def run(self, task: Callable[[Block], T]) -> T:
        if self.dealt is None:
            return self.rows.run(task)
        fold = self.fold

        def masked(block: Block, dealt: Array) -> T:
            mask = namespace(block.response).ones_like(block.response) * (dealt != fold)
            return task(block.changed(weights=block.weigh(mask)))

        return self.rows.run_beside(self.dealt, masked)

    def information(self, likelihood: Likelihood, coef: Floats, columns: Integers) -> Floats:
        """Return a Hessian for just some coefficients, which is never indefinite."""

        def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
            return None, _weighted(sums.steering(likelihood, y, eta), prior)

        terms = Fused(formula, self.rows.compiled)

        def task(block: Block) -> Floats:
            design = block.design if len(columns) == len(coef) else block.design.restricted(columns)
            return design.gram(terms.sweep(block, coef)[1])

        return self.run(task)

    def information_root(self, likelihood: Likelihood, coef: Floats, columns: Integers) -> Floats:
        """Return A, with a line for each of the columns, for which that Hessian is A @ A.T."""

        def task(block: Block) -> list[Floats]:
            lines = block.design.restricted(columns)
            eta = block.changed(build=lambda: lines).predictor(coef[columns])
            weights = _weighted(sums.steering(likelihood, block.response, eta), block.weights)
            assert isinstance(lines, Dense)
            return [lines.lines() * np.sqrt(weights)]

        (root,) = self.run(task)
        return root

    def information_product(self, likelihood: Likelihood, coef: Floats) -> Callable[[Any], Floats]:
        """Return the pass that multiplies a vector by that Hessian, without forming it."""

        def formula(y: Array, prior: Array, eta: Array, move: Array) -> tuple[Array]:
            return (_weighted(times(sums.steering(likelihood, y, eta), move), prior),)

        terms = Fused(formula, self.rows.compiled)
        return lambda vector: self.run(lambda block: terms.sweep(block, coef, vector)[0])


def evaluate(
    likelihood: Likelihood, trainings: Sequence[Training], coefs: Sequence[Floats]
) -> list[Trial]:
    """Evaluate each path's coefficients. The paths must be of the same rows."""
    rows, dealt = trainings[-1].rows, trainings[-1].dealt
    if dealt is None:
        found = sums.evaluate(rows, likelihood, coefs[0], sums.Curvature.NONE)
        return [Trial(found.deviance, found.gradient)]
    folds, lines = np.array([each.fold for each in trainings]), np.array(coefs)

    def formula(y: Array, eta: Array) -> tuple[Array, Array]:
        losses = sums.inside(likelihood, eta, likelihood.unit_deviance(y, eta), math.inf)
        return losses, likelihood.rough_score(y, eta)

    terms = Fused(formula, rows.compiled)

    def task(block: Block, dealt: Array) -> tuple[Floats, Floats]:
        xp, paths = namespace(block.response), len(folds)
        eta = _predictors(block, lines)  # each predictor by path by row
        y = xp.concatenate([block.response] * paths)
        losses, score = terms(y, eta.reshape(*eta.shape[:-2], -1))
        losses, score = (
            weigh(x, block.weights) for x in (losses.reshape(paths, -1), score.reshape(eta.shape))
        )
        is_held = dealt == xp.convert(folds)[:, None]
        deviances = xp.stack([xp.where(x, 0.0, losses).sum(1) for x in (is_held, ~is_held)])
        score = xp.where(is_held, 0.0, score).swapaxes(-1, -2).reshape(-1, paths)
        return to_numpy(deviances), block.design.tdot(score).T

    (deviances, held_out), gradients = rows.run_beside(dealt, task)
    return list(map(Trial, deviances.tolist(), np.ascontiguousarray(gradients), held_out.tolist()))


def _predictors(block: Block, lines: Floats) -> Array:
    design, used = block.design, np.flatnonzero(lines.any(axis=0))
    if isinstance(design, Dense) and 0 < len(used) < design.width / 4:
        design, lines = design.restricted(used), lines[:, used]
    eta = block.shaped(design.dot(lines.T)).swapaxes(-1, -2)
    return eta if block.offset is None else eta + block.offset
