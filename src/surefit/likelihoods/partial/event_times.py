"""The times at which events happen in each stratum, and where a row's follow-up lies among them.

Totals are kept in a table of cells. There is one for each event time, which takes the rows that are
last at risk then. The events at a tied time have a further cell, since Efron's method needs their
own total. The last cell takes the rows that are never at risk.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from surefit.arrays import Array, Flags, Floats, Integers
from surefit.engine.threads import map_in_order
from surefit.linalg.earlier import rough_order

SAME_TIME = 1e-10
"""Times that differ by this share of a typical one are tied. 0.1 + 0.2 is not quite 0.3."""


def is_between(times: Floats, first: Floats, last: Floats) -> Flags:
    return (times >= first * (1 - SAME_TIME)) & (times <= last * (1 + SAME_TIME))


def merge_repeats(values: Array) -> tuple[Integers, Array]:
    """Return codes and the values that they stand for. If few repeat, merging is not worth it."""
    sample = values[:: len(values) // 8192 + 1]
    if len(pd.unique(sample)) > 0.9 * len(sample):
        return np.arange(len(values)), values
    return pd.factorize(values, use_na_sentinel=False)


def count_up_to(rising: Array, values: Array) -> Integers:
    """Count, for each value, the entries of `rising` that are no greater."""

    def of_some(some: Array) -> Integers:
        codes, distinct = merge_repeats(some)
        order, counts = rough_order(distinct), np.empty(len(distinct), np.intp)
        counts[order] = np.searchsorted(rising, distinct[order], "right")  # in order, for the cache
        return counts[codes]

    return np.concatenate(map_in_order(of_some, np.array_split(values, len(values) // 2**17 + 1)))


@dataclass(frozen=True, eq=False)
class EventTimes:
    """Those of one stratum after another, each in rising order."""

    distinct: Floats
    """Those of all the strata together."""
    tolerance: float
    keys: Integers
    """For each, its stratum times one more than the number of `distinct`, and its rank in those."""
    tied: Integers
    """Which of them have several events."""

    @classmethod
    def of(cls, strata: Integers, times: Floats, are_several: Flags) -> "EventTimes":
        """Learn them from some events. An entry may stand for several at one time."""
        distinct = np.unique(times)
        tolerance = SAME_TIME * float(np.median(distinct)) if len(distinct) else 0.0
        distinct = distinct[np.diff(distinct, prepend=-np.inf) > tolerance]
        each = strata * np.int64(len(distinct) + 1) + count_up_to(distinct, times)
        keys, counts = np.unique(np.append(each, each[are_several]), return_counts=True)
        return cls(distinct, tolerance, keys, np.flatnonzero(counts > 1))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def strata(self) -> Integers:
        return self.keys // (len(self.distinct) + 1)

    @property
    def times(self) -> Floats:
        return self.distinct[self.keys % (len(self.distinct) + 1) - 1]

    @property
    def never(self) -> int:
        """The last cell."""
        return len(self) + len(self.tied)

    @cached_property
    def of_cells(self) -> Integers:
        """The event time that each cell belongs to, which for the last is -1."""
        return np.concatenate([np.arange(len(self)), self.tied, [-1]])

    @cached_property
    def firsts(self) -> Integers:
        """For each event time, the first of its stratum."""
        return np.searchsorted(self.strata, self.strata)

    def latest(self, strata: Integers | None, times: Floats) -> Integers:
        """Find the last event time of each row's stratum that is no later than its own, or -1."""
        ranks = count_up_to(self.distinct - self.tolerance, times)
        if strata is None:
            return ranks - 1
        found = count_up_to(self.keys, strata * np.int64(len(self.distinct) + 1) + ranks) - 1
        return np.where(np.append(self.strata, -1)[found] == strata, found, -1)

    def cells(
        self, strata: Integers | None, start: Floats | None, stop: Floats, events: Flags
    ) -> Integers:
        """Return each row's cell, and with a `start` also that of the last time that it misses."""
        last = self.latest(strata, stop)
        own = np.append(np.arange(len(self)), self.never).astype(np.int32)
        by_status = np.column_stack([own, own])
        by_status[self.tied, 1] = np.arange(len(self), self.never)
        exits = by_status.reshape(-1)[2 * last + events]
        if start is None:
            return exits[:, None]
        missed = self.latest(strata, start)
        both = np.column_stack([exits, own[missed]])
        both[missed >= last] = self.never
        return both

    def add_up(self, table: Floats, compiled: bool, backwards: bool = False) -> Floats:
        """Do as `running`, in place, which spares a large table its copies."""
        if compiled:
            from surefit.linalg.kernels.cells import add_up

            add_up(table, self.strata, -1 if backwards else 1)
        else:
            table[:] = self.running(table, backwards)
        return table

    def running(self, values: Floats, backwards: bool = False) -> Floats:
        """Add up within each stratum. No stratum's sums are subtracted from another's."""
        order = slice(None, None, -1 if backwards else 1)
        if not len(self) or self.strata[0] == self.strata[-1]:
            return np.cumsum(values[order], axis=0)[order]
        if not (self.strata[1:] == self.strata[:-1]).any():
            return values
        frame = pd.DataFrame(values[order], copy=False)
        sums = frame.groupby(self.strata[order]).cumsum(skipna=False).to_numpy()
        return sums[order].reshape(values.shape)
