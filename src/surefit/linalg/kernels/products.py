"""X @ coef and X.T @ values on a few hundred rows, for the machine to call.

X is 1 and then some centred columns. It is given by the address of its first row, or else by those
of its columns with the row to start at. `coef`, `values` and `out` are pointers.
"""

from typing import Any

from surefit.linalg.kernels.compiler import Floats, Integers, floats_at, helper, less, prefetch


@helper(reorder=True)
def dot_rows(first: int, height: int, centre: Floats, coef: Any, out: Any) -> None:
    """It takes one row from each quarter at a time. Four neighbours would defeat the prefetcher."""
    width, gap, last = len(centre), (height + 3) // 4, height - 1
    for i0 in range(gap):
        i1, i2, i3 = min(i0 + gap, last), min(i0 + 2 * gap, last), min(i0 + 3 * gap, last)
        x0, x1 = floats_at(first + 8 * width * i0), floats_at(first + 8 * width * i1)
        x2, x3 = floats_at(first + 8 * width * i2), floats_at(first + 8 * width * i3)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(width):
            c, b = centre[j], coef[j + 1]
            s0 += less(x0[j], c) * b
            s1 += less(x1[j], c) * b
            s2 += less(x2[j], c) * b
            s3 += less(x3[j], c) * b
        out[i3], out[i2], out[i1], out[i0] = s3 + coef[0], s2 + coef[0], s1 + coef[0], s0 + coef[0]


@helper(reorder=True)
def tdot_rows(first: int, height: int, centre: Floats, values: Any, out: Any) -> None:
    """It adds to `out`, and leaves out the column of ones."""
    width, gap = len(centre), height // 4
    for i0 in range(gap):
        i1, i2, i3 = i0 + gap, i0 + 2 * gap, i0 + 3 * gap
        x0, x1 = floats_at(first + 8 * width * i0), floats_at(first + 8 * width * i1)
        x2, x3 = floats_at(first + 8 * width * i2), floats_at(first + 8 * width * i3)
        v0, v1, v2, v3 = values[i0], values[i1], values[i2], values[i3]
        for offset in range(0, 8 * width, 64):  # these rows are in cache, so memory is idle
            prefetch(first + 8 * width * (height + i0) + offset)
        for j in range(width):
            c = centre[j]
            upper = less(x0[j], c) * v0 + less(x1[j], c) * v1
            out[j] += upper + less(x2[j], c) * v2 + less(x3[j], c) * v3
    for i in range(4 * gap, height):
        for j in range(width):
            out[j] += less(floats_at(first)[i * width + j], centre[j]) * values[i]


@helper(reorder=True)
def dot_columns(
    addresses: Integers, start: int, height: int, centre: Floats, coef: Any, out: Any
) -> None:
    width = len(centre)
    for i in range(height):
        out[i] = coef[0]
    for j in range(0, width - 3, 4):
        x0, x1 = floats_at(addresses[j] + 8 * start), floats_at(addresses[j + 1] + 8 * start)
        x2, x3 = floats_at(addresses[j + 2] + 8 * start), floats_at(addresses[j + 3] + 8 * start)
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        b0, b1, b2, b3 = coef[j + 1], coef[j + 2], coef[j + 3], coef[j + 4]
        for i in range(height):
            left = less(x0[i], c0) * b0 + less(x1[i], c1) * b1
            out[i] += left + less(x2[i], c2) * b2 + less(x3[i], c3) * b3
    for j in range(width - width % 4, width):
        x0, c0, b0 = floats_at(addresses[j] + 8 * start), centre[j], coef[j + 1]
        for i in range(height):
            out[i] += less(x0[i], c0) * b0


@helper(reorder=True)
def tdot_columns(
    addresses: Integers, start: int, height: int, centre: Floats, values: Any, out: Any
) -> None:
    """It adds to `out`, and leaves out the column of ones."""
    for j in range(0, len(centre), 2):
        k = min(j + 1, len(centre) - 1)
        x0, x1 = floats_at(addresses[j] + 8 * start), floats_at(addresses[k] + 8 * start)
        c0, c1, s0, s1 = centre[j], centre[k], 0.0, 0.0
        for i in range(height):
            s0 += less(x0[i], c0) * values[i]
            s1 += less(x1[i], c1) * values[i]
        out[j] += s0
        if k > j:
            out[k] += s1


@helper(reorder=True)
def total(values: Any, height: int) -> float:
    result = 0.0
    for i in range(height):
        result += values[i]
    return result
