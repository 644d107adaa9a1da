"""Matrix products in about twice the working precision, from ordinary products.

Each operand is cut into two slices of few bits on a common grid, and a remainder. Products of the
leading slices then involve no rounding at all, in whatever order they are summed, so the same code
is exact with BLAS, with the compiled kernels and on a GPU.
"""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Array, Floats, namespace, to_numpy
from surefit.linalg.matrix.base import Matrix

BITS = 19
"""Bits per slice: two of them and the carries of a sum of 2**14 columns fit in 53."""


@dataclass(frozen=True)
class Doubled:
    """The unevaluated sum `high + low`."""

    high: Array
    low: Array = 0.0

    def __add__(self, other: "Doubled") -> "Doubled":
        total = self.high + other.high
        kept = total - self.high
        lost = (self.high - (total - kept)) + (other.high - kept) + (self.low + other.low)
        high = total + lost
        return Doubled(high, lost - (high - total))

    def __neg__(self) -> "Doubled":
        return Doubled(-self.high, -self.low)


def _power_above(size: Floats) -> Floats:
    return np.ldexp(1.0, np.frexp(size)[1])


def _head(values: Array, bound: Array) -> Array:
    """Round to a multiple of bound / 2**BITS, where `bound` is a power of two."""
    shift = bound * (1.5 * 2.0 ** (52 - BITS))
    return (values + shift) - shift


def _tail(values: Array, bound: Array) -> Array:
    return values - _head(values, bound)


class Sliced:
    """A matrix prepared for accurate products."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        squares = matrix.map_entries(lambda x, _: x * x, np.zeros(matrix.width))
        self.norms = np.sqrt(column_sums(squares))
        self.bounds = _power_above(self.norms)
        rest = matrix.map_entries(_tail, self.bounds)
        self.first = matrix.map_entries(_head, self.bounds)
        self.second = rest.map_entries(_head, self.bounds / 2**BITS)
        self.third = rest.map_entries(_tail, self.bounds / 2**BITS)

    def dot(self, coef: Floats) -> Doubled:
        """Return X @ coef, for a vector or a matrix."""
        bounds = self.bounds if coef.ndim == 1 else self.bounds[:, None]
        reach = _power_above(2 * self.norms @ abs(coef))
        return self._product("dot", coef, reach / bounds)

    def tdot(self, values: Array) -> Doubled:
        """Return X.T @ values, for a vector."""
        norm = np.sqrt(to_numpy(values @ values))
        return self._product("tdot", values, float(_power_above(norm)))

    def _product(self, name: str, other: Array, bound: Array) -> Doubled:
        first, second, third = (getattr(x, name) for x in (self.first, self.second, self.third))
        head, rest = _head(other, bound), _tail(other, bound)
        middle = _head(rest, bound / 2**BITS)
        tail = _tail(rest, bound / 2**BITS)
        small = first(tail) + second(rest) + third(other)
        return Doubled(first(head)) + Doubled(first(middle)) + Doubled(second(head), small)


def magnitudes(matrix: Matrix) -> Matrix:
    """Return |X|, entry by entry."""
    return matrix.map_entries(lambda x, _: abs(x), np.zeros(matrix.width))


def column_sums(matrix: Matrix) -> Floats:
    """Return X.T @ ones."""
    zeros = matrix.dot(np.zeros(matrix.width))
    return matrix.tdot(namespace(zeros).ones_like(zeros))
