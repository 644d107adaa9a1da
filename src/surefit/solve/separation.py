"""Finding the rows that the model can fit perfectly by sending coefficients to infinity.

Such rows are *separated*: some direction d has x'd = 0 on all other rows, and on each of these has
the sign that improves its fit. The first condition is a question of rank, and is settled as
aliasing is. The second is checked row by row. A linear program only proposes directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.linalg import NullSpace
from surefit.passes.rows import Block, Rows, spread
from surefit.solve.basis import Basis
from surefit.solve.descent import Descent

BATCH = 400
"""Rows handed to the linear program at a time."""


@dataclass(frozen=True)
class Separation:
    """Rows shown to be separated, and a direction that does it."""

    rows: Flags
    direction: Floats


def suspects(descent: Descent) -> Flags:
    """Tell the rows that the Newton step drives further out, or that are far out already."""
    likelihood = descent.likelihood

    def task(block: Block) -> Flags:
        eta = block.predictor(descent.working)
        score, information = likelihood.family.derivatives(block.response, eta, likelihood.link)
        side = likelihood.escape(block.response)
        pull = side * block.design.dot(descent.step) * information
        far = abs(score) < 1e-9
        return (side != 0) & ((pull > 0.1 * abs(score)) | far)

    return descent.bound.collect(task)


def separate(
    rows: Rows, sides: Floats, candidates: Flags, columns: Integers, hints: Sequence[Floats] = ()
) -> Separation | None:
    """Find the candidates that `columns` can separate while leaving every other row alone.

    `sides` is the way that each row's eta may run. `hints` are directions worth trying first.
    """
    candidates = candidates.copy()
    while candidates.any():
        null = free_directions(rows, ~candidates, columns)
        if not null:
            return None
        positions = np.flatnonzero(candidates)
        some = rows.take(positions)
        tied = _unreached(some, null) if not candidates.all() else positions[:0]
        if not tied.size:
            mix, tied = _direction(some, sides[positions], null, hints)
            if not tied.size:
                return Separation(candidates, null.vectors @ mix)
        candidates[positions[tied]] = False
    return None


def free_directions(rows: Rows, held: Flags, columns: Integers) -> NullSpace | None:
    """Return the combinations of `columns` that vanish on the rows `held`."""
    if not held.any():
        return NullSpace(columns, np.eye(rows.width)[:, columns], np.zeros(rows.width))
    rest = rows.take(np.flatnonzero(held))
    return Basis.centred(rest, columns).ranked(rest).null


def _unreached(rows: Rows, null: NullSpace) -> Integers:
    return np.flatnonzero(~rows.collect(lambda block: null.reaches(block.design)))


def _direction(
    rows: Rows, sides: Floats, null: NullSpace, hints: Sequence[Floats]
) -> tuple[Floats, Integers]:
    """Return a mix of null vectors that separates all these rows, or else some that none can."""

    def margins(mix: Floats) -> Floats:
        both = rows.collect(lambda block: np.stack(null.apply(block.design, mix), axis=1))
        return sides * both[:, 0] - both[:, 1]

    chosen = spread(rows.height, BATCH + 2 * len(null))
    for hint in hints:
        room = margins(mix := hint[null.columns])
        if (room > 0).all():
            return mix, chosen[:0]
        chosen = np.union1d(chosen, _lowest(room))
    while True:
        points = rows.take(chosen).collect(lambda block: null.coordinates(block.design))
        mix, tied = _linear_program(sides[chosen, None] * points)
        if tied.any():
            return mix, chosen[tied]
        room = margins(mix)
        failed = ~(room[chosen] > 0)
        if failed.any() or (room > 0).all():
            return mix, chosen[failed]
        chosen = np.union1d(chosen, _lowest(room))


def _lowest(margins: Floats) -> Integers:
    return np.argpartition(margins, min(BATCH // 2, len(margins) - 1))[: BATCH // 2]


def _linear_program(points: Floats) -> tuple[Floats, Flags]:
    """Make as many of `points @ mix` positive as can be, with none negative. Flag the rest."""
    from scipy import sparse
    from scipy.optimize import linprog

    count = len(points)
    units = abs(points).max(axis=0).clip(1e-150)
    # Orthonormal columns and unit rows give the solver's tolerance the same meaning on any data.
    _, spectrum, axes = np.linalg.svd(points / units, full_matrices=False)
    kept = spectrum > 1e-15 * spectrum[0]
    whiten = axes[kept].T / spectrum[kept] / units[:, None]
    white = points @ whiten
    white /= np.linalg.norm(white, axis=1, keepdims=True).clip(1e-150)
    size = white.shape[1]
    result = linprog(
        np.concatenate([np.zeros(size), -np.ones(count)]),
        sparse.hstack([sparse.csr_array(-white), sparse.eye_array(count)]),
        np.zeros(count),
        bounds=[(-1e9, 1e9)] * size + [(0, 1)] * count,
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if result.x is None:
        return np.zeros(len(units)), np.ones(count, bool)
    return whiten @ result.x[:size], result.x[size:] < 0.5
