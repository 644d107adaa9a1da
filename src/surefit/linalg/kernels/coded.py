"""Products with categorical terms that are stored as column numbers."""

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import (
    INDEX,
    MATRIX,
    VECTOR,
    WHOLE,
    Floats,
    Integers,
    kernel,
)


@kernel(INDEX, MATRIX, MATRIX, reorder=False)
def dot(index: Integers, values: Floats, coef: Floats) -> Floats:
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


@kernel(INDEX, MATRIX, MATRIX, types.int64)
def tdot(index: Integers, values: Floats, other: Floats, size: int) -> Floats:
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


@kernel(INDEX, MATRIX, VECTOR, types.int64)
def gram(index: Integers, values: Floats, weights: Floats, size: int) -> Floats:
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


@kernel(INDEX, MATRIX, VECTOR, types.int64, WHOLE)
def bordered(
    index: Integers, values: Floats, weights: Floats, large: int, places: Integers
) -> Floats:
    """Return the transpose of `Coded._bordered_sums`, flattened.

    The other slots are taken three at a time, because a loop of fixed length is faster.
    """
    (height, slots), stride = index.shape, np.uint64(places[-1] + 2)
    out, has_values = np.zeros(len(places) * np.int64(stride)), len(values) > 0
    for i in range(height):
        square = values[large, i] ** 2 if has_values else 1.0
        out[np.uint64(index[i, large]) * stride + stride - np.uint64(1)] += weights[i] * square
    order = np.empty(slots, np.uint64)
    for turn in range(slots):
        order[turn] = large if turn == slots - 1 else turn + (turn >= large)
    for first in range(0, slots - 1, 3):
        stop = min(first + 3, slots - 1)
        s0, s1, s2 = order[first], order[min(first + 1, stop - 1)], order[stop - 1]
        for i in range(height):
            c0 = np.uint64(places[np.uint32(index[i, s0])])
            c1 = np.uint64(places[np.uint32(index[i, s1])])
            c2 = np.uint64(places[np.uint32(index[i, s2])])
            w0, w1, w2 = weights[i], weights[i] * (s1 != s0), weights[i] * (s2 != s1)
            if has_values:
                w0, w1, w2 = w0 * values[s0, i], w1 * values[s1, i], w2 * values[s2, i]
            for turn in range(first, slots):
                slot, part = order[np.uint64(turn)], 0.5 if turn < stop else 1.0
                if has_values:
                    part *= values[slot, i]
                row = np.uint64(np.uint32(index[i, slot])) * stride
                out[row + c0] += w0 * part
                out[row + c1] += w1 * part
                out[row + c2] += w2 * part
    return out
