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


@kernel(INDEX, MATRIX, MATRIX)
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
    """Return the Gram matrix's row j in row `places[j]`, and last the diagonal of slot `large`."""
    height, slots = index.shape
    out = np.zeros((places[-1] + 2, len(places)))
    for slot in range(slots):
        for i in range(height):
            weight = weights[i] * values[slot, i] if len(values) else weights[i]
            row = places[-1] + 1 if slot == large else places[index[i, slot]]
            for other in range(
                large if slot == large else 0, large + 1 if slot == large else slots
            ):
                out[row, index[i, other]] += weight * values[other, i] if len(values) else weight
    return out
