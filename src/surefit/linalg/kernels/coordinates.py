"""An elastic net on a wide table: coordinate descent, and the gradients of all the folds."""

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


@kernel(MATRIX, MATRIX)
def products(lines: Floats, vectors: Floats) -> Floats:
    """Return vectors @ lines.T. For a few vectors BLAS spends half its time copying the lines."""
    last_line, last = len(lines) - 1, len(vectors) - 1
    out = np.empty((len(vectors), len(lines)))
    for j in range(0, len(lines), 2):
        k = min(j + 1, last_line)
        for q0 in range(0, len(vectors), 4):
            q1, q2, q3 = min(q0 + 1, last), min(q0 + 2, last), min(q0 + 3, last)
            a, b = lines[j], lines[k]
            v0, v1, v2, v3 = vectors[q0], vectors[q1], vectors[q2], vectors[q3]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for i in range(len(a)):
                a0, b0 = a0 + a[i] * v0[i], b0 + b[i] * v0[i]
                a1, b1 = a1 + a[i] * v1[i], b1 + b[i] * v1[i]
                a2, b2 = a2 + a[i] * v2[i], b2 + b[i] * v2[i]
                a3, b3 = a3 + a[i] * v3[i], b3 + b[i] * v3[i]
            out[q0, j], out[q1, j], out[q2, j], out[q3, j] = a0, a1, a2, a3
            out[q0, k], out[q1, k], out[q2, k], out[q3, k] = b0, b1, b2, b3
    return out
