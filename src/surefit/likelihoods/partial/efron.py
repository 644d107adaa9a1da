"""Efron's method for ties.

At a time with d events, he takes d risk sets in turn. From the jth, a share f = j / d of each of
the tied events has gone. If they hold a `ratio` of the whole set's risk, the jth set has
1 - f * ratio of it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import comb, gammaln, xlogy, zeta

from surefit.arrays import Floats, Integers
from surefit.engine.threads import map_in_order

AT_ONCE = 2**15
POWERS, SMALL_RATIO = 18, 0.1
"""Up to that ratio, a series of so many powers is exact to rounding."""

Terms = Callable[[Integers, Floats, Floats], Sequence[Floats]]
"""Takes, for some of those risk sets, the time, f, and 1 / (1 - f * ratio)."""


def sums_over_ties(counts: Integers, ratios: Floats, terms: Terms, size: int) -> Floats:
    """Return a line for each of `size` terms, with its sum over each time's risk sets."""
    ends, sums = np.cumsum(counts), np.zeros((size, len(counts)))

    def some(start: int) -> tuple[Integers, list[Floats]]:
        stop = min(start + AT_ONCE, ends[-1])
        own = np.arange(*np.searchsorted(ends, [start, stop - 1], "right") + np.arange(2))
        own = own[counts[own] > 0]
        firsts = (ends[own] - counts[own]).clip(start)
        sizes = ends[own].clip(max=stop) - firsts
        shares = 1 - (ends[own].repeat(sizes) - np.arange(start, stop)) / counts[own].repeat(sizes)
        found = terms(own.repeat(sizes), shares, 1 / (1 - shares * ratios[own].repeat(sizes)))
        return own, [np.add.reduceat(each, firsts - start) for each in found]

    for own, found in map_in_order(some, range(0, int(counts.sum()), AT_ONCE)):
        sums[:, own] += found
    return sums


class Ties(NamedTuple):
    """For each tied time, means over its risk sets, in which r is 1 / (1 - f * ratio)."""

    log_r: Floats
    r: Floats
    fr: Floats
    rr: Floats
    frr: Floats
    ffrr: Floats

    @classmethod
    def of(cls, counts: Integers, ratios: Floats) -> "Ties":
        def terms(_: Integers, f: Floats, r: Floats) -> Sequence[Floats]:
            fr = f * r
            return np.log(r), r, fr, r * r, fr * r, fr * fr

        is_series = (counts > POWERS) & (ratios <= SMALL_RATIO)
        means = sums_over_ties(counts * ~is_series, ratios, terms, 6) / counts.clip(1)
        if is_series.any():
            means[:, is_series] = _by_series(counts[is_series], ratios[is_series])
        return cls(*means)


@cache
def _faulhaber() -> Floats:
    """Row k holds the mean of f**k over the risk sets, as a polynomial in 1 / d."""
    k, i = np.indices((POWERS + 2, POWERS + 2))
    numbers = [1.0, -0.5, *(-n * zeta(1.0 - n) for n in range(2, POWERS + 2))]  # Bernoulli's
    return np.asarray(comb(k + 1, i) * numbers * (i <= k) / (k + 1))


def _by_series(counts: Integers, ratios: Floats) -> list[Floats]:
    """Return the `Ties` as power series in the ratio, whose cost does not grow with the counts."""
    moments = np.vander(1 / counts, POWERS + 2, True) @ _faulhaber().T
    powers, k = np.vander(ratios, POWERS, True), np.arange(POWERS)
    plain, f, ff = (powers * moments[:, j : j + POWERS] for j in range(3))
    log_r = plain[:, 1:] @ (1 / k[1:])
    return [log_r, plain.sum(axis=1), f.sum(axis=1), *(x @ (k + 1.0) for x in (plain, f, ff))]


def saturated_log_r(counts: Integers) -> Floats:
    """Return the mean of log r where the tied events hold all the risk."""
    return np.asarray((xlogy(counts, counts) - gammaln(counts + 1)) / counts.clip(1))
