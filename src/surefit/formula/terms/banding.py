"""Choosing the breaks of `cut(x, auto=True)` by the response.

The number is first cut finely. Dynamic programming then merges neighbours into the bands that have
the least deviance, with a charge for each band.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from surefit.arrays import Floats
from surefit.io.spellings import as_typed
from surefit.io.values import Values

FINE_BANDS = 50
CHARGE, MONOTONE_CHARGE = 8.0, 4.0
"""What a further band must take off the scaled deviance. One that keeps a trend is less suspect."""


class Outcome(NamedTuple):
    """The response, as far as it bears on the choice of bands."""

    kind: Literal["share", "rate", "mean"]
    of_rows: Callable[[Any], tuple[Floats, Floats, Floats, Floats]]
    """Gives a frame's responses, weights and exposures, and how many trials each row has."""
    dispersion: tuple[float, float]
    """The least and the most that it can be."""


class BandTotals(NamedTuple):
    """Each has an entry for every fine band. They merge by `+`."""

    rows: Floats
    exposure: Floats
    actual: Floats
    squares: Floats
    """Sums of the squares and the product of a row's actual and exposure, in three lines."""


def fine_breaks(values: Values, outcome: Outcome) -> Floats:
    """Return the places where a band may end: any few values, or else rounded quantiles."""
    # Where the dispersion must be estimated, each fine band needs several rows.
    number = FINE_BANDS if outcome.dispersion[0] else int(np.clip(values.size // 5, 2, FINE_BANDS))
    if (found := values.few(number)) is not None:
        return np.array([*map(as_typed, found.tolist())])
    found = np.unique(values.quantiles(np.arange(number + 1) / number))
    gaps = np.diff(found)
    nearest = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))
    digits = (-np.floor(np.log10(nearest))).astype(int).tolist()
    return np.unique([*map(round, found.tolist(), digits)])


def best_bands(totals: BandTotals, outcome: Outcome, least: float, ways: list[int]) -> list[int]:
    """Return the fine bands at which the chosen ones start, apart from the first.

    Each has at least `least` rows. Their rates go one of the `ways`: up (1), down (-1) or any (0).
    """
    rows, exposure, actual = (
        x[None, :] - x[:, None] for x in (np.append(0, own.cumsum()) for own in totals[:3])
    )
    rates = actual / exposure
    gains = _explained(outcome.kind, exposure, actual, rates[0, -1]) / _dispersion(totals, outcome)
    is_allowed = (rows >= least * (1 - 1e-12)) & (exposure > 0) & np.isfinite(gains)
    if outcome.kind != "mean":  # a band with only one outcome would have no finite coefficient
        is_allowed &= (rates > 1e-12) & ((rates < 1 - 1e-12) | (outcome.kind == "rate"))
    gains = np.where(is_allowed, gains - (MONOTONE_CHARGE if ways[0] else CHARGE), -np.inf)
    gains[0, -1] += CHARGE - MONOTONE_CHARGE if ways[0] else 0.0  # two bands are always monotone
    return max(_best_path(gains, way * rates if way else None) for way in ways)[1]


def _explained(kind: str, exposure: Floats, actual: Floats, overall: float) -> Floats:
    """Return what a band takes off the deviance by having a rate of its own."""
    expected = overall * exposure
    if kind == "mean":
        return (actual - expected) ** 2 / exposure
    rest = (exposure - actual).clip(0)
    more = xlogy(rest, rest / (exposure - expected)) if kind == "share" else expected - actual
    return np.asarray(2 * (xlogy(actual, actual / expected) + more))


def _dispersion(totals: BandTotals, outcome: Outcome) -> float:
    """Estimate it within the fine bands, by a sandwich, which holds for any kind of weights."""
    rates = np.nan_to_num(totals.actual / totals.exposure)
    of_actual, of_both, of_exposure = totals.squares
    residual = (of_actual - 2 * rates * of_both + rates**2 * of_exposure).sum()
    variances = {"share": rates * (1 - rates), "rate": rates, "mean": rates**0}[outcome.kind]
    rows, bands = totals.rows.sum(), np.count_nonzero(totals.rows)
    found = residual / (variances * totals.exposure).sum() * rows / max(rows - bands, 1)
    rounding = 1e-14 * of_actual.sum() / totals.exposure.sum()
    return float(np.clip(np.nanmax([found, rounding, 1e-300]), *outcome.dispersion))


def _best_path(gains: Floats, rising: Floats | None) -> tuple[float, list[int]]:
    """Entry (i, j) is about the band of the fine ones from i up to j."""
    end = len(gains) - 1
    best, before = np.full_like(gains, -math.inf), np.zeros(gains.shape, int)
    best[0] = gains[0]
    for i in range(1, end):
        earlier = np.broadcast_to(best[:i, i, None], (i, end + 1))
        if rising is not None:
            earlier = np.where(rising[:i, i, None] < rising[i], earlier, -math.inf)
        before[i], best[i] = earlier.argmax(axis=0), earlier.max(axis=0) + gains[i]
    starts, stop, start = [], end, int(best[:, end].argmax())
    while start:
        starts.append(start)
        start, stop = int(before[start, stop]), start
    return float(best[:, end].max()), starts[::-1]
