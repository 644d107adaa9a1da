"""Products with the bands of smooths. `firsts` and `bands` hold an address for each smooth."""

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
    floats_at,
    integers_at,
    kernel,
)
from surefit.linalg.kernels.fours import add_at, four, load, plus, product, store, times, total

_OUT = types.Array(types.float64, 1, "C")
_PIECES = types.Array(types.float64, 3, "C", readonly=True)

CHUNK = 512
"""The rows that are taken together, so that they stay in the nearest cache."""


@kernel(VECTOR, VECTOR, _PIECES, reorder=False)
def cubics(x: Floats, starts: Floats, pieces: Floats) -> Any:
    """Evaluate four piecewise cubics. Also return each row's piece among the inner ones."""
    firsts, out = np.empty(len(x), np.int32), np.empty((len(x), 4))
    source, target = np.int64(pieces.ctypes.data), np.int64(out.ctypes.data)
    for start in range(0, len(x), CHUNK):
        some, own = x[start : start + CHUNK], firsts[start : start + CHUNK]
        own[:] = 0
        for knot in starts[1:]:  # counting has no branch to mispredict, unlike a search
            for i in range(len(some)):
                own[i] += some[i] >= knot
        for i in range(len(some)):
            piece = int(own[i])
            step, place = some[i] - starts[np.uint64(piece)], source + 128 * piece
            value = plus(times(step, load(place)), load(place + 32))
            value = plus(times(step, value), load(place + 64))
            store(target + 32 * (start + i), plus(times(step, value), load(place + 96)))
            own[i] = min(max(piece - 1, 0), len(starts) - 3)
    return firsts, out


@kernel(_OUT, WHOLE, WHOLE, VECTOR)
def add_dot(out: Floats, firsts: Integers, bands: Integers, coef: Floats) -> None:
    """Add the bands times `coef`."""
    source = np.int64(coef.ctypes.data)
    for smooth in range(len(firsts)):
        first, band = integers_at(firsts[smooth]), bands[smooth]
        for i in range(len(out)):
            out[i] += total(product(load(band + 32 * i), load(source + 8 * first[i])))


@kernel(WHOLE, WHOLE, VECTOR, types.int64)
def tdot(firsts: Integers, bands: Integers, values: Floats, width: int) -> Floats:
    """Return the bands' transpose times `values`."""
    # Each first column has four sums of its own, since overlapping stores are slow to read back.
    sums, out = np.zeros((width, 4)), np.zeros(width)
    target = np.int64(sums.ctypes.data)
    for smooth in range(len(firsts)):
        first, band = integers_at(firsts[smooth]), bands[smooth]
        for i in range(len(values)):
            add_at(target + 32 * first[i], times(values[i], load(band + 32 * i)))
    for j in range(width - 3):
        for k in range(4):
            out[j + k] += sums[j, k]
    return out


@kernel(INDEX, MATRIX, WHOLE, WHOLE, VECTOR, types.int64)
def gram(
    index: Integers, values: Floats, firsts: Integers, bands: Integers, weights: Floats, width: int
) -> Floats:
    """Return the upper triangle of the Gram matrix, but for the block of the coded columns."""
    out, line = np.zeros((width, width)), 8 * width
    target = np.int64(out.ctypes.data)
    for start in range(0, len(weights), CHUNK):
        rows = range(np.uint64(start), np.uint64(min(start + CHUNK, len(weights))))
        for smooth in range(len(firsts)):
            first, band = integers_at(firsts[smooth]), bands[smooth]
            for i in rows:
                weighted = times(weights[i], load(band + 32 * np.int64(i)))
                place = target + 8 * first[i]
                for slot in range(len(index)):
                    add_at(place + line * index[slot, i], times(values[slot, i], weighted))
                for other in range(smooth + 1):
                    row = place + line * integers_at(firsts[other])[i]
                    own = floats_at(bands[other] + 32 * np.int64(i))
                    for k in range(4):
                        add_at(row + line * k, times(own[k], weighted))
    return out


@kernel(INDEX, MATRIX, WHOLE, WHOLE, MATRIX, reorder=False)
def quadratic_forms(
    index: Integers, values: Floats, firsts: Integers, bands: Integers, square: Floats
) -> Floats:
    """Return x @ square @ x for each row x, which has coded entries and bands."""
    out, line = np.zeros(index.shape[1]), 8 * len(square)
    source = np.int64(square.ctypes.data)
    for i in range(len(out)):
        half = 0.0
        for slot in range(len(index)):
            row = floats_at(source + line * index[slot, i])
            inner = row[index[slot, i]] * values[slot, i] / 2
            for other in range(slot):
                inner += row[index[other, i]] * values[other, i]
            half += inner * values[slot, i]
        halves = four(0.0, 0.0, 0.0, 0.0)
        for smooth in range(len(firsts)):
            place = source + 8 * integers_at(firsts[smooth])[i]
            sums = four(0.0, 0.0, 0.0, 0.0)
            for slot in range(len(index)):
                sums = plus(sums, times(values[slot, i], load(place + line * index[slot, i])))
            for other in range(smooth + 1):
                at = place + line * integers_at(firsts[other])[i]
                own, share = floats_at(bands[other] + 32 * i), 0.5 if other == smooth else 1.0
                near = plus(times(own[0], load(at)), times(own[1], load(at + line)))
                far = plus(times(own[2], load(at + 2 * line)), times(own[3], load(at + 3 * line)))
                sums = plus(sums, times(share, plus(near, far)))
            halves = plus(halves, product(sums, load(bands[smooth] + 32 * i)))
        out[i] = 2 * (half + total(halves))
    return out
