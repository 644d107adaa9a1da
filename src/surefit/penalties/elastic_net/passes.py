"""The passes that a path needs. One pass evaluates all the folds, which so share each read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Array, Floats, Integers, namespace, to_numpy
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, Rows, T
from surefit.likelihoods import Likelihood, PartialLikelihood
from surefit.likelihoods.predictors import times
from surefit.linalg.matrix import Dense, Matrix
from surefit.solvers import sums

IN_CACHE = 30_000
"""How many linear predictors are worked on at once, so that they stay in the processor's cache."""
FEW_STORED = 40
"""With this many entries in a row, multiplying for all the paths at once matters more."""


class Trial(NamedTuple):
    """The deviance at some coefficients, and the gradient of the log-likelihood there."""

    deviance: float
    gradient: Floats
    held_out: float = 0.0
    """The deviance of the rows that were left out."""


def _weighted(values: Array, prior: Array) -> Array:
    """Multiply by the prior weights. A held-out row has none, and gives 0 even if it overflows."""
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

    @property
    def compiled(self) -> bool:
        return self.rows.compiled

    def run(self, task: Callable[[Block], T]) -> T:
        """Run a pass in which the fold's rows have no weight."""
        if self.dealt is None:
            return self.rows.run(task)
        fold = self.fold

        def masked(block: Block, dealt: Array) -> T:
            mask = namespace(block.response).ones_like(block.response) * (dealt != fold)
            return task(block.changed(weights=block.weigh(mask)))

        return self.rows.run_beside(self.dealt, masked)

    def information(self, likelihood: Likelihood, coef: Floats, columns: Integers) -> Floats:
        """Return a Hessian for just some coefficients, which is never indefinite."""

        def chosen(block: Block) -> Matrix:
            return block.design if len(columns) == len(coef) else block.design.restricted(columns)

        rowwise = likelihood.rowwise(self, coef, chosen)
        likelihood = rowwise.likelihood

        def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
            return None, _weighted(sums.steering(likelihood, y, eta), prior)

        terms = Fused(formula, self.rows.compiled)

        def task(block: Block) -> Floats:
            return chosen(block).gram(terms.sweep(block, coef)[1])

        return np.asarray(rowwise.information(rowwise.run(self, task)))

    def information_root(self, likelihood: Likelihood, coef: Floats, columns: Integers) -> Floats:
        """Return A, with a line for each of the columns, for which `information` is A @ A.T.

        The rows must be one dense block, and the other columns' coefficients zero.
        """

        def task(block: Block) -> list[Floats]:
            design = block.design.restricted(columns)
            assert isinstance(design, Dense)
            eta = block.changed(build=lambda: design).predictor(coef[columns])
            weights = _weighted(sums.steering(likelihood, block.response, eta), block.weights)
            return [design.lines() * np.sqrt(weights)]

        (root,) = self.run(task)
        return root

    def information_product(self, likelihood: Likelihood, coef: Floats) -> Callable[[Any], Floats]:
        """Return the pass that multiplies a vector by the whole Hessian, without forming it.

        A partial likelihood's coupling is left out, which makes the steps short but safe.
        """
        rowwise = likelihood.rowwise(self, coef)
        likelihood = rowwise.likelihood

        def formula(y: Array, prior: Array, eta: Array, move: Array) -> tuple[Array]:
            return (_weighted(times(sums.steering(likelihood, y, eta), move), prior),)

        terms = Fused(formula, self.rows.compiled)
        return lambda vector: rowwise.run(self, lambda block: terms.sweep(block, coef, vector)[0])


def evaluate(
    likelihood: Likelihood, terms: Fused, trainings: Sequence[Training], coefs: Sequence[Floats]
) -> list[Trial]:
    """Evaluate each path's coefficients in one pass.

    The paths must be of the same rows, and one that leaves out no fold must come first.
    """
    rows, dealt = trainings[-1].rows, trainings[-1].dealt
    if dealt is None or isinstance(likelihood, PartialLikelihood):  # each fold has its own sets
        pairs = zip(trainings, coefs, strict=True)
        each = (sums.evaluate(own, likelihood, coef, sums.Curvature.NONE) for own, coef in pairs)
        return [Trial(found.deviance, found.gradient) for found in each]
    folds = np.array([each.fold for each in trainings])
    by_path = np.array(coefs)

    def of_paths(block: Block, dealt: Array, paths: slice) -> tuple[Floats, Floats]:
        xp, size = namespace(block.response), len(folds[paths])
        eta = _predictors(block, by_path[paths])
        flat = eta.reshape(*eta.shape[:-2], -1)  # the paths end to end
        y = xp.concatenate([block.response] * size)
        losses, *scores = terms(y, *(flat if likelihood.is_stacked else [flat]))
        losses = block.weigh(losses.reshape(size, -1))
        score = block.weigh((xp.stack(scores) if scores[1:] else scores[0]).reshape(eta.shape))
        is_held = dealt == xp.convert(folds[paths])[:, None]
        trained_on = xp.where(is_held, 0.0, losses).sum(1)
        left_out = xp.where(is_held, losses, 0.0).sum(1)
        score = xp.where(is_held, 0.0, score).swapaxes(-1, -2).reshape(-1, size)
        return to_numpy(xp.stack([trained_on, left_out])), block.design.tdot(score)

    def task(block: Block, dealt: Array) -> tuple[Floats, ...]:
        # Many numbers are best multiplied for all the paths at once. Otherwise the cache matters.
        entries = len(block.response) * likelihood.n_predictors
        step = max(IN_CACHE // entries, 1) if rows.stored < FEW_STORED else len(folds)
        each = (of_paths(block, dealt, slice(k, k + step)) for k in range(0, len(folds), step))
        return tuple(map(np.hstack, zip(*each, strict=True)))

    (deviances, held_out), gradients = rows.run_beside(dealt, task)
    return list(
        map(Trial, deviances.tolist(), np.ascontiguousarray(gradients.T), held_out.tolist())
    )


def losses_and_scores(likelihood: Likelihood, compiled: bool) -> Fused:
    """Return the `terms` for `evaluate`. Keep them, so that a whole path traces them once."""

    def formula(y: Array, eta: Array) -> tuple[Array, Array]:
        losses = sums.inside(likelihood, eta, likelihood.unit_deviance(y, eta), math.inf)
        return losses, likelihood.rough_score(y, eta)

    def stacked(y: Array, *etas: Array) -> tuple[Array, ...]:
        return likelihood.deviance_at(y, etas), *likelihood.rough_scores(y, etas)

    return Fused(stacked if likelihood.is_stacked else formula, compiled)


def _predictors(block: Block, by_path: Floats) -> Array:
    """Return eta by path and row, after an axis for the predictors if there are several."""
    design = block.design
    used = np.flatnonzero(by_path.any(axis=0))
    if isinstance(design, Dense) and 0 < len(used) < design.width / 4:
        design, by_path = design.restricted(used), by_path[:, used]
    eta = block.shaped(design.dot(by_path.T)).swapaxes(-1, -2)
    return eta if block.offset is None else eta + block.offset
