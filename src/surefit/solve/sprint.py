"""A start for small data, where a careful step costs more in bookkeeping than in arithmetic."""

import itertools

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Floats
from surefit.families import Likelihood
from surefit.passes.rows import Block, Rows
from surefit.passes.sums import tallies
from surefit.solve.basis import Basis
from surefit.solve.descent import OVERSHOOT, Descent
from surefit.solve.optimum import Checkpoint

MOST_ENTRIES = 20_000
MOST_STEPS = 9


def sprint(rows: Rows, likelihood: Likelihood, basis: Basis, budget: int) -> Descent | None:
    """Take full Newton steps from a constant mean, and only afterwards see that all went well.

    The descent that is returned still has to prove that it is at the optimum. Column 0 must be the
    intercept.
    """
    plain = likelihood.is_canonical and not (likelihood.is_bounded or likelihood.family.lines)
    if not (plain and rows.is_one_array and rows.height * rows.width <= MOST_ENTRIES):
        return None
    bound = basis.bind(rows)
    if not (found := bound.run(lambda block: _steps(block, likelihood, min(budget, MOST_STEPS)))):
        return None
    descent = Descent(rows, likelihood, basis, found[0], bound)
    descent.trace = [*found[1], descent.trace[0]._replace(epoch=len(found[1]))]
    return descent if descent.proves_full_rank() else None


def _steps(
    block: Block, likelihood: Likelihood, most: int
) -> tuple[Floats, list[Checkpoint]] | None:
    family, link, y = likelihood.family, likelihood.link, block.response
    x = block.design.dot(np.eye(block.design.width))
    working, across = np.zeros(x.shape[1]), block.weigh(x.T)
    working[0] = link.link(np.float64(block.total(y) / block.weight))
    offset = 0.0 if block.offset is None else block.offset
    working[0] -= 0.0 if block.offset is None else block.offset.mean()
    path = [x @ working + offset]
    for _ in range(most):
        score, information = family.derivatives(y, path[-1], link)
        gradient = across @ score
        _, step, failed = lapack.dposv((across * information) @ x, gradient)
        if failed:
            return None
        working = working + step
        path.append(x @ working + offset)
        if step @ gradient < 1e-10:
            break
    else:
        return None
    etas = np.array(path)
    deviances, hits = tallies(likelihood, y, block.weights, etas[:-1])
    rising = any(b > a + 1e-9 for a, b in itertools.pairwise(deviances))
    if rising or not abs(etas[1:] - etas[:-1]).max() < OVERSHOOT:
        return None
    return working, list(map(Checkpoint, range(most), deviances, hits))
