"""Moving values between the rows and the levels of absorbed factors."""

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import INDEX, MATRIX, VECTOR, Floats, Integers, kernel

_OUT = types.Array(types.float64, 2, "C")


@kernel(_OUT, VECTOR, INDEX, MATRIX, reorder=False)
def subtract(columns: Floats, centre: Floats, levels: Integers, by_level: Floats) -> None:
    """Take from each column its centre, and then its value at each of a row's levels."""
    height, factors = levels.shape
    for j in range(len(columns)):
        column, middle = columns[j], centre[j]
        for i in range(height):
            column[i] -= middle
        for factor in range(factors):
            for i in range(height):
                column[i] -= by_level[np.uint32(levels[i, factor]), j]


@kernel(_OUT, INDEX, MATRIX, reorder=False)
def add_up(sums: Floats, levels: Integers, columns: Floats) -> None:
    """Add each row's values to the sums of each of its levels."""
    height, factors = levels.shape
    for i in range(height):
        for factor in range(factors):
            level = np.uint32(levels[i, factor])
            for j in range(len(columns)):
                sums[level, j] += columns[j, i]
