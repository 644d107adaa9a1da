"""Cox's partial likelihood, without sorting the rows.

One pass adds exp(eta) and exp(eta) * x into the cells of the event times. Running sums from each
stratum's end then give the risk sets. A row that enters late is taken out again before its start.

Rows are kept apart in bands of eta, each with its own scale. So nothing overflows, and a late
entrant of huge risk is never subtracted from a sum that holds the small ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from surefit import limits
from surefit.arrays import Floats, Integers
from surefit.engine.merge import add
from surefit.engine.rows import Block, Passes
from surefit.engine.threads import map_and_merge
from surefit.errors import DataError
from surefit.likelihoods.base import ColumnsOf, Likelihood
from surefit.likelihoods.partial.base import (
    ByRow,
    Conditioned,
    PartialLikelihood,
    Sets,
    Timeline,
    least_by_group,
    row_weights,
)
from surefit.likelihoods.partial.efron import Ties, saturated_log_r, sums_over_ties
from surefit.likelihoods.partial.event_times import EventTimes
from surefit.linalg.cell_sums import CellSums, Entries
from surefit.linalg.matrix import Dense, Matrix

BAND, BAND_WITH_ENTRY = 400.0, 10.0
"""How much of eta a band spans."""
PIECE = 4096
"""The event times whose means are squared at once."""


def _bands(eta: Floats, width: float) -> Floats:
    return np.rint(np.nan_to_num(eta / width, posinf=0, neginf=0))


class _Band(NamedTuple):
    risk: CellSums
    """By cell: the risk, with late entry the rows, and the events' weights and counts."""
    columns: CellSums | None
    """The risk times the columns."""


class _ByBand(dict[float, _Band]):
    def __iadd__(self, other: "_ByBand") -> "_ByBand":
        for band, own in other.items():
            self[band] = add(self[band], own) if band in self else own
        return self


def _totals(
    block: Block, size: int, coef: Floats, columns: ColumnsOf | None, compiled: bool
) -> tuple[_ByBand, float]:
    """Return the bands, and the events' weighted sum of eta."""
    y, weights = block.response, row_weights(block)
    eta = block.predictor(coef) if coef.any() or block.offset is not None else np.zeros(len(y))
    exits, *entries = block.risk.T
    width = BAND_WITH_ENTRY if entries else BAND
    design = columns(block) if columns else None
    if design and size * design.width > limits.RISK_SET_ENTRIES:
        raise DataError(
            f"With {size:,} event times and {design.width:,} columns, the risk sets would need a "
            f"table of over {limits.RISK_SET_ENTRIES:,} numbers, the limit. Round the times, or "
            "move a factor of many levels into strata()."
        )
    rows, found = Entries.of(design) if design else None, _ByBand()
    is_one_band = -width / 2 < eta.min() <= eta.max() < width / 2
    bands = None if is_one_band else _bands(eta, width)
    for band in [0.0] if bands is None else np.unique(bands).tolist():
        own = weights if bands is None else weights * (bands == band)
        lines = np.empty((3 + len(entries), len(y)))
        risk = np.exp(eta if bands is None else np.where(own > 0, eta - band * width, 0), lines[0])
        if bands is None and block.weights is None:
            lines[1:-2], lines[-2:] = 1.0, y
        else:
            risk *= own
            lines[1:-2], lines[-2] = np.sign(own), y * own
            lines[-1] = y * np.sign(own) * (1.0 if block.repeats is None else block.repeats)
        found[band] = sums = _Band(
            CellSums((size, 3 + len(entries)), compiled),
            CellSums((size, design.width), compiled) if design else None,
        )
        sums.risk.adding(exits, np.ones(len(eta)), Entries(np.arange(len(lines)), lines))
        for cells in entries:
            sums.risk.adding(cells, np.full(len(eta), -1.0), Entries(np.arange(2), lines[:2]))
        if sums.columns and rows:
            sums.columns.adding(exits, risk, rows)
            for cells in entries:
                sums.columns.adding(cells, -risk, rows)
    return found, float(block.weigh(y) @ eta)


@dataclass(frozen=True)
class _Accumulated:
    """For each band and cell, some sums over the event times so far."""

    coef: Floats
    bands: Floats
    width: float
    tables: Floats

    def scaled(self, block: Block) -> tuple[Floats, Floats]:
        """Return each row's sums over its time at risk, and the log of what they are to be over."""
        place, cells = np.zeros(1, np.intp), block.risk.T
        if len(self.bands) > 1:
            place = np.searchsorted(self.bands, _bands(block.predictor(self.coef), self.width))
            place = place.clip(max=len(self.bands) - 1)
            cells = place * self.tables.shape[1] + cells
        flat = self.tables.reshape(len(self.bands) * self.tables.shape[1], *self.tables.shape[2:])
        upto, *before = (flat.take(own, axis=0) for own in cells)
        return upto - before[0] if before else upto, self.bands[place] * self.width

    def __call__(self, block: Block) -> Floats:
        """Return those sums times each row's exp(eta)."""
        sums, scale = self.scaled(block)
        return np.asarray((sums.T * np.exp(block.predictor(self.coef) - scale)).T)

    def as_offset(self, block: Block) -> Block:
        sums, scale = self.scaled(block)
        offset = np.log(np.maximum(sums, 1e-300, out=sums), out=sums)
        offset -= scale
        return block.changed(offset=offset if block.offset is None else offset + block.offset)


class Hazards(Conditioned):
    """The risk sets at some coefficients. Each time's totals are over exp(`scales`)."""

    def __init__(
        self, times: EventTimes, rows: Passes, coef: Floats, columns: ColumnsOf | None = None
    ) -> None:
        self.times, self.coef, self.columns, tied = times, coef, columns, times.tied
        task = partial(
            _totals, size=times.never + 1, coef=coef, columns=columns, compiled=rows.compiled
        )
        (by_band, fitted), self.compiled = rows.run(task), rows.compiled
        self._bands = np.array(sorted(by_band))
        self._by_band = [by_band[band] for band in self._bands.tolist()]
        events = sum(band.risk.total()[:, -2:] for band in self._by_band)
        tables = [band.risk.total()[:, :-2].copy() for band in self._by_band]
        self._width = BAND_WITH_ENTRY if tables[0].shape[1] == 2 else BAND
        running = [self._at_risk(table) for table in tables]
        is_present = np.array([each[:, -1] > 0 for each in running])
        scales = self._bands[:, None] * self._width
        self.scales: Floats = np.where(is_present, scales, scales[0]).max(axis=0)
        self._shares = np.exp((scales - self.scales).clip(max=0)) * is_present
        self.events, counts = self._by_time(np.asarray(events)).T
        """The weight of each time's events."""
        self.counts: Integers = np.rint(counts).astype(np.int64)
        risk, of_ties = (each[:, 0] for each in self._merged(running, tables))
        self.risk: Floats = np.where(self.events > 0, risk, 1.0)
        self._ratios = (of_ties / self.risk[tied]).clip(max=1)
        self.ties = Ties.of(self.counts[tied], self._ratios)
        weights, best = self.events, saturated_log_r(self.counts[tied])
        self.saturated = float(weights[tied] @ best - xlogy(weights, weights).sum())
        loglik = fitted - weights @ (np.log(self.risk) + self.scales)
        self.deviance = 2 * (self.saturated - float(loglik + weights[tied] @ self.ties.log_r))

    # From cells to times

    def _by_time(self, table: Floats) -> Floats:
        """Add the tied events' cells to their times', in place, and return those."""
        table[self.times.tied] += table[len(self.times) : -1]
        return table[: len(self.times)]

    def _at_risk(self, table: Floats) -> Floats:
        return self.times.add_up(self._by_time(table), self.compiled, backwards=True)

    def _merged(self, running: Sequence[Floats], tables: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return the totals of the risk sets and of the tied events, over all the bands."""
        of_ties = [table[len(self.times) : -1] for table in tables]
        if len(tables) == 1:
            return running[0], of_ties[0]
        shares = self._shares[:, :, None]
        return (shares * running).sum(axis=0), (shares[:, self.times.tied] * of_ties).sum(axis=0)

    @cached_property
    def _means(self) -> tuple[Floats, Floats]:
        """The columns' totals in the risk sets and in the tied events, over the sets' risk."""
        tables = [band.columns.total() for band in self._by_band if band.columns]
        whole, of_ties = self._merged([*map(self._at_risk, tables)], tables)
        whole /= self.risk[:, None]
        return whole, of_ties / self.risk[self.times.tied, None]

    def _with_ties(self, of_ties: Floats) -> Floats:
        """Return one of Efron's means for every time. It is 1 where there is no tie."""
        every = np.ones(len(self.times))
        every[self.times.tied] = of_ties
        return every

    def _mixed(
        self, of_whole: Floats, of_ties: Floats, of_both: Floats, out: Floats | None = None
    ) -> Floats:
        """Return a multiple of each risk set's means, less a multiple of its tied events'."""
        means = np.multiply(self._means[0], (self._with_ties(of_whole) * of_both)[:, None], out)
        means[self.times.tied] -= self._means[1] * (of_ties * of_both[self.times.tied])[:, None]
        return means

    # At each time

    @cached_property
    def _rates(self) -> Floats:
        return self.events / self.risk

    def common_scales(self) -> tuple[Floats, Floats]:
        """Return what brings each time's steps to one scale for its stratum, and that scale."""
        firsts = self.times.firsts
        least = np.full(len(firsts), np.inf)
        np.minimum.at(least, firsts, self.scales + np.log(self.risk))
        return np.exp(least[firsts] - self.scales), least[firsts]

    @property
    def increments(self) -> Floats:
        """The baseline hazard's steps."""
        return self._rates * self._with_ties(self.ties.r)

    @property
    def increment_variances(self) -> Floats:
        return self._rates / self.risk * self._with_ties(self.ties.rr)

    def increment_slopes(self, multiples: Floats) -> Floats:
        """Return some multiples of minus the steps' derivatives in the columns' coefficients."""
        return self._mixed(self.ties.rr, self.ties.frr, self._rates * multiples)

    def into_cumulative_slopes(self, multiples: Floats) -> Floats:
        """Add those up over time, in the memory of the columns' means, which are then gone."""
        slopes = self._mixed(self.ties.rr, self.ties.frr, self._rates * multiples, self._means[0])
        del self._means, self._by_band
        return self.times.add_up(slopes, self.compiled)

    @property
    def expected_columns(self) -> Floats:
        """What the columns are expected to be in each time's events."""
        return self._mixed(self.ties.r, self.ties.fr, np.ones(len(self.times)))

    def coupling(self, multiples: Floats | None = None) -> Floats:
        """With `multiples`, each time's part is multiplied by its own."""
        ties, tied = self.ties, self.times.tied
        weights = self.events if multiples is None else self.events * multiples
        rr = ties.rr.clip(1e-300)
        # The sum over Efron's sets of the squares of their means is a sum of two squares.
        whole, of_ties = self._means
        first = whole[tied] - of_ties * (ties.frr / rr)[:, None]
        of_first, of_second = weights[tied] * rr, weights[tied] * (ties.ffrr - ties.frr**2 / rr)
        untied = weights * (self._with_ties(np.zeros(len(tied))))
        pairs = (whole, untied), (first, of_first), (of_ties, of_second)
        pieces = [
            (x[k : k + PIECE], w[k : k + PIECE]) for x, w in pairs for k in range(0, len(w), PIECE)
        ]
        most = np.inf if len(whole) > PIECE else 1
        return map_and_merge(lambda piece: Dense(piece[0]).gram(piece[1]), pieces, most)

    # For each row

    def accumulated(self, steps: Floats, gone: Floats) -> _Accumulated:
        """Add up some `steps` over each row's time at risk. A tied event has `gone` taken off."""
        tied, tables = self.times.tied, []
        for shares in self._shares:
            sums = self.times.running((steps.T * shares).T)
            of_ties = sums[tied] - (gone.T * shares[tied]).T
            tables.append(np.concatenate([sums, of_ties, np.zeros((1, *steps.shape[1:]))]))
        return _Accumulated(self.coef, self._bands, self._width, np.array(tables))

    def expected(self, multiples: Floats | None = None) -> _Accumulated:
        """Return what gives each row's expected events. `multiples` weigh the times."""
        tied, multiples = (
            self.times.tied,
            np.ones(len(self.times)) if multiples is None else multiples,
        )
        gone = (self._rates * multiples)[tied] * self.ties.fr
        return self.accumulated((self.increments * multiples.T).T, gone)

    def with_expected(self) -> Callable[[Block], Block]:
        return self.expected().as_offset

    def _expected_means(self, multiples: Floats | None = None) -> _Accumulated:
        """Return what gives each row's sum of its expected events times their sets' means."""
        (whole, of_ties), tied, ties = self._means, self.times.tied, self.ties
        gone = whole[tied] * ties.frr[:, None] - of_ties * ties.ffrr[:, None]
        each = (np.ones(len(self.times)) if multiples is None else multiples)[:, None]
        gone *= self._rates[tied, None] * each[tied]
        return self.accumulated(self.increment_slopes(each[:, 0]), gone)

    def score_residuals(self, multiples: Floats | None = None) -> ByRow:
        expected, of_means = self.expected(multiples), self._expected_means(multiples)
        columns, each = self.columns, np.ones(len(self.times)) if multiples is None else multiples
        at_events, of_cells = self.expected_columns, self.times.of_cells
        assert columns

        def task(block: Block) -> Floats:
            y, x = block.response[:, None], columns(block).columns_written().T
            last = of_cells[block.risk[:, 0]]
            observed = y * each[last, None] * (x - at_events[last])
            return np.asarray(observed - expected(block)[:, None] * x + of_means(block))

        return task

    def increment_residuals(self, multiples: Floats) -> ByRow:
        """Return what gives the derivative, in each row's weight, of some sums of the steps."""
        tied, of_cells = self.times.tied, self.times.of_cells
        steps = multiples * self.increment_variances[:, None]
        gone = (multiples * (self._rates / self.risk)[:, None])[tied] * self.ties.frr[:, None]
        expected = self.accumulated(steps, gone)
        at_events = multiples * (self._with_ties(self.ties.r) / self.risk)[:, None]
        return lambda x: x.response[:, None] * at_events[of_cells[x.risk[:, 0]]] - expected(x)

    def trace_pulls(self) -> ByRow:
        """Return what gives the derivative in each row's eta of the trace of the information.

        The last of the columns must be the sum of the others' squares.
        """
        (whole, of_ties), tied = self._means, self.times.tied
        a, b = whole[tied, :-1], of_ties[:, :-1]
        aa, ab, bb = ((x * y).sum(axis=1) for x, y in ((a, a), (a, b), (b, b)))
        qa, qb = whole[tied, -1], of_ties[:, -1]

        def terms(k: Integers, f: Floats, r: Floats) -> Sequence[Floats]:
            each = r * r * (qa[k] - f * qb[k] - 2 * r * (aa[k] - f * (2 * ab[k] - f * bb[k])))
            return each, f * each

        counts = self.counts[tied]
        steps = whole[:, -1] - 2 * (whole[:, :-1] ** 2).sum(axis=1)
        steps[tied], gone = sums_over_ties(counts, self._ratios, terms, 2) / counts.clip(1)
        of_squares = self.accumulated(self._rates * steps, self._rates[tied] * gone)
        expected, of_means, columns = self.expected(), self._expected_means(), self.columns
        assert columns

        def task(block: Block) -> Floats:
            x = columns(block).columns_written().T
            crossed = np.einsum("nj,nj->n", x[:, :-1], of_means(block)[:, :-1])
            return np.asarray(
                block.weigh(expected(block) * x[:, -1] - of_squares(block) - 2 * crossed)
            )

        return task


@dataclass(frozen=True)
class RiskSets(Sets):
    """At each event time, the rows of its stratum that are at risk."""

    times: EventTimes
    terms_in_time: tuple[str, ...] = ()
    """The variables, in some terms, that change with time alike for all who are at risk."""

    def at(self, rows: Passes, coef: Floats, columns: ColumnsOf | None = None) -> Hazards:
        return Hazards(self.times, rows, coef, columns)

    def trace_gradient(self, rows: Passes, coef: Floats, columns: ColumnsOf) -> Floats:
        def with_squares(block: Block) -> Matrix:
            lines = columns(block).columns_written()
            return Dense(np.vstack([lines, (lines * lines).sum(axis=0)]).T)

        pulls = self.at(rows, coef, with_squares).trace_pulls()
        return rows.run(lambda block: block.tdot(pulls(block)))

    def weakest_events(self, risk: Integers, y: Floats, values: Floats) -> Integers:
        line = self.timeline(risk)
        first, last = line.first, line.last
        least = least_by_group(last, values, np.flatnonzero(y), len(self.times))
        values, found, length = np.append(values, np.inf), np.full(len(y), -1), 1

        def weaker(a: Integers, b: Integers) -> Integers:
            return np.where(values[a] <= values[b], a, b)

        while len(least):  # `least` is that of `length` times in a row, and two such cover a span
            own = (last >= 0) & ((last - first + 1) // length == 1)
            found[own] = weaker(least[first[own]], least[last[own] - length + 1])
            least, length = weaker(least[:-length], least[length:]), 2 * length
        return found

    def strata_of(self, risk: Integers) -> Integers:
        return np.asarray(np.append(self.times.strata, -1)[self.times.of_cells[risk[:, 0]]])

    def timeline(self, risk: Integers) -> Timeline:
        return Timeline(self.times.strata, *self.times.of_cells[risk.T])


def hazards_of(
    likelihood: Likelihood, rows: Passes, coef: Floats, columns: ColumnsOf | None = None
) -> Hazards:
    """Gather the risk sets of a likelihood that is known to be Cox's."""
    assert isinstance(likelihood, PartialLikelihood) and isinstance(likelihood.sets, RiskSets)
    return likelihood.sets.at(rows, coef, columns)
