"""Newton's method for many small models in step, with one call for each operation on them all.

It vouches only for models that converge plainly, to the same tolerance as a single fit. Their last
step proves that the estimate exists. Any other model is left to be fitted on its own.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Array, Flags, Floats, Integers
from surefit.engine.fusion import Fused
from surefit.engine.rows import weigh
from surefit.likelihoods import Likelihood
from surefit.linalg.mixed_system import inverse_roots
from surefit.solvers.newton import TOLERANCE

MOST_STEPS = 12
CONDITIONED = 300.0
"""The largest amplification of rounding errors, as for `LinearSystem`, that is vouched for."""
WILD_MOVE = 30.0
"""A model whose step may move a row's eta this far is given up, unless it is least squares."""


class Stack(NamedTuple):
    """The rows of all the models. Model k has those from `starts[k]` up to `starts[k + 1]`.

    `lines` is the design transposed: it has a line for each column.
    """

    lines: Floats
    starts: Integers
    response: Floats
    weights: Floats | None
    offset: Floats | None

    @property
    def sizes(self) -> Integers:
        return np.diff(self.starts)

    def sums(self, values: Floats) -> Floats:
        """Add up the last axis within each model."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def means(self, values: Floats) -> Floats:
        """Average the last axis within each model, without weights."""
        return self.sums(values) / self.sizes


class Solved(NamedTuple):
    """The results, with a row for each model. `se` is at dispersion 1."""

    is_certain: Flags
    """Whether the model's other results may be used."""
    coef: Floats
    se: Floats
    pearson: Floats


def solve_many(stack: Stack, likelihood: Likelihood, intercept: bool) -> Solved:
    """Fit all the models. With an `intercept`, the stack's lines are centred in place.

    The likelihood must be convex, with no edge to its domain.
    """
    lines = stack.lines
    raw_sizes = np.sqrt(stack.means(lines * lines)).T
    centres, coef = np.zeros(raw_sizes.shape), np.zeros(raw_sizes.shape)
    if intercept:
        centres[:, 1:] = stack.means(lines[1:]).T
        lines[1:] -= centres[:, 1:].T.repeat(stack.sizes, axis=1)
        coef[:, 0] = _first_intercepts(stack, likelihood)
    peaks = np.maximum.reduceat(abs(lines), stack.starts[:-1], axis=1).T

    has_converged, grams, pearson = _converge(stack, likelihood, coef, peaks)

    roots = inverse_roots(np.ascontiguousarray(grams.T))  # the models are on the last axis
    norms = np.sqrt(np.einsum("mjj->jm", grams))
    amplification = np.linalg.norm(roots * norms[:, None], axis=0).max(axis=0)
    columns_vary = (peaks > 1e-6 * raw_sizes).all(axis=1)
    in_range = (abs(np.log10(raw_sizes)) < 50).all(axis=1)
    is_certain = has_converged & (amplification < CONDITIONED) & columns_vary & in_range

    # Undo the centring.
    coef[:, 0] -= (centres * coef).sum(axis=1)
    roots[0] -= np.einsum("mj,jkm->km", centres, roots)
    return Solved(is_certain, coef, np.linalg.norm(roots, axis=1).T, pearson)


def _first_intercepts(stack: Stack, likelihood: Likelihood) -> Floats:
    """Return the link of each model's mean response, less its mean offset."""
    y, prior = stack.response, stack.weights
    means = stack.sums(weigh(y, prior)) / stack.sums(weigh(np.ones_like(y), prior))
    levels = likelihood.link.link(means)
    return levels if stack.offset is None else levels - stack.means(stack.offset)


def _converge(
    stack: Stack, likelihood: Likelihood, coef: Floats, peaks: Floats
) -> tuple[Flags, Floats, Floats]:
    """Take Newton's steps, changing `coef` in place. `peaks` are the columns' largest magnitudes.

    Return whether each model converged, its expected information, and its Pearson statistic.
    """
    from surefit.linalg.kernels import segments

    def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        score, information = likelihood.derivatives(y, eta)
        return weigh(score, prior), weigh(information + 0 * eta, prior)

    terms = Fused(formula, compiled=True)
    lines, starts, y, prior, offset = stack
    longest_move = np.inf if likelihood.is_least_squares else WILD_MOVE
    is_lost = ~np.isfinite(coef[:, 0])
    for _ in range(MOST_STEPS):
        coef[is_lost] = 0.0
        eta = segments.dot(lines, starts, coef)
        eta = eta if offset is None else eta + offset
        score, expected = terms(y, prior, eta)
        observed = expected
        if not likelihood.is_canonical:
            observed = weigh(likelihood.observed_information(y, eta), prior)
        gradients, grams = segments.normal_equations(lines, starts, score, observed)
        step = segments.solve(grams, gradients)
        coef += step
        moves = (abs(step) * peaks).sum(axis=1)  # no row has moved further
        is_lost |= ~(moves < longest_move)
        unit = 1 + abs(coef[:, 0]) if likelihood.is_least_squares else 1.0
        is_settled = moves <= TOLERANCE * unit
        if (is_lost | is_settled).all():
            break
    if not likelihood.is_canonical:
        grams = segments.normal_equations(lines, starts, score, expected)[1]
    pearson = stack.sums(score * score / (expected + (score == 0)))
    return is_settled & ~is_lost, grams, pearson
