"""The weighted Gram matrix of dense columns, which is most of the arithmetic in a fit.

A tile of rows is centred, scaled and packed into panels of four columns, which stay in cache. Then
4 by 12 entries at a time are summed over the tile in twelve vector registers. BLAS does much the
same, but would need the scaled rows written out first, and is slow on narrow matrices.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from surefit.linalg.kernels.compiler import (
    FOUR,
    VECTOR,
    Floats,
    Integers,
    fetch,
    floats_at,
    helper,
    instruction,
    kernel,
    less,
)

_DOUBLE, _SMALL = ir.DoubleType(), ir.IntType(32)


def _at(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.inttoptr(builder.add(address, address.type(offset)), kind.as_pointer())


def _four_times(builder: Any, value: Any) -> Any:
    first = builder.insert_element(FOUR(ir.Undefined), value, _SMALL(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_SMALL, 4)([0] * 4))


@instruction(types.void(types.int64, types.int64, types.float64, types.int64))
def _pack(builder: Any, source: Any, centre: Any, scale: Any, target: Any) -> None:
    """Store (source - centre) * scale, for four neighbours."""
    values, centres = (builder.load(_at(builder, x, 0, FOUR), align=8) for x in (source, centre))
    gaps = builder.fsub(values, centres, flags=["contract"])
    scaled = builder.fmul(gaps, _four_times(builder, scale), flags=["contract"])
    builder.store(scaled, _at(builder, target, 0, FOUR), align=8)


@instruction(types.void(*[types.int64] * 5))
def _turn(builder: Any, columns: Any, offset: Any, centres: Any, scales: Any, target: Any) -> None:
    """Store four rows of four columns, centred and scaled, row by row."""

    def mix(pair: list[Any], order: list[int]) -> Any:
        return builder.shuffle_vector(*pair, ir.VectorType(_SMALL, 4)(order))

    scale, lines = builder.load(_at(builder, scales, 0, FOUR), align=8), []
    for j in range(4):
        start = builder.add(builder.load(_at(builder, columns, 8 * j, offset.type)), offset)
        centre = _four_times(builder, builder.load(_at(builder, centres, 8 * j, _DOUBLE)))
        values = builder.load(_at(builder, start, 0, FOUR), align=8)
        gaps = builder.fsub(values, centre, flags=["contract"])
        lines.append(builder.fmul(gaps, scale, flags=["contract"]))
    for i in range(4):
        pairs = [mix(lines[j : j + 2], [i % 2, i % 2 + 4, i % 2 + 2, i % 2 + 6]) for j in (0, 2)]
        row = mix(pairs, [2, 3, 6, 7] if i > 1 else [0, 1, 4, 5])
        builder.store(row, _at(builder, target, 32 * i, FOUR), align=8)


def _multiplier(panels: int) -> Any:
    """Return the instruction that adds left.T @ right to `out`, for that many panels on the right.

    It also asks for the memory from `ahead` on, `pace` bytes for each row, so that the next tile
    arrives while this one is multiplied.
    """

    @instruction(types.void(*[types.int64] * 7))
    def multiply(builder: Any, *arguments: Any) -> None:
        left, right, rows, out, stride, ahead, pace = arguments
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(FOUR, [FOUR] * 3), "llvm.fmuladd.v4f64"
        )
        cells = [(j, k) for j in range(4) for k in range(panels)]
        sums = {cell: cgutils.alloca_once(builder, FOUR) for cell in cells}
        for total in sums.values():
            builder.store(FOUR([0.0] * 4), total)
        with cgutils.for_range(builder, rows) as loop:
            offset = builder.mul(loop.index, rows.type(32))
            fetch(builder, builder.add(ahead, builder.mul(loop.index, pace)))
            across = [
                builder.load(_at(builder, builder.add(right, offset), k * PANEL, FOUR), align=8)
                for k in range(panels)
            ]
            for j in range(4):
                entry = builder.load(_at(builder, builder.add(left, offset), 8 * j, _DOUBLE))
                down = _four_times(builder, entry)
                for k in range(panels):
                    total = builder.call(fused, [down, across[k], builder.load(sums[j, k])])
                    builder.store(total, sums[j, k])
        for (j, k), total in sums.items():
            line = builder.add(out, builder.mul(stride, stride.type(j)))
            place = _at(builder, line, 32 * k, FOUR)
            builder.store(builder.fadd(builder.load(place, align=8), builder.load(total)), place, 8)

    return multiply


TILE = 192
"""Rows that are packed at once."""
PANEL = 32 * (TILE + 2)
"""Bytes from one panel to the next. The spare ones keep them in different cache sets."""

_one, _two, _three = map(_multiplier, (1, 2, 3))


@helper(reorder=False)
def sums_size(width: int) -> int:
    """Return how many numbers hold the sums for this many columns."""
    panels = width // 4 + 1
    return 16 * panels * (panels + 1)


@helper(reorder=False)
def buffer_size(width: int) -> int:
    """Return how many numbers hold a packed tile, wherever they start."""
    return (width // 4 + 1) * PANEL // 8 + 8


@helper(reorder=True)
def add_rows(
    addresses: Integers,
    by_rows: bool,
    centre: Floats,
    first: int,
    height: int,
    roots: Any,
    buffer: Any,
    sums: Any,
) -> None:
    """Add A.T @ A to the sums, for A = roots * [1, X - centre] in `height` rows from `first` on.

    `addresses` are those of X's columns, or `by_rows`, the one at which all its rows lie. The last
    three arguments are addresses too.
    """
    width, centres, packed = len(centre), np.int64(centre.ctypes.data), (buffer + 63) // 64 * 64
    panels, full = width // 4 + 1, width // 4
    stride = 32 * (panels + 1)
    pace = 48 * width // (panels * (panels + 3)) + 1 if by_rows else 0
    for start in range(first, first + height, TILE):
        rows, scales = min(TILE, first + height - start), roots + 8 * (start - first)
        scale = floats_at(scales)
        last = floats_at(packed + full * PANEL)  # the odd columns, and after them the ones
        if by_rows:
            for i in range(rows):
                row = addresses[0] + 8 * width * (start + i)
                for q in range(full):
                    _pack(row + 32 * q, centres + 32 * q, scale[i], packed + q * PANEL + 32 * i)
        else:
            for q in range(full):
                columns, panel = np.int64(addresses.ctypes.data) + 32 * q, packed + q * PANEL
                for i in range(0, rows - 3, 4):
                    _turn(
                        columns, 8 * (start + i), centres + 32 * q, scales + 8 * i, panel + 32 * i
                    )
                for i in range(rows - rows % 4, rows):
                    for j in range(4 * q, 4 * q + 4):
                        value = less(floats_at(addresses[j])[start + i], centre[j]) * scale[i]
                        floats_at(panel)[4 * i + j % 4] = value
        for j in range(4 * full, width):
            step = width if by_rows else 1
            column = floats_at(
                (addresses[0] + 8 * j if by_rows else addresses[j]) + 8 * step * start
            )
            for i in range(rows):
                last[4 * i + j % 4] = less(column[step * i], centre[j]) * scale[i]
        for i in range(rows):
            last[4 * i + width % 4] = scale[i]
        ahead = addresses[0] + 8 * width * (start + rows) if by_rows else packed
        for k in range(0, panels, 3):
            for q in range(k, panels):
                left, right, out = (
                    packed + q * PANEL,
                    packed + k * PANEL,
                    sums + 4 * q * stride + 32 * k,
                )
                if q == k:
                    _one(left, right, rows, out, stride, ahead, pace)
                elif q == k + 1:
                    _two(left, right, rows, out, stride, ahead, pace)
                else:
                    _three(left, right, rows, out, stride, ahead, pace)
                ahead += pace * rows


@kernel(VECTOR, types.int64)
def unfolded(sums: Floats, width: int) -> Floats:
    """Turn the sums into the symmetric matrix, with the column of ones first."""
    result, stride = np.empty((width + 1, width + 1)), 4 * (width // 4 + 2)
    for low in range(0, width + 1, 8):
        for j in range(low, width + 1):
            a = (j + 1) * (j < width)
            for k in range(low, min(low + 8, j + 1)):
                b = (k + 1) * (k < width)
                result[a, b] = result[b, a] = sums[j * stride + k]
    return result
