"""Least squares: one solve of the normal equations, then a check of the residuals."""

from collections.abc import Callable

import numpy as np

from surefit.arrays import EPS, Array, Floats
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, Rows, weigh
from surefit.errors import ConvergenceError
from surefit.linalg import LinearSystem
from surefit.linalg.matrix import Dense, Doubled, Gram, Sliced
from surefit.solvers.basis import ROUNDS, Basis
from surefit.solvers.optimum import Checkpoint, Optimum
from surefit.solvers.sums import Measures, mean_of, normal_equations

WANTED = 1e-11
"""The relative error past which refinement in doubled precision is worth its cost."""


def least_squares(
    rows: Rows, basis: Basis, intercept: bool, ranked: Callable[[Basis], Basis]
) -> Optimum:
    """Solve X'WX b = X'W(y - offset)."""
    level = mean_of(rows.spread(255), _target) if intercept else 0.0
    basis, bound, gram, moments, factor = _normal_equations(rows, basis, level, ranked)
    working = factor.solve(moments)
    working[0] += level

    def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
        weighted = weigh(y - eta, prior)
        return weighted, weighted @ (y - eta), weigh(y, prior) @ y

    terms, first = Fused(formula, rows.compiled), working
    slope, *numbers = bound.run(lambda block: terms.sweep(block, first))
    squares, total = map(float, numbers)
    step = factor.solve(slope)
    decrement, working = float(step @ slope), working + step
    coef = basis.to_raw(working)
    # Residuals carry the rounding error of the largest numbers that were subtracted to get them.
    size = np.sqrt(total) + np.sqrt(gram.diagonal()) @ abs(working)
    if rows.is_small or basis.derived or not EPS * size <= WANTED * np.sqrt(squares):
        coef, squares, decrement = _refine(rows, basis, factor, coef, float(size))
    measures = Measures(squares, squares)
    return Optimum(
        basis,
        working,
        coef,
        gram,
        factor,
        measures,
        decrement,
        trace=[Checkpoint(0, squares, np.nan)],
    )


def _target(block: Block) -> Floats:
    return block.response if block.offset is None else block.response - block.offset


def _normal_equations(
    rows: Rows, basis: Basis, level: float, ranked: Callable[[Basis], Basis]
) -> tuple[Basis, Rows, Gram, Floats, LinearSystem]:
    for attempt in range(ROUNDS):
        bound = basis.bind(rows)
        gram, moments = normal_equations(bound, level)
        factor = basis.factor(gram) if attempt else basis.full_rank_factor(gram)
        if not (attempt or factor):
            basis = ranked(basis)
            continue
        if factor:
            return basis, bound, gram, moments, factor
        if not (better := basis.improved(gram)):
            break
        basis = better
    raise ConvergenceError(
        "The weights are so uneven that the lighter rows are lost in rounding, and the heavier "
        "ones alone do not determine the coefficients. Narrow the range of the weights."
    )


def _refine(
    rows: Rows, basis: Basis, factor: LinearSystem, coef: Floats, size: float
) -> tuple[Floats, float, float]:
    """Polish the coefficients with residuals, and X' times them, in doubled precision."""
    precise = Doubled(coef, np.zeros_like(coef))
    root = basis.raw_root(factor.root).rows(np.arange(len(coef)))
    rotation = Sliced(Dense(root.T))

    def task(block: Block) -> tuple[float, Doubled]:
        design = Sliced(block.design)
        residuals = Doubled(block.response, -block.design.dot(precise.low))
        residuals += -design.dot(precise.high)
        if block.offset is not None:
            residuals += Doubled(-block.offset)
        weighted = block.weigh(residuals.high)
        slope = design.tdot(weighted) + Doubled(block.design.tdot(block.weigh(residuals.low)))
        return float(weighted @ residuals.high), slope

    previous = np.inf
    for _ in range(8):
        squares, slope = rows.run(task)
        whitened = rotation.dot(slope.high).high + root.T @ slope.low
        step, decrement = root @ whitened, float(whitened @ whitened)
        precise += Doubled(step)
        settled = (abs(step) <= 1e-13 * abs(precise.high)).all() and decrement <= 1e-13 * squares
        if settled or not 0 < decrement < previous / 16:
            break
        previous = decrement
    # Below this, the residuals are the error of the doubled arithmetic itself.
    floor = 2.0**-76 * max(size, float(basis.centre @ coef) * np.sqrt(rows.height))
    squares = max(squares - decrement, 0.0)
    if squares <= floor**2:
        negligible = abs(precise.high) <= floor * np.linalg.norm(root, axis=1)
        return np.where(negligible, 0.0, precise.high), 0.0, 0.0
    return precise.high, squares, decrement
