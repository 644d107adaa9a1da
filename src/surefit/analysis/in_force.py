"""A column that holds the premium or the score in force, as a rival to a model's predictions."""

from dataclasses import replace

import numpy as np

from surefit.analysis.experience import Experience
from surefit.arrays import Floats
from surefit.errors import DataError, quote
from surefit.model_frame.frame import ModelFrame
from surefit.wording import counted, quoted, say

STRAYS = 0.1
"""A premium may be outside the response's range in this share of the rows, as refunds are."""
NEAR, CONTRARY = 10.0, -0.1
"""A score is also what is not within this factor of the model's rates, and has a lower rank
correlation than this with them, unless it grows with the exposure."""


def in_force(
    sample: ModelFrame, own: Experience, name: str
) -> tuple[Experience, Experience, list[str]]:
    """Return the model's and the column's experience on the rows that have both, and some notes."""
    values = sample.collect(lambda part: part.frame.numbers(name)[part.positions])
    is_known = (own.exposure > 0) & ~np.isnan(values)
    if not values[is_known].any():
        raise DataError(f"{quote(name)} has no values but gaps and zeros in these rows.", [name])
    low, high = sample.spec.likelihood.family.means
    rows = own.at(is_known)
    limits = low, high if rows.rates.max() <= high else np.inf  # a premium is no chance
    rates, note = _as_rates(values[is_known], rows.exposure / rows.policies, rows, limits, name)
    expected, notes = np.zeros(len(values)), [note]
    expected[is_known] = rates * rows.exposure
    if lacking := int(((own.exposure > 0) & ~is_known).sum()):
        notes.append(say("{} that lack it are left out.", counted(lacking, "row")))
    own = own.only(is_known)
    return own, replace(own, expected=expected), notes


def _as_rates(
    values: Floats, units: Floats, rows: Experience, limits: tuple[float, float], name: str
) -> tuple[Floats, str]:
    """Of an amount for a policy's `units` of exposure and a rate, take what is nearer the model."""
    rates, exposure = rows.rates, rows.exposure
    is_positive = (values > 0) & (rates > 0)
    gaps = [np.log(x[is_positive] / rates[is_positive]) for x in (values / units, values)]
    is_amount = not is_positive.any() or gaps[0].var() <= gaps[1].var() + 1e-12
    found, ranks = values / units if is_amount else values, _mid_shares(rates, exposure)

    def agreement(places: Floats) -> float:
        """This is about Spearman's correlation, since a share has a variance of 1/12."""
        return float(12 * np.average((places - 0.5) * (ranks - 0.5), weights=exposure))

    strays = np.mean((found < limits[0]) | (found > limits[1]))
    is_rival = 1 / NEAR < np.average(found, weights=exposure) / rates.mean() < NEAR
    is_rival |= is_amount and not np.allclose(units, 1)
    if strays <= STRAYS and (is_rival or agreement(_mid_shares(found, exposure)) >= CONTRARY):
        if np.allclose(units, 1):
            return found, say("The other rate is that of {}.", quoted(name))
        what = say("each row's amount") if is_amount else say("a rate")
        return found, say(
            "The other rate is that of {}, which is taken for {}.", quoted(name), what
        )
    places, order = _mid_shares(values, exposure), np.argsort(rates)
    is_reversed = agreement(places) < 0
    return np.interp(1 - places if is_reversed else places, ranks[order], rates[order]), say(
        "{} is taken for a score, on which the {} end is the riskier. Its rate is the model's at "
        "the same rank.",
        quoted(name),
        say("low") if is_reversed else say("high"),
    )


def _mid_shares(values: Floats, exposure: Floats) -> Floats:
    """Return the share of the exposure that is below each value, with half of any that ties."""
    places = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(places, exposure)
    return np.asarray((totals.cumsum() - totals / 2)[places] / totals.sum())
