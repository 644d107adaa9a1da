"""Products with a symmetric matrix that has `values` only at some entries, stored row by row."""

import numpy as np

from surefit.linalg.kernels.border import COLUMNS, place_of
from surefit.linalg.kernels.compiler import INDEX, MATRIX, VECTOR, WHOLE, Floats, Integers, kernel


@kernel(WHOLE, COLUMNS, INDEX, MATRIX, VECTOR, reorder=False)
def lower_gram(
    starts: Integers, columns: Integers, index: Integers, entries: Floats, weights: Floats
) -> Floats:
    """Return the lower triangle of X'WX, for rows with a line of entries for each slot."""
    out = np.zeros(len(columns))
    for i in range(len(weights)):
        for a in range(len(index)):
            weighted = weights[i] * entries[a, i]
            for b in range(a + 1 if entries[a, i] != 0 else 0):
                if entries[b, i] != 0:
                    j, k = index[a, i], index[b, i]
                    out[place_of(starts, columns, max(j, k), min(j, k))] += weighted * entries[b, i]
    return out


@kernel(WHOLE, COLUMNS, INDEX, MATRIX, VECTOR, reorder=False)
def quadratic_forms(
    starts: Integers, columns: Integers, index: Integers, entries: Floats, values: Floats
) -> Floats:
    """Return x @ matrix @ x for each such row x."""
    out = np.zeros(index.shape[1])
    for i in range(len(out)):
        for a in range(len(index)):
            total = 0.0
            for b in range(a + 1 if entries[a, i] != 0 else 0):
                if entries[b, i] != 0:
                    j, k = index[a, i], index[b, i]
                    value = values[place_of(starts, columns, max(j, k), min(j, k))]
                    total += value * entries[b, i] * (1.0 if a == b else 2.0)
            out[i] += total * entries[a, i]
    return out


@kernel(WHOLE, COLUMNS, WHOLE, COLUMNS, WHOLE, INDEX, MATRIX, reorder=False)
def lower_border_gram(
    starts: Integers,
    columns: Integers,
    level_starts: Integers,
    met: Integers,
    column_starts: Integers,
    by_column: Integers,
    data: Floats,
) -> Floats:
    """Return the lower triangle of the sum of B.T @ B, for each line of a border's `data`.

    `by_column` has the border's entries column by column, each with its level.
    """
    out, row = np.zeros(len(columns)), np.zeros(len(starts) - 1)
    for entries in data:
        for j in range(len(row)):
            for k in range(np.uint64(column_starts[j]), np.uint64(column_starts[j + 1])):
                a, level = np.uint64(by_column[k, 0]), np.uint32(by_column[k, 1])
                value = entries[a]
                for b in range(np.uint64(level_starts[level]), a + np.uint64(1)):
                    row[np.uint32(met[b])] += value * entries[b]
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                column = np.uint32(columns[at])
                if column > j:
                    break
                out[at] += row[column]
                row[column] = 0.0
    return out


@kernel(WHOLE, COLUMNS, WHOLE, COLUMNS, WHOLE, INDEX, MATRIX, VECTOR, reorder=False)
def border_times(
    starts: Integers,
    columns: Integers,
    level_starts: Integers,
    met: Integers,
    column_starts: Integers,
    by_column: Integers,
    data: Floats,
    values: Floats,
) -> Floats:
    """Return B @ matrix at the border's own entries, for each line of its `data`."""
    out, row = np.empty(data.shape), np.zeros(len(starts) - 1)
    for line in range(len(data)):
        entries = data[line]
        for j in range(len(row)):
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                row[np.uint32(columns[at])] = values[at]
            for k in range(np.uint64(column_starts[j]), np.uint64(column_starts[j + 1])):
                level, total = by_column[k, 1], 0.0
                for b in range(np.uint64(level_starts[level]), np.uint64(level_starts[level + 1])):
                    total += row[np.uint32(met[b])] * entries[b]
                out[line, np.uint32(by_column[k, 0])] = total
    return out


@kernel(WHOLE, COLUMNS, MATRIX)
def outer_products(starts: Integers, columns: Integers, root: Floats) -> Floats:
    """Return root @ root.T at the stored entries."""
    out = np.empty(len(columns))
    for j in range(len(starts) - 1):
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            other, total = np.uint32(columns[at]), 0.0
            for k in range(root.shape[1]):
                total += root[j, k] * root[other, k]
            out[at] = total
    return out
