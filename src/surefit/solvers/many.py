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


class Stack(NamedTuple):
    """The models' rows, one model after another. `lines` has one for each column."""

    lines: Floats
    starts: Integers
    response: Floats
    weights: Floats | None
    offset: Floats | None

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1], axis=-1)


class Solved(NamedTuple):
    """With a row for each model. `se` is at dispersion 1."""

    is_certain: Flags
    coef: Floats
    se: Floats
    pearson: Floats


def solve_many(stack: Stack, likelihood: Likelihood, intercept: bool) -> Solved:
    """The likelihood must be convex, with no edge to its domain. The lines are centred in place."""
    from surefit.linalg.kernels import segments

    lines, starts, y, prior, offset = stack
    sizes, centres = np.diff(starts), np.zeros((len(starts) - 1, len(lines)))
    coef, raw_sizes = np.zeros_like(centres), np.sqrt(stack.sums(lines * lines) / sizes).T
    if intercept:
        centres[:, 1:] = (stack.sums(lines[1:]) / sizes).T
        lines[1:] -= centres[:, 1:].T.repeat(sizes, axis=1)
        coef[:, 0] = likelihood.link.link(
            stack.sums(weigh(y, prior)) / stack.sums(weigh(1 + 0 * y, prior))
        )
        coef[:, 0] -= 0 if offset is None else stack.sums(offset) / sizes
    peaks = np.maximum.reduceat(abs(lines), starts[:-1], axis=1).T

    def rows(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        score, information = likelihood.derivatives(y, eta)
        return weigh(score, prior), weigh(information + 0 * eta, prior)

    terms, is_lost = Fused(rows, compiled=True), ~np.isfinite(coef[:, 0])
    for _ in range(MOST_STEPS):
        coef[is_lost] = 0.0
        eta = segments.dot(lines, starts, coef)
        eta = eta if offset is None else eta + offset
        score, weights = terms(y, prior, eta)
        steering = weights
        if not likelihood.is_canonical:
            steering = weigh(likelihood.observed_information(y, eta), prior)
        gradients, grams = segments.normal_equations(lines, starts, score, steering)
        step = segments.solve(grams, gradients)
        coef += step
        moves = (abs(step) * peaks).sum(axis=1)  # no row has moved further
        is_lost |= ~(moves < (np.inf if likelihood.is_least_squares else 30))
        unit = 1 + abs(coef[:, 0]) if likelihood.is_least_squares else 1.0
        is_settled = moves <= TOLERANCE * unit
        if (is_lost | is_settled).all():
            break
    if not likelihood.is_canonical:
        grams = segments.normal_equations(lines, starts, score, weights)[1]
    roots = inverse_roots(np.ascontiguousarray(grams.T))
    spreads = np.sqrt(np.einsum("mjj->jm", grams))
    is_sound = np.linalg.norm(roots * spreads[:, None], axis=0).max(axis=0) < CONDITIONED
    is_sound &= (peaks > 1e-6 * raw_sizes).all(axis=1) & (abs(np.log10(raw_sizes)) < 50).all(axis=1)
    coef[:, 0] -= (centres * coef).sum(axis=1)
    roots[0] -= np.einsum("mj,jkm->km", centres, roots)
    pearson = stack.sums(score * score / (weights + (score == 0)))
    return Solved(is_settled & is_sound & ~is_lost, coef, np.linalg.norm(roots, axis=1).T, pearson)
