"""A sparse Cholesky factor L, whose column j has its `rows` between two `starts`, diagonal first.

From column `head` on it is a full triangle, which is left to LAPACK. Any two rows of a column meet
in an entry of the factor, so that the searches below always end.
"""

import numpy as np
from numba import types

from surefit.linalg.kernels.border import COLUMNS, place_of
from surefit.linalg.kernels.compiler import VECTOR, WHOLE, Floats, Integers, kernel

_WRITTEN = types.Array(types.float64, 1, "C")
_TARGETS = types.Array(types.float64, 2, "C")


@kernel(WHOLE, COLUMNS, types.int64)
def column_lengths(starts: Integers, columns: Integers, most: int) -> tuple[Integers, Integers]:
    """Return those of a symmetric matrix's factor, and each column's parent in its tree.

    The count ends early once it is past `most`.
    """
    size = total = len(starts) - 1
    lengths, parents, seen = np.ones(size, np.int64), np.full(size, -1), np.full(size, -1)
    for i in range(size):
        for j in columns[starts[i] : starts[i + 1]]:
            while j < i and seen[j] != i:
                if parents[j] < 0:
                    parents[j] = i
                seen[j] = i
                lengths[j] += 1
                total += 1
                j = parents[j]
        if total > most:
            break
    return lengths, parents


@kernel(WHOLE, COLUMNS, WHOLE, WHOLE, types.int64)
def factor_rows(
    starts: Integers, columns: Integers, parents: Integers, own_starts: Integers, head: int
) -> Integers:
    """Return the factor's rows."""
    size = len(parents)
    rows, ends, seen = np.empty(own_starts[-1], np.int32), own_starts[:-1] + 1, np.full(size, -1)
    for i in range(size):
        for k in range(1 if i < head else size - i):
            rows[own_starts[i] + k] = i + k
        for j in columns[starts[i] : starts[i + 1]]:
            while j < min(i, head) and seen[j] != i:
                seen[j], rows[ends[j]] = i, i
                ends[j] += 1
                j = parents[j]
    return rows


@kernel(WHOLE, COLUMNS, types.int64, _WRITTEN)
def eliminate(starts: Integers, rows: Integers, head: int, values: Floats) -> bool:
    """Factor the columns before `head` in place, and tell whether their pivots were positive."""
    one = np.uint64(1)
    for j in range(head):
        first, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        if not 0 < values[first] < np.inf:
            return False
        pivot = np.sqrt(values[first])
        for a in range(first, stop):
            values[a] /= pivot
        for a in range(first + one, stop):
            k, value = np.uint32(rows[a]), values[a]
            at = np.uint64(starts[k])
            if k >= head:
                for b in range(a, stop):
                    values[at + np.uint64(rows[b]) - k] -= value * values[b]
                continue
            for b in range(a, stop):
                while rows[at] != rows[b]:
                    at += one
                values[at] -= value * values[b]
                at += one
    return True


@kernel(WHOLE, COLUMNS, types.int64, VECTOR, _WRITTEN, reorder=False)
def invert(starts: Integers, rows: Integers, head: int, values: Floats, inverse: Floats) -> None:
    """Takahashi's recurrence. `inverse` comes with zeros before `head`, and is right from there."""
    one = np.uint64(1)
    for j in range(head - 1, -1, -1):
        first, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
        diagonal = 1 / values[first]
        for a in range(first + one, stop):
            k, value = np.uint32(rows[a]), values[a]
            start = at = np.uint64(starts[k])
            total = inverse[a] + inverse[at] * value
            for b in range(a + one, stop):
                at = start + np.uint64(rows[b]) - k if k >= head else at + one
                while rows[at] != rows[b]:
                    at += one
                total += inverse[at] * values[b]
                inverse[b] += inverse[at] * value
            inverse[a] = -total / values[first]
            diagonal -= inverse[a] * value
        inverse[first] = diagonal / values[first]


@kernel(WHOLE, COLUMNS, VECTOR, _TARGETS, reorder=False)
def forward(starts: Integers, rows: Integers, values: Floats, lines: Floats) -> None:
    """Multiply each line by the inverse of L, in place."""
    for line in lines:
        for j in range(len(line)):
            if line[j] != 0:
                line[j] = value = line[j] / values[starts[j]]
                for a in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
                    line[np.uint32(rows[a])] -= values[a] * value


@kernel(WHOLE, COLUMNS, VECTOR, _TARGETS, reorder=False)
def backward(starts: Integers, rows: Integers, values: Floats, lines: Floats) -> None:
    """Do the same with the inverse of L.T."""
    for line in lines:
        for j in range(len(line) - 1, -1, -1):
            total = line[j]
            for a in range(np.uint64(starts[j] + 1), np.uint64(starts[j + 1])):
                total -= values[a] * line[np.uint32(rows[a])]
            line[j] = total / values[starts[j]]


@kernel(WHOLE, COLUMNS, VECTOR, WHOLE, COLUMNS, VECTOR, reorder=False)
def known_forms(
    starts: Integers, rows: Integers, inverse: Floats, ends: Integers, at: Integers, data: Floats
) -> Floats:
    """Return x @ inverse @ x for each row x of a sparse matrix, whose columns `at` rise.

    It is NaN where that needs an entry which the factor lacks, or would take longer than a solve.
    """
    out = np.zeros(len(ends) - 1)
    for i in range(len(out)):
        if (ends[i + 1] - ends[i]) ** 2 > len(rows):
            out[i] = np.nan
        for a in range(ends[i], ends[i + 1]):
            if np.isnan(out[i]):
                break
            total = inverse[starts[at[a]]] * data[a]
            for b in range(a + 1, ends[i + 1]):
                place = place_of(starts, rows, at[a], at[b])
                total += 2 * inverse[place] * data[b] if rows[place] == at[b] else np.nan
            out[i] += total * data[a]
    return out
