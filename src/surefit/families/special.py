"""Differences of large, nearly equal numbers that several families need without cancellation."""

import math

from surefit.arrays import Array, namespace


def excess(t: Array) -> Array:
    """Return exp(t) - 1 - t."""
    return namespace(t).expm1(t) - t


def divergence(y: Array, log_mean: Array) -> Array:
    """Return y log(y / mean) - (y - mean), accurate when both are huge, and at y = 0."""
    xp = namespace(y)
    return xp.where(y == 0, xp.exp(log_mean), y * excess(log_mean - xp.log(y + (y == 0))))


def stirling_gap(x: Array) -> Array:
    """Return log(x!) - (x log x - x)."""
    xp = namespace(x)
    gap = xp.zeros_like(x)
    small, large = (x > 0) & (x < 30), x >= 30
    low, high = x[small], x[large]
    gap[small] = xp.special("gammaln", low + 1) - low * (xp.log(low) - 1)
    u = 1 / (high * high)
    series = (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / high
    gap[large] = xp.log(2 * math.pi * high) / 2 + series
    return gap


_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def digamma_gaps(x: Array) -> tuple[Array, Array]:
    """Return digamma(x) - log(x) and its derivative, by an asymptotic series ten steps up."""
    far = 1 / (x + 10)
    square = far * far
    first = second = 0.0
    for k in reversed(range(len(_BERNOULLI))):
        first = (first + _BERNOULLI[k] / (2 * k + 2)) * square
        second = (second + _BERNOULLI[k]) * square
    first = namespace(x).log1p(10 / x) - far / 2 - first
    second = square / 2 + second * far - 10 * far / x
    for step in range(10):
        term = 1 / (x + step)
        first, second = first - term, second + term * term
    return first, second
