"""Compiled forms of the three matrix products. Importing this module imports Numba.

The kernels release the GIL. They may reorder sums and fuse multiply-adds, but nothing more: full
fast-math would let NaN and infinity vanish, and the input checks rely on seeing them.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from surefit.arrays import Floats, Integers

TILE = 512
"""Rows that the Gram kernel holds in cache at once."""

_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_MATRIX = types.Array(types.float64, 2, "C", readonly=True)
_INDEX = types.Array(types.int32, 2, "C", readonly=True)


def _kernel(*signature: Any) -> Callable[[Callable[..., Floats]], Callable[..., Floats]]:
    """Compile on first use, for one signature that serves writable and read-only arrays alike."""

    def decorate(function: Callable[..., Floats]) -> Callable[..., Floats]:
        compiled: Any = numba.njit(nogil=True, fastmath={"reassoc", "contract"})(function)
        ready = threading.Event()

        def call(*arguments: Any) -> Floats:
            if not ready.is_set():
                with global_compiler_lock:
                    if not ready.is_set():
                        with contextlib.suppress(RuntimeError):  # no folder can be written
                            compiled.enable_caching()
                        compiled.compile(signature)
                        compiled.disable_compile()
                        ready.set()
            result: Floats = compiled(*arguments)
            return result

        return call

    return decorate


@numba.njit(fastmath=False)  # type: ignore[untyped-decorator]
def _less(value: float, centre: float) -> float:
    # Compiled apart and strictly, so that (x - c) * b can never be turned into x * b - c * b.
    return value - centre


@_kernel(_MATRIX, _VECTOR, _VECTOR, types.float64)
def dot_rows(x: Floats, centre: Floats, coef: Floats, constant: float) -> Floats:
    """Return constant + (x - centre) @ coef.

    It takes one row from each quarter at a time. Four neighbours would defeat the prefetcher.
    """
    height, width = x.shape
    out, gap, last = np.empty(height), (height + 3) // 4, height - 1
    for row in range(gap):
        i1, i2, i3 = min(row + gap, last), min(row + 2 * gap, last), min(row + 3 * gap, last)
        x0, x1, x2, x3 = x[row], x[i1], x[i2], x[i3]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(width):
            c, b = centre[j], coef[j]
            s0 += _less(x0[j], c) * b
            s1 += _less(x1[j], c) * b
            s2 += _less(x2[j], c) * b
            s3 += _less(x3[j], c) * b
        out[i3], out[i2], out[i1] = s3 + constant, s2 + constant, s1 + constant
        out[row] = s0 + constant
    return out


@_kernel(_MATRIX, _VECTOR, _VECTOR, types.float64)
def dot_columns(x: Floats, centre: Floats, coef: Floats, constant: float) -> Floats:
    """Return constant + (x.T - centre) @ coef."""
    width, height = x.shape
    out = np.full(height, constant)
    for j in range(width):
        column, c, b = x[j], centre[j], coef[j]
        for i in range(height):
            out[i] += _less(column[i], c) * b
    return out


@_kernel(_MATRIX, _VECTOR, _VECTOR)
def tdot_rows(x: Floats, centre: Floats, values: Floats) -> Floats:
    """Return [1, x - centre].T @ values, four rows at a time."""
    height, width = x.shape
    out = np.zeros(width + 1)
    sums, gap = out[1:], height // 4
    for row in range(gap):
        i1, i2, i3 = row + gap, row + 2 * gap, row + 3 * gap
        x0, x1, x2, x3 = x[row], x[i1], x[i2], x[i3]
        v0, v1, v2, v3 = values[row], values[i1], values[i2], values[i3]
        for j in range(width):
            c = centre[j]
            upper = _less(x0[j], c) * v0 + _less(x1[j], c) * v1
            sums[j] += upper + _less(x2[j], c) * v2 + _less(x3[j], c) * v3
    for row in range(height - height % 4, height):
        for j in range(width):
            sums[j] += _less(x[row, j], centre[j]) * values[row]
    total = 0.0
    for i in range(height):
        total += values[i]
    out[0] = total
    return out


@_kernel(_MATRIX, _VECTOR, _VECTOR)
def tdot_columns(x: Floats, centre: Floats, values: Floats) -> Floats:
    """Return [1, x.T - centre].T @ values."""
    width, height = x.shape
    out = np.zeros(width + 1)
    total = 0.0
    for i in range(height):
        total += values[i]
    out[0] = total
    for j in range(width):
        column, c, total = x[j], centre[j], 0.0
        for i in range(height):
            total += _less(column[i], c) * values[i]
        out[j + 1] = total
    return out


@_kernel(_MATRIX, types.boolean, _VECTOR, _VECTOR)
def gram(x: Floats, by_rows: bool, centre: Floats, roots: Floats) -> Floats:
    """Return A.T @ A for A = roots * [1, X - centre], where X is `x` if `by_rows`, else `x.T`.

    Each tile of rows is centred, scaled and transposed into a buffer that stays in cache. Sums
    then run along it for 3 by 3 entries at once: 9 accumulators and 6 loads fill the registers.
    """
    height, width = len(roots), len(centre)
    padded = (width + 3) // 3 * 3
    tile = np.zeros((padded, TILE + 8))  # the spare 8 keep the rows in different cache sets
    out = np.zeros((padded, padded))
    for start in range(0, height, TILE):
        size = min(TILE, height - start)
        scale = roots[start : start + size]
        for i in range(size):
            tile[0, i] = scale[i]
        if by_rows:
            for i in range(0, size - 3, 4):
                x0, x1, x2, x3 = x[start + i], x[start + i + 1], x[start + i + 2], x[start + i + 3]
                w0, w1, w2, w3 = scale[i], scale[i + 1], scale[i + 2], scale[i + 3]
                for j in range(width):
                    c, four = centre[j], tile[j + 1, i : i + 4]
                    four[0], four[1] = _less(x0[j], c) * w0, _less(x1[j], c) * w1
                    four[2], four[3] = _less(x2[j], c) * w2, _less(x3[j], c) * w3
            for i in range(size - size % 4, size):
                for j in range(width):
                    tile[j + 1, i] = _less(x[start + i, j], centre[j]) * scale[i]
        else:
            for j in range(width):
                c, column, line = centre[j], x[j, start : start + size], tile[j + 1]
                for i in range(size):
                    line[i] = _less(column[i], c) * scale[i]
        for j in range(0, padded, 3):
            a0, a1, a2 = tile[j], tile[j + 1], tile[j + 2]
            for k in range(0, j + 3, 3):
                b0, b1, b2 = tile[k], tile[k + 1], tile[k + 2]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                for i in range(size):
                    u0, u1, u2, v0, v1, v2 = a0[i], a1[i], a2[i], b0[i], b1[i], b2[i]
                    s00, s01, s02 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2
                    s10, s11, s12 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2
                    s20, s21, s22 = s20 + u2 * v0, s21 + u2 * v1, s22 + u2 * v2
                for at, total in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
                    out[j + at // 3, k + at % 3] += total
    for j in range(width + 1):
        for k in range(j):
            out[k, j] = out[j, k]
    return out[: width + 1, : width + 1]


@_kernel(_MATRIX, _VECTOR, _VECTOR)
def weighted_rows(x: Floats, centre: Floats, weights: Floats) -> Floats:
    """Return weights * [1, x.T - centre], row by row."""
    width, height = x.shape
    out = np.empty((height, width + 1))
    for i in range(height):
        out[i, 0] = weights[i]
        for j in range(width):
            out[i, j + 1] = _less(x[j, i], centre[j]) * weights[i]
    return out


@_kernel(_INDEX, _MATRIX, _MATRIX)
def dot_coded(index: Integers, values: Floats, coef: Floats) -> Floats:
    """Return X @ coef for coded X. Empty `values` stand for ones."""
    (height, slots), count = index.shape, coef.shape[1]
    out = np.zeros((height, count))
    if count == 1 and not len(values):
        vector = coef.ravel()
        for i in range(height):
            total = 0.0
            for slot in range(slots):
                total += vector[np.uint32(index[i, slot])]
            out[i, 0] = total
        return out
    for i in range(height):
        for slot in range(slots):
            value, column = values[slot, i] if len(values) else 1.0, np.uint32(index[i, slot])
            for k in range(count):
                out[i, k] += value * coef[column, k]
    return out


@_kernel(_INDEX, _MATRIX, _MATRIX, types.int64)
def tdot_coded(index: Integers, values: Floats, other: Floats, size: int) -> Floats:
    """Return X.T @ other for coded X."""
    (height, slots), count = index.shape, other.shape[1]
    out = np.zeros((size, count))
    if count == 1 and not len(values):
        vector = out.ravel()
        for i in range(height):
            for slot in range(slots):
                vector[np.uint32(index[i, slot])] += other[i, 0]
        return out
    for i in range(height):
        for slot in range(slots):
            value, column = values[slot, i] if len(values) else 1.0, np.uint32(index[i, slot])
            for k in range(count):
                out[column, k] += value * other[i, k]
    return out


@_kernel(_INDEX, _MATRIX, _VECTOR, types.int64)
def gram_coded(index: Integers, values: Floats, weights: Floats, size: int) -> Floats:
    """Return X.T @ diag(weights) @ X for coded X.

    One slot at a time, and with the diagonal apart, the entries being written stay in cache.
    """
    height, slots = index.shape
    out, diagonal = np.zeros((size, size)), np.zeros(size)
    for i in range(height):
        for slot in range(slots):
            square = values[slot, i] ** 2 if len(values) else 1.0
            diagonal[np.uint32(index[i, slot])] += weights[i] * square
    for slot in range(slots - 1):
        for i in range(height):
            row = np.uint32(index[i, slot])
            weight = weights[i] * values[slot, i] if len(values) else weights[i]
            for other in range(slot + 1, slots):
                part = weight * values[other, i] if len(values) else weight
                out[row, np.uint32(index[i, other])] += part
    for j in range(size):
        out[j, j] = diagonal[j]
    for start in range(0, size, 8):
        for k in range(start + 1, size):
            for j in range(start, min(start + 8, k)):
                out[j, k] = out[k, j] = out[j, k] + out[k, j]
    return out
