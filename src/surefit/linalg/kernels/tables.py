"""Products with tables that rows interpolate in. `places` has a row for each table's `Place`."""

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
    helper,
    kernel,
)

CHUNK = 1024
"""The rows that are taken together, so that their bands stay in the cache."""
_ONE = np.uint64(1)


@helper(reorder=True)
def _bands(positions: Floats, places: Integers, start: int) -> Any:
    """Write a chunk's entries as bands of two neighbours: one for a curve, and two for a pair."""
    size, count = min(CHUNK, positions.shape[1] - start), len(places) + (places[:, 3] >= 0).sum()
    firsts, lower, upper = (
        np.empty((count, size), np.uint32),
        np.empty((count, size)),
        np.empty((count, size)),
    )
    band = 0
    for table in range(len(places)):
        begin, stride = places[table, 0], places[table, 2]
        along = positions[places[table, 1], start : start + size]
        for i in range(size):
            cell = min(np.int32(along[i]), stride - 2)
            firsts[band, i], upper[band, i] = begin + cell, along[i] - cell
            lower[band, i] = 1 - upper[band, i]
        band += 1
        if places[table, 3] >= 0:
            across, last = positions[places[table, 3], start : start + size], places[table, 4] - 2
            for i in range(size):
                cell = min(np.int32(across[i]), last)
                share = across[i] - cell
                firsts[band - 1, i] += cell * stride
                firsts[band, i] = firsts[band - 1, i] + stride
                lower[band, i], upper[band, i] = (
                    lower[band - 1, i] * share,
                    upper[band - 1, i] * share,
                )
                lower[band - 1, i] -= lower[band, i]
                upper[band - 1, i] -= upper[band, i]
            band += 1
    return firsts, lower, upper


@kernel(MATRIX, WHOLE, WHOLE, VECTOR, reorder=False)
def moved(positions: Floats, sources: Integers, starts: Integers, maps: Floats) -> Floats:
    """Interpolate in each of the `maps`, which lie end to end, at the positions of its source."""
    out = np.empty((len(sources), positions.shape[1]))
    for axis in range(len(sources)):
        own, along, line = (
            maps[starts[axis] : starts[axis + 1]],
            positions[sources[axis]],
            out[axis],
        )
        for i in range(len(along)):
            cell = np.uint64(min(int(along[i]), len(own) - 2))
            line[i] = own[cell] + (along[i] - np.int64(cell)) * (own[cell + _ONE] - own[cell])
    return out


@kernel(types.Array(types.float64, 1, "C"), MATRIX, INDEX, VECTOR, reorder=False)
def add_dot(out: Floats, positions: Floats, places: Integers, coef: Floats) -> None:
    """Add the tables times `coef`."""
    for start in range(0, len(out), CHUNK):
        (firsts, lower, upper), own = _bands(positions, places, start), out[start : start + CHUNK]
        for band in range(len(firsts)):
            for i in range(len(own)):
                j = firsts[band, i]
                own[i] += lower[band, i] * coef[j] + upper[band, i] * coef[j + _ONE]


@kernel(MATRIX, INDEX, VECTOR, types.int64, reorder=False)
def tdot(positions: Floats, places: Integers, values: Floats, width: int) -> Floats:
    """Return the tables' transpose times `values`."""
    out = np.zeros(width)
    for start in range(0, len(values), CHUNK):
        (firsts, lower, upper), own = (
            _bands(positions, places, start),
            values[start : start + CHUNK],
        )
        for band in range(len(firsts)):
            for i in range(len(own)):
                j = firsts[band, i]
                out[j] += lower[band, i] * own[i]
                out[j + _ONE] += upper[band, i] * own[i]
    return out


@kernel(MATRIX, INDEX, VECTOR, types.int64, reorder=False)
def half_gram(positions: Floats, places: Integers, weights: Floats, width: int) -> Floats:
    """Return what gives the tables' Gram matrix when it is added to its transpose."""
    out = np.zeros((width, width))
    for start in range(0, len(weights), CHUNK):
        firsts, lower, upper = _bands(positions, places, start)
        own = weights[start : start + CHUNK]
        for band in range(len(firsts)):
            rows, low, high = firsts[band], lower[band] * own, upper[band] * own
            for other in range(band + 1):
                if other == band:
                    low, high = low / 2, high / 2
                for i in range(len(own)):
                    j, k, a, b = rows[i], firsts[other, i], lower[other, i], upper[other, i]
                    out[j, k] += low[i] * a
                    out[j, k + _ONE] += low[i] * b
                    out[j + _ONE, k] += high[i] * a
                    out[j + _ONE, k + _ONE] += high[i] * b
    return out
