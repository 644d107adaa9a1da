"""One kernel that runs any traced formula, a few hundred rows at a time, without the GIL.

Its operations include the three products with a dense design. A whole pass over a block is then one
call, in which the later products find the rows still in cache.
"""

import math
from typing import Any

import numpy as np
from numba import types

from surefit.linalg.kernels import gram, products
from surefit.linalg.kernels.compiler import (
    INDEX,
    VECTOR,
    WHOLE,
    Floats,
    Integers,
    floats_at,
    helper,
    kernel,
)
from surefit.linalg.kernels.elementary import exp, expm1, log, log1p

ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, ABS, SQRT, POWER, MINIMUM, MAXIMUM = range(10)
LESS, LESS_EQUAL, EQUAL, WHERE, EXP, EXPM1, LOG, LOG1P, POSITIVE = range(10, 19)
DOT, TDOT, GRAM, SUM, MAX = range(19, 24)


@helper(reorder=False)
def _elementwise(op: int, n: int, a: Any, b: Any, c: Any, out: Any) -> None:
    if op == ADD:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif op == SUBTRACT:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif op == MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif op == DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif op == NEGATIVE:
        for i in range(n):
            out[i] = -a[i]
    elif op == ABS:
        for i in range(n):
            out[i] = abs(a[i])
    elif op == SQRT:
        for i in range(n):
            out[i] = math.sqrt(a[i])
    elif op == POWER:
        for i in range(n):
            out[i] = math.pow(a[i], b[i])
    elif op == MINIMUM:
        for i in range(n):
            out[i] = a[i] if (a[i] < b[i]) | (a[i] != a[i]) else b[i]
    elif op == MAXIMUM:
        for i in range(n):
            out[i] = a[i] if (a[i] > b[i]) | (a[i] != a[i]) else b[i]
    elif op == LESS:
        for i in range(n):
            out[i] = 1.0 if a[i] < b[i] else 0.0
    elif op == LESS_EQUAL:
        for i in range(n):
            out[i] = 1.0 if a[i] <= b[i] else 0.0
    elif op == EQUAL:
        for i in range(n):
            out[i] = 1.0 if a[i] == b[i] else 0.0
    elif op == WHERE:
        for i in range(n):
            yes, no = b[i], c[i]
            out[i] = yes if a[i] != 0 else no
    elif op == EXP:
        for i in range(n):
            out[i] = exp(a[i])
    elif op == EXPM1:
        for i in range(n):
            out[i] = expm1(a[i])
    elif op == LOG:
        for i in range(n):
            out[i] = log(a[i], 0.0)
    elif op == LOG1P:
        for i in range(n):
            out[i] = log1p(a[i])
    elif op == POSITIVE:
        for i in range(n):
            out[i] = a[i]


@helper(reorder=False)
def _highest(peak: float, values: Any, n: int) -> float:
    """NaN wins."""
    others = 0
    for i in range(n):
        others += not values[i] <= peak
    for i in range(n if others else 0):  # seldom, after the first rows
        peak = values[i] if values[i] > peak or values[i] != values[i] else peak
    return peak


@kernel(
    INDEX, WHOLE, VECTOR, *[types.int64] * 3, WHOLE, types.boolean, VECTOR, VECTOR, reorder=False
)
def run(
    code: Integers,
    arrays: Integers,
    constants: Floats,
    scratch: int,
    results: int,
    height: int,
    design: Integers,
    by_rows: bool,
    centre: Floats,
    coefs: Floats,
) -> Floats:
    """Run rows of `code`, each an operation, its target and three operands.

    Those number the `arrays` (by address), then the `constants`, then `scratch` registers. The
    target of SUM or MAX numbers the `results`, which are returned with that of each TDOT after
    them, and then the sums of any GRAM, whose operand is the roots of the weights. The operand of
    DOT numbers the vectors that stand end to end in `coefs`.
    """
    width, registers = len(centre), len(constants) + scratch
    # Separate columns must be read in longer runs than a row-major block, to stream from memory.
    chunk = 256 if not width else max(32768 // width if by_rows else 1024, 16)
    chunk, size, spare = min(chunk, 1024), results + width + 1, 0
    for step in range(len(code)):
        if code[step, 0] == TDOT and code[step, 1] > 0:
            size += width + 1
        if code[step, 0] == GRAM:  # while it multiplies a tile of rows, it fetches the next
            chunk, spare = gram.TILE * (1 if by_rows else 4), gram.buffer_size(width)
            size += gram.sums_size(width)
    memory = np.zeros(size + registers * chunk + spare)
    places = np.empty(len(arrays) + registers, np.int64)
    base = np.int64(memory.ctypes.data)
    for k in range(registers):
        places[len(arrays) + k] = base + 8 * (size + k * chunk)
    for k in range(len(constants)):
        for i in range(chunk):
            memory[size + k * chunk + i] = constants[k]
    for step in range(len(code)):
        if code[step, 0] == MAX:
            memory[code[step, 1]] = -math.inf
    for start in range(0, height, chunk):
        n, row = min(chunk, height - start), design[0] + 8 * width * start if by_rows else 0
        for k in range(len(arrays)):
            places[k] = arrays[k] + 8 * start
        for step in range(len(code)):
            op, target = code[step, 0], code[step, 1]
            if op == DOT:
                coef = floats_at(np.int64(coefs.ctypes.data) + 8 * (width + 1) * code[step, 2])
                if by_rows:
                    products.dot_rows(row, n, centre, coef, floats_at(places[target]))
                else:
                    products.dot_columns(design, start, n, centre, coef, floats_at(places[target]))
                continue
            a = floats_at(places[code[step, 2]])
            if op == TDOT:
                first = results + target * (width + 1)
                memory[first] += products.total(a, n)
                out = floats_at(base + 8 * (first + 1))
                if by_rows:
                    products.tdot_rows(row, n, centre, a, out)
                else:
                    products.tdot_columns(design, start, n, centre, a, out)
            elif op == GRAM:
                buffer, sums = base + 8 * (len(memory) - spare), base + 8 * (results + width + 1)
                gram.add_rows(
                    design, by_rows, centre, start, n, places[code[step, 2]], buffer, sums
                )
            elif op == SUM:
                memory[target] += products.total(a, n)
            elif op == MAX:
                memory[target] = _highest(memory[target], a, n)
            else:
                b, c = floats_at(places[code[step, 3]]), floats_at(places[code[step, 4]])
                _elementwise(op, n, a, b, c, floats_at(places[target]))
    return memory[:size]
