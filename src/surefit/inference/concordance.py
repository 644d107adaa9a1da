"""Harrell's concordance: the share of comparable pairs in which the event has the higher risk.

A pair is an event and a row of its stratum that is at risk then and has no event then. Pairs with
equal predictors count a half. The standard error is the infinitesimal jackknife's, as in R.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Array, Flags, Floats, Integers, Selection
from surefit.engine.rows import Block
from surefit.likelihoods import PartialLikelihood
from surefit.likelihoods.partial.base import Timeline
from surefit.linalg.earlier import earlier_sums, sorted_with_order
from surefit.model_frame.cluster_counts import clusters_of
from surefit.model_frame.frame import ModelFrame

ROUNDING = 1e-13
"""Predictors that differ by less than this share of the largest are equal."""
NEGLIGIBLE = 1e-10
"""Ties in a smaller share of the pairs change no digit that is reported."""


class Concordance(NamedTuple):
    value: float
    se: float
    strata: int
    """How many have a comparable pair."""


class _Exits(NamedTuple):
    """The ends of the rows' times at risk. A late entry is an exit with a negative weight."""

    rows: Selection
    times: Integers
    is_event: Flags
    weights: Floats

    @classmethod
    def of(cls, line: Timeline, y: Floats, weights: Floats) -> "_Exits":
        """A row that is never at risk has no weight."""
        times, is_event, own = line.last.clip(0).astype(np.int32), y > 0, weights * (line.last >= 0)
        further = []
        if (mixed := np.flatnonzero(is_event & (y < 1))).size:  # a row of several trials
            own = own * np.where(is_event, y, 1.0)
            further.append((mixed, line.last[mixed], weights[mixed] * (1 - y[mixed])))
        if line.missed is not None:
            late = np.flatnonzero(line.missed >= 0)
            further.append((late, line.missed[late], -weights[late]))
        if not further:
            return cls(slice(None), times, is_event, own)
        rows, times, own = map(
            np.concatenate, zip((np.arange(len(y)), times, own), *further, strict=True)
        )
        return cls(rows, times, np.pad(is_event, (0, len(rows) - len(y))), own)


def concordance_of(sample: ModelFrame, coef: Floats, by_sets: bool) -> Concordance:
    """The units of its error are any clusters, or else with `by_sets` the strata, or the rows."""
    likelihood = sample.spec.likelihood
    assert isinstance(likelihood, PartialLikelihood) and likelihood.sets

    def task(block: Block) -> list[tuple[Array, ...]]:
        own = block.response, block.weights, block.repeats, block.risk
        return [(block.predictor(coef), *own, None if block.groups is None else clusters_of(block))]

    eta, y, weights, repeats, risk, groups = map(_joined, zip(*sample.rows.run(task), strict=True))
    line = likelihood.sets.timeline(risk)
    exits = _Exits.of(line, y, np.ones(len(y)) if weights is None else weights)
    pairs, by_time, so_far = _comparable(exits, line.strata)
    if not (total := float(exits.weights @ pairs)) > 0:
        return Concordance(math.nan, math.nan, 0)
    discordant = _discordant(exits, line.strata, eta[exits.rows], so_far, sample.rows.compiled)
    share = float(exits.weights @ discordant) / total
    influences = np.add(discordant, np.multiply(pairs, -share, pairs), discordant)
    influences *= exits.weights  # in place throughout, since fresh memory costs more than the sums
    if groups is not None or by_sets:
        strata = line.strata[exits.times]
        units = strata if groups is None else pd.factorize(groups[:, 0])[0][exits.rows]
        owners = np.zeros(strata.max() + 1, np.intp)
        counts = exits.weights != 0
        owners[strata[counts]] = units[counts]
        has_whole_pairs = (owners[strata] == units)[counts].all()  # so each is in its sum twice
        squares = (np.bincount(units, influences) / (1 + has_whole_pairs)) ** 2
    else:
        squares = (
            influences if isinstance(exits.rows, slice) else np.bincount(exits.rows, influences)
        )
        squares *= squares
        squares = squares if repeats is None else squares / repeats
    informative = np.count_nonzero(np.bincount(line.strata, by_time) > 0)
    return Concordance(1 - share, 2 * math.sqrt(squares.sum()) / total, int(informative))


def _joined(blocks: Sequence[Array]) -> Array:
    return None if blocks[0] is None else np.concatenate(blocks)


def _comparable(exits: _Exits, strata: Integers) -> tuple[Floats, Floats, Floats]:
    """Return the weight of the rows that each is compared with, and that of each time's pairs.

    Last comes the weight of all the events before each time, in any stratum.
    """
    cells = 2 * exits.times + exits.is_event
    others, events = np.bincount(cells, exits.weights, 2 * len(strata)).reshape(-1, 2).T
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes)[strata]
    so_far, gone = (np.append(0.0, np.cumsum(x)) for x in (events, events + others))
    outlasting, before = gone[ends] - gone[1:] + others, so_far[ends - sizes[strata], None]
    table = np.column_stack([so_far[1:], so_far[:-1] + outlasting]) - before
    return table.take(cells), events * outlasting, so_far


def _discordant(
    exits: _Exits, strata: Integers, eta: Floats, so_far: Floats, compiled: bool
) -> Floats:
    """Return the weight of those that it is discordant with. Ties are broken both ways in turn."""
    size, span = len(eta), max(np.ptp(eta), 1e-300)
    steps = min(
        2.0 ** (62 - size.bit_length()), span / (ROUNDING * max(eta.max(), -eta.min(), span))
    )
    places, falling = sorted_with_order((eta.max() - eta) * (steps / span))
    is_apart = np.zeros(size - 1, bool)
    if strata[0] != strata[-1]:  # a later stratum ranks lower, so no pair of two is discordant
        owners, moved = sorted_with_order(strata[exits.times[falling]])
        places, falling, is_apart = places[moved], falling[moved], np.diff(owners) > 0
    is_tied = (np.diff(places) <= 1) & ~is_apart
    # A row is compared with the events before its rank. One look-up gives that and its status.
    codes = (2 * exits.times + 2 - exits.is_event).astype(np.int32, copy=False)

    def in_order(order: Integers) -> Floats:
        own = codes.take(order)
        ranks, is_event = own >> 1, (own & 1).astype(bool)
        weights = exits.weights[order] if np.ptp(exits.weights) else exits.weights
        of_events = weights * is_event
        events_before, gone = earlier_sums(ranks, of_events, weights, compiled)
        pairs = np.cumsum(weights, out=of_events)
        pairs -= np.add(gone, weights, gone)
        pairs *= is_event
        pairs += np.subtract(so_far.take(ranks, out=gone, mode="clip"), events_before, gone)
        gone[order] = pairs
        return gone

    runs = np.diff(np.flatnonzero(np.diff(is_tied, prepend=False, append=False)))[::2]
    if runs @ (runs + 1.0) <= NEGLIGIBLE * size**2:
        return in_order(falling)
    edges, ties = np.flatnonzero(np.r_[True, ~is_tied, True]), np.cumsum(np.append(True, ~is_tied))
    mirrored = falling[edges[ties - 1] + edges[ties] - 1 - np.arange(size)]
    return (in_order(falling) + in_order(mirrored)) / 2
