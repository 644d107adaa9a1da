"""exp, expm1, log and log1p without branches, so that a loop over them becomes vector code.

NumPy calls the C library for each value on most processors, which takes several times as long.
These are within two units in the last place, and treat zero, infinity and NaN as it does.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from surefit.linalg.kernels.compiler import bits_of, helper, instruction

LN2_HIGH = 0.693147180369123816490
"""log(2) to 32 bits, so that its whole multiples are exact."""
LN2_LOW = 1.90821492927058770002e-10
ROUNDER = 1.5 * 2.0**52
"""Adding this leaves a number's nearest integer in the low bits."""
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(1, 13))


@instruction(types.float64(types.int64))
def _float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.DoubleType())


@helper(reorder=False)
def _power_of_two(k: float) -> Any:
    return _float((bits_of(k + ROUNDER) + 1023) << 52)


@helper(reorder=False)
def _polynomial(x: float, c: tuple[float, ...]) -> float:
    """Evaluate twelve terms by Estrin's scheme, whose steps need not wait for each other."""
    square = x * x
    low = (c[0] + c[1] * x) + square * (c[2] + c[3] * x)
    middle = (c[4] + c[5] * x) + square * (c[6] + c[7] * x)
    high = (c[8] + c[9] * x) + square * (c[10] + c[11] * x)
    return low + (square * square) * (middle + (square * square) * high)


@helper(reorder=False)
def _reduced(x: float, lowest: float) -> tuple[float, float]:
    """Return k and p, where exp(x) = 2**k * (1 + p)."""
    x = lowest if x < lowest else 710.0 if x > 710.0 else x
    k = (x * (1 / math.log(2)) + ROUNDER) - ROUNDER
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    return k, r + r * r * _polynomial(r, EXP_SERIES)


@helper(reorder=False)
def log(x: float, correction: float) -> float:
    """Return log(x) + correction, through x = 2**k * (1 + f) and 2 atanh(f / (2 + f))."""
    tiny = x < 1e-300
    bits = bits_of(x * (2.0**100 if tiny else 1.0))
    exponent = (bits - ROOT_HALF_BITS) >> 52
    k = _float(exponent + ROUNDER_BITS) - (ROUNDER + 100 if tiny else ROUNDER)
    f = _float(bits - (exponent << 52)) - 1
    s = f / (2 + f)
    series = s * s * _polynomial(s * s, ATANH_SERIES)
    value = k * LN2_HIGH + (f - (s * (f - series) - (k * LN2_LOW + correction)))
    special = -math.inf if x == 0 else math.nan if x < 0 else x
    return value if (x > 0) & (x < math.inf) else special


@helper(reorder=False)
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded, (x - (rounded - 1)) / rounded)


@helper(reorder=False)
def exp(x: float) -> float:
    k, p = _reduced(x, -746.0)
    half = (k / 2 + ROUNDER) - ROUNDER  # 2**k alone could overflow or underflow
    return (1 + p) * _power_of_two(half) * _power_of_two(k - half)


@helper(reorder=False)
def expm1(x: float) -> float:
    k, p = _reduced(x, -50.0)
    half = _power_of_two(k - 1)
    return p if k == 0 else 2 * (half * p + (half - 0.5))
