"""Coordinate descent on a quadratic with an elastic net's penalty."""

import math
from typing import Any

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import MATRIX, VECTOR, Floats, kernel

LIKELY = 0.85
"""A zero whose gradient is below this share of its threshold is left for the caller to check."""


@kernel(MATRIX, *[VECTOR] * 6, types.int64)
def descend(
    root: Floats,
    start: Floats,
    guess: Floats,
    gradient: Floats,
    lasso: Floats,
    ridge: Floats,
    slack: Floats,
    sweeps: int,
) -> Any:
    """The Hessian is root @ root.T, `gradient` is at `start`, and `guess` is a first step.

    Return the coefficients, and whether a sweep over the likely columns found each KKT condition
    within its `slack`. Between such sweeps, only the coefficients that are not zero are visited.
    """
    width, height = root.shape
    coef, squares, moved = np.zeros(width), np.zeros(width), np.zeros(height)
    likely, number = np.empty(width, np.uint32), 0
    for j in range(width):
        if start[j] != 0 or abs(gradient[j]) >= LIKELY * lasso[j]:
            keeps_sign = (start[j] + guess[j]) * start[j] > 0
            line, change, square = root[j], guess[j] if keeps_sign else 0.0, 0.0
            for i in range(height):
                square += line[i] * line[i]
                moved[i] += change * line[i]
            coef[j], squares[j], likely[number] = start[j] + change, square, j
            number += square > 0
    visits_all = True
    for _ in range(sweeps):
        is_settled = True
        for k in range(number):
            j = likely[k]
            if not visits_all and coef[j] == 0:
                continue
            line, explained, curvature = root[j], 0.0, squares[j] + ridge[j]
            for i in range(height):
                explained += line[i] * moved[i]
            pull = gradient[j] - explained + squares[j] * coef[j]
            best = math.copysign(max(abs(pull) - lasso[j], 0.0), pull) / curvature
            change, coef[j] = best - coef[j], best
            if change != 0:
                is_settled &= abs(change) * curvature <= slack[j]
                for i in range(height):
                    moved[i] += change * line[i]
        if is_settled and visits_all:
            return coef, True
        visits_all = is_settled
    return coef, False
