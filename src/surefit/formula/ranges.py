"""Each number's range in training, by which new rows that lie far outside it are known."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from surefit.arrays import Flags, Floats
from surefit.engine.merge import Peak
from surefit.formula.syntax import Expression, roles
from surefit.io import Column, Numbers, Role

Range: TypeAlias = tuple[float, float]

Extremes: TypeAlias = tuple[Peak, Peak]
"""Minus the least value, and the greatest. They merge by `+`."""

_NO_EXTREMES = Peak(-math.inf), Peak(-math.inf)


def numbers_in(expressions: Iterable[Expression]) -> list[str]:
    """Name the columns that may be read as amounts, and not just as levels."""
    uses = (use for each in expressions for use in roles(each.node))
    return list(dict.fromkeys(name for name, role in uses if role is not Role.LEVELS))


def extremes_of(column: Column, counted: Flags | None) -> Extremes:
    """Large data is not read again: its digest has those of all its rows, counted or not."""
    if not isinstance(column, Numbers):
        return _NO_EXTREMES
    if column.digest:
        return column.digest.below, column.digest.above
    values = np.asarray(column.values if counted is None else column.values[counted])
    if not len(values):
        return _NO_EXTREMES
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    return _NO_EXTREMES if math.isnan(low) else (Peak(-low), Peak(high))


def ranges_of(extremes: Mapping[str, Extremes]) -> dict[str, Range]:
    """Round outwards, since an extreme is one row's own value. A constant has no range."""
    ranges = {}
    for name, (below, above) in extremes.items():
        low, high = -float(below), float(above)
        if 1e-300 < high - low < 1e300:
            digits = -math.floor(math.log10((high - low) / 4))
            step = 10.0**-digits
            ends = math.floor(low / step) * step, math.ceil(high / step) * step
            ranges[name] = min(round(ends[0], digits), low), max(round(ends[1], digits), high)
    return ranges


def is_far_outside(values: Floats, low: float, high: float) -> Flags:
    """Flag the values that are further from a range than it is wide."""
    return (values < low - (high - low)) | (values > high + (high - low))
