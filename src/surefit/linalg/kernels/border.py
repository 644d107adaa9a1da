"""Products with a sparse matrix whose rows have their `columns` between two `starts`."""

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import INDEX, MATRIX, WHOLE, Floats, Integers, helper, kernel

COLUMNS = types.Array(types.int32, 1, "C", readonly=True)


@helper(reorder=False)
def place_of(starts: Integers, columns: Integers, row: int, wanted: int) -> int:
    """Find where an entry is stored. For one that is not, give another place in its row."""
    at = starts[np.uint64(row)]
    left = starts[np.uint64(row + 1)] - at
    if wanted < left and columns[np.uint64(at + wanted)] == wanted:  # a dense column
        return at + wanted
    while left > 1:
        half = left >> 1
        at += half * (columns[np.uint64(at + half)] <= wanted)
        left -= half
    return at


@kernel(WHOLE, COLUMNS, WHOLE, INDEX)
def positions(starts: Integers, columns: Integers, rows: Integers, index: Integers) -> Integers:
    """Find where the entries in some `rows` and in their columns `index` are stored."""
    out = np.empty(index.shape, np.int64)
    for i in range(len(rows)):
        for slot in range(len(index)):
            out[slot, i] = place_of(starts, columns, rows[i], index[slot, i])
    return out


@kernel(WHOLE, COLUMNS, MATRIX, types.int64)
def gram(starts: Integers, columns: Integers, data: Floats, width: int) -> Floats:
    """Return the lower triangle of the sum of B.T @ B, for each line of `data`."""
    out = np.zeros((width, width))
    for entries in data:
        for row in range(len(starts) - 1):
            start = np.uint64(starts[row])
            for a in range(start, np.uint64(starts[row + 1])):
                line, value = out[np.uint32(columns[a])], entries[a]
                for b in range(start, a + np.uint64(1)):
                    line[np.uint32(columns[b])] += value * entries[b]
    return out


@kernel(WHOLE, COLUMNS, MATRIX, MATRIX, reorder=False)
def times(starts: Integers, columns: Integers, data: Floats, square: Floats) -> Floats:
    """Return B @ square at the stored entries only, for each line of `data`."""
    out = np.empty(data.shape)
    for j in range(len(data)):
        entries = data[j]
        for row in range(len(starts) - 1):
            start, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
            for a in range(start, stop):
                line, total = square[np.uint32(columns[a])], 0.0
                for b in range(start, stop):
                    total += line[np.uint32(columns[b])] * entries[b]
                out[j, a] = total
    return out
