"""Other work on columns that lie wherever they lie, and are given by their addresses."""

from typing import Any

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import (
    INDEX,
    MATRIX,
    VECTOR,
    WHOLE,
    Floats,
    Integers,
    bits_of,
    floats_at,
    kernel,
    less,
)
from surefit.linalg.kernels.fours import add_at, four, times


@kernel(VECTOR)
def digest(values: Floats) -> Any:
    """Return the sum of the values' bits, the number that are negative, and their sum.

    The ranks of the least and the greatest follow. A float's rank is its bits, with all but the
    sign flipped if it is negative: integers, unlike floats, can be compared several at a time.
    """
    bits, negatives, total = 0, 0, 0.0
    most = 0x7FFF_FFFF_FFFF_FFFF
    low, high = most, ~most
    for i in range(len(values)):
        own = bits_of(values[i])
        bits += own
        negatives += values[i] < 0
        total += values[i]
        rank = own ^ (own >> 63 & most)
        is_known = values[i] == values[i]
        low = min(low, rank if is_known else most)
        high = max(high, rank if is_known else ~most)
    return bits, negatives, total, low, high


@kernel(WHOLE, WHOLE)
def gather(addresses: Integers, rows: Integers) -> Floats:
    """Return some rows of the columns, with one line for each column."""
    out = np.empty((len(addresses), len(rows)))
    for j in range(len(addresses)):
        column = floats_at(addresses[j])
        for i in range(len(rows)):
            out[j, i] = column[rows[i]]
    return out


@kernel(WHOLE, VECTOR, VECTOR, types.int64)
def longest_row(addresses: Integers, centre: Floats, scales: Floats, height: int) -> float:
    """Return the largest entry of (X - centre)**2 @ scales."""
    longest = 0.0
    for start in range(0, height, 2048):
        sums = np.zeros(min(2048, height - start))
        for j in range(len(addresses)):
            column, middle, scale = floats_at(addresses[j] + 8 * start), centre[j], scales[j]
            for i in range(len(sums)):
                sums[i] += scale * less(column[i], middle) ** 2
        for value in sums:
            longest = max(longest, value)
    return longest


@kernel(WHOLE, VECTOR, VECTOR, INDEX, MATRIX, types.int64)
def cross(
    addresses: Integers, centre: Floats, weights: Floats, index: Integers, values: Floats, size: int
) -> Floats:
    """Return C.T @ diag(weights) @ (X - centre) for coded C, in panels of four columns of X."""
    (height, slots), last = index.shape, len(centre) - 1
    out = np.zeros(((last + 4) // 4, size, 4))
    for q in range(len(out)):
        j0, j1, j2, j3 = 4 * q, min(4 * q + 1, last), min(4 * q + 2, last), min(4 * q + 3, last)
        x0, x1 = floats_at(addresses[j0]), floats_at(addresses[j1])
        x2, x3 = floats_at(addresses[j2]), floats_at(addresses[j3])
        c0, c1, c2, c3 = centre[j0], centre[j1], centre[j2], centre[j3]
        panel = np.int64(out.ctypes.data) + 32 * size * q
        for i in range(height):
            row = four(less(x0[i], c0), less(x1[i], c1), less(x2[i], c2), less(x3[i], c3))
            row = times(weights[i], row)
            if len(values):
                for slot in range(slots):
                    add_at(panel + 32 * index[i, slot], times(values[slot, i], row))
            else:
                for slot in range(slots):
                    add_at(panel + 32 * index[i, slot], row)
    return out
