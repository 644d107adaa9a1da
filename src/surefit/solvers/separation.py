"""Finding the rows that the model can fit perfectly by sending coefficients to infinity.

Such rows are *separated*: some direction d has x'd = 0 on all other rows, and on each of these has
the sign that improves its fit. The first condition is a question of rank, and is settled as
aliasing is. The second is checked row by row. A linear program only proposes directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Array, Flags, Floats, Integers, spread, to_numpy
from surefit.engine.rows import Block, Rows
from surefit.likelihoods import Likelihood
from surefit.linalg import NullSpace
from surefit.solvers.basis import Basis

BATCH = 400
"""Rows handed to the linear program at a time."""


@dataclass(frozen=True)
class Separation:
    """Rows shown to be separated, and a direction that does it."""

    rows: Flags
    direction: Floats


def suspects(rows: Rows, likelihood: Likelihood, working: Floats, step: Floats) -> Flags:
    """Tell the rows that the Newton step drives further out, or that are far out already."""

    def task(block: Block) -> Flags:
        eta = block.predictor(working)
        score, information = likelihood.derivatives(block.response, eta)
        side = likelihood.escape(block.response)
        pull = side * block.design.dot(step) * information
        far = abs(score) < 1e-9
        return (side != 0) & ((pull > 0.1 * abs(score)) | far)

    return rows.collect(task)


def separate(
    rows: Rows, sides: Integers, candidates: Flags, columns: Integers, hints: Sequence[Floats] = ()
) -> Separation | None:
    """Find the candidates that `columns` can separate while leaving every other row alone.

    `sides` is the way that each row's eta may run. `hints` are directions worth trying first.
    """
    candidates = candidates.copy()
    while candidates.any():
        null = free_directions(rows, ~candidates, columns)
        if not null:
            return None
        some = rows.where(candidates)
        reached = np.ones(some.height, bool) if candidates.all() else _reached(some, null)
        if reached.all():
            mix, tied = _direction(some, sides[candidates], null, hints)
            if not tied.size:
                return Separation(candidates, null.vectors @ mix)
            reached[tied] = False
        candidates[candidates.copy()] = reached
    return None


def free_directions(rows: Rows, held: Flags, columns: Integers) -> NullSpace | None:
    """Return the combinations of `columns` that vanish on the rows `held`."""
    if not held.any():
        return NullSpace(columns, np.eye(rows.width)[:, columns], np.zeros(rows.width))
    rest = rows.where(held)
    return Basis.centred(rest, columns).ranked(rest).null


def _reached(rows: Rows, null: NullSpace) -> Flags:
    return rows.collect(lambda block: null.reaches(block.design))


def _direction(
    rows: Rows, sides: Integers, null: NullSpace, hints: Sequence[Floats]
) -> tuple[Floats, Integers]:
    """Return a mix of null vectors that separates all these rows, or else some that none can."""

    def narrowest(mix: Floats, rows: Rows = rows, sides: Integers = sides) -> _Narrowest:
        def task(block: Block, own: Array) -> _Narrowest:
            values, noise = null.apply(block.design, mix)
            return _Narrowest.of(to_numpy(own) * values - noise)

        return rows.run_beside(sides, task)

    chosen = spread(rows.height, BATCH + 2 * len(null))
    for hint in hints:
        mix = hint[null.columns]
        worst = narrowest(mix)
        if not worst.failures:
            return mix, chosen[:0]
        chosen = np.union1d(chosen, worst.rows)
    while True:
        some = rows.take(chosen)
        points = some.collect(lambda block: null.coordinates(block.design))
        mix, tied = _linear_program(sides[chosen, None] * points)
        if tied.any():
            return mix, chosen[tied]
        if (own := narrowest(mix, some, sides[chosen])).failures:
            return mix, chosen[own.rows[~(own.margins > 0)]]
        if not (worst := narrowest(mix)).failures:
            return mix, chosen[:0]
        chosen = np.union1d(chosen, worst.rows)


@dataclass(frozen=True)
class _Narrowest:
    """Of `height` rows, those that a direction separates by the least. These merge by `+`."""

    rows: Integers
    margins: Floats
    height: int

    @classmethod
    def of(cls, margins: Floats, rows: Integers | None = None, height: int = 0) -> "_Narrowest":
        margins = np.nan_to_num(margins, nan=-np.inf)
        lowest = np.argpartition(margins, min(BATCH // 2, len(margins) - 1))[: BATCH // 2]
        return cls(
            lowest if rows is None else rows[lowest], margins[lowest], height or len(margins)
        )

    def __add__(self, later: "_Narrowest") -> "_Narrowest":
        rows = np.append(self.rows, later.rows + self.height)
        return self.of(np.append(self.margins, later.margins), rows, self.height + later.height)

    @property
    def failures(self) -> bool:
        return not self.margins.min() > 0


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
    for bound in 1e9, 1e6, 1e3:  # a long mix finds narrow gaps, but its rounding may foil HiGHS
        result = linprog(
            np.concatenate([np.zeros(size), -np.ones(count)]),
            sparse.hstack([sparse.csr_array(-white), sparse.eye_array(count)]),
            np.zeros(count),
            bounds=[(-bound, bound)] * size + [(0, 1)] * count,
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if result.x is not None:
            return whiten @ result.x[:size], result.x[size:] < 0.5
    return np.zeros(len(units)), np.ones(count, bool)
