"""Exact statistics of numbers that may be spread over many parts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Floats, Integers, spread
from surefit.engine.merge import Peak
from surefit.engine.parts import Parts, Whole

BUCKETS = 8192
GATHERED = 2_000_000
"""How many values may be brought together at once."""


@dataclass(frozen=True)
class Tally:
    """Distinct values in rising order, with their counts. Tallies merge by `+`."""

    values: Floats
    counts: Integers

    @classmethod
    def of(cls, values: Floats, repeats: Any = None) -> "Tally":
        if repeats is None:
            return cls(*np.unique(values, return_counts=True))
        distinct, where = np.unique(values, return_inverse=True)
        return cls(distinct, np.rint(np.bincount(where, repeats, len(distinct))).astype(np.int64))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.of(np.append(self.values, other.values), np.append(self.counts, other.counts))


class Values:
    """Finite numbers, in no order that matters."""

    def __init__(self, parts: Parts[Floats]) -> None:
        self.parts = parts
        self.size, total, below, above = parts.run(
            lambda x: (
                len(x),
                float(x.sum()),
                Peak(-x.min(initial=np.inf)),
                Peak(x.max(initial=-np.inf)),
            )
        )
        self.mean = total / max(self.size, 1)
        self.low = -float(below)
        self.high = float(above)

    def total(self, function: Callable[[Floats], Any]) -> Any:
        """Add up what a function makes of each value: a number, or a row of them."""
        return self.parts.run(lambda x: function(x).sum(axis=0))

    def within(self, low: float, high: float) -> "Values":
        """Return those in a closed interval."""
        if low <= self.low and self.high <= high:
            return self
        return Values(self.parts.map(lambda x: x[(x >= low) & (x <= high)]))

    def few(self, most: int) -> Floats | None:
        """Return the distinct values, unless there are more than `most`."""
        found = np.unique(np.concatenate(self.parts.listed(lambda x: first_distinct(x, most + 1))))
        return found if len(found) <= most else None

    def neighbours(self, values: Floats) -> Floats:
        """Return the nearest numbers below and above each of some values, where there are any."""

        def nearest(x: Floats) -> list[float]:
            below = (-x.max(initial=-np.inf, where=x < value) for value in values)
            return [*below, *(x.min(initial=np.inf, where=x > value) for value in values)]

        found = np.min(self.parts.listed(nearest), axis=0) * np.repeat([-1, 1], len(values))
        return np.asarray(found[np.isfinite(found)])

    def count_distinct(self) -> int:
        """Count the different values."""
        return int(_Ranking(self.parts, distinct=True).sizes.sum())

    def quantiles(self, shares: Floats, distinct: bool = False) -> Floats:
        """Interpolate as R and NumPy do by default. With `distinct`, ties count once."""
        return _Ranking(self.parts, distinct).quantiles(shares)


class RepeatedValues(Values):
    """Numbers with frequency weights. They behave as if each were written out that often."""

    def __init__(self, tally: Tally) -> None:
        super().__init__(Whole(tally.values))
        self.tally, self.size = tally, int(tally.counts.sum())
        self.mean = float(self.total(lambda x: x)) / max(self.size, 1)

    def total(self, function: Callable[[Floats], Any]) -> Any:
        return self.tally.counts @ function(self.tally.values)

    def within(self, low: float, high: float) -> Values:
        values, counts = self.tally.values, self.tally.counts
        inside = (values >= low) & (values <= high)
        return RepeatedValues(Tally(values[inside], counts[inside]))

    def quantiles(self, shares: Floats, distinct: bool = False) -> Floats:
        if distinct:
            return super().quantiles(shares, distinct)
        ends = self.tally.counts.cumsum()
        # Each value holds from its first rank to its last, with straight lines in between.
        ranks = np.column_stack([ends - self.tally.counts, ends - 1]).ravel()
        return np.interp(shares * (self.size - 1), ranks, self.tally.values.repeat(2))


def first_distinct(values: Any, enough: int) -> Floats:
    """Return `enough` distinct values, or all that there are. The first rows usually have them."""
    found = np.unique(values[:1000])
    return (found if len(found) >= enough else np.unique(values))[:enough].astype(np.float64)


class _Ranking:
    """Finds order statistics by counting in buckets, and then fetching just the buckets needed."""

    def __init__(self, parts: Parts[Floats], distinct: bool) -> None:
        parts = parts.map(np.unique if distinct else np.sort)
        self.parts, self.distinct = parts, distinct
        step = max(parts.run(len) // BUCKETS, 1)
        drawn = parts.listed(
            lambda x, k: x[spread(len(x), -(-len(x) // step), k)], range(len(parts))
        )
        self.edges = edges = np.unique(np.concatenate([[-np.inf, np.inf], *drawn]))
        self.stored: Integers = parts.run(lambda x: np.diff(np.searchsorted(x, edges)))

    def _tally(self, buckets: Integers) -> Tally:
        ends = np.array([self.edges[buckets], self.edges[buckets + 1]]).T
        return self.parts.run(
            lambda x: Tally.of(np.concatenate([x[a:b] for a, b in np.searchsorted(x, ends)]))
        )

    @cached_property
    def sizes(self) -> Integers:
        """How many values each bucket has."""
        if not self.distinct or len(self.parts) == 1:
            return self.stored
        sizes = np.zeros_like(self.stored)
        rounds = self.stored.cumsum() // GATHERED
        for number in np.unique(rounds):  # the same value may be in several parts
            values = self._tally(np.flatnonzero(rounds == number)).values
            sizes += np.diff(np.searchsorted(values, self.edges))
        return sizes

    def quantiles(self, shares: Floats) -> Floats:
        ends = self.sizes.cumsum()
        exact = shares * (ends[-1] - 1)
        ranks = np.array([np.floor(exact), np.ceil(exact)], np.int64)
        buckets = np.searchsorted(ends, ranks, side="right")
        tally = self._tally(wanted := np.unique(buckets))
        # Each rank among the values that were fetched.
        ranks += self.sizes[wanted].cumsum()[np.searchsorted(wanted, buckets)] - ends[buckets]
        if not self.distinct:
            ranks = np.searchsorted(tally.counts.cumsum(), ranks, side="right")
        low, high = tally.values[ranks]
        quantiles: Floats = low + (high - low) * (exact - np.floor(exact))
        return quantiles
