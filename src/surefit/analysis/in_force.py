"""A column that holds the premium or the score in force, as a rival to a model's predictions."""

from dataclasses import replace

import numpy as np

from surefit.analysis.experience import Experience
from surefit.arrays import Floats
from surefit.errors import DataError, choose, option, quote
from surefit.model_frame.frame import ModelFrame
from surefit.wording import counted, quoted, say

KINDS = "amount", "rate", "score"
GROWTH = 0.3
"""An amount grows with the exposure at least to this power, even with a flat fee or a minimum."""
STRAYS = 0.1
"""A premium may be outside the response's range in this share of the rows, as refunds are."""
CONTRARY, OPPOSED, NEAR = -0.1, -0.5, 10.0
"""A column that is no amount is a score if it has a lower rank correlation than the first with the
model's rates. Within the last factor of those it is a rate, or below the second either."""


def in_force(
    sample: ModelFrame, own: Experience, name: str, kind: str | None
) -> tuple[Experience, Experience, list[str]]:
    """Return the model's and the column's experience on the rows that have both, and some notes."""
    values = sample.collect(lambda part: part.frame.numbers(name)[part.positions])
    is_known = (own.exposure > 0) & ~np.isnan(values)
    if not values[is_known].any():
        raise DataError(f"{quote(name)} has no values but gaps and zeros in these rows.", [name])
    low, high = sample.spec.likelihood.family.means
    rows = own.at(is_known)
    limits = low, high if rows.rates.max() <= high else np.inf  # a premium is no chance
    known, units = values[is_known], rows.exposure / rows.policies
    kind = choose("kind", kind, KINDS) if kind else _kind_of(known, units, rows, limits, name)
    rates, note = _as_rates(known, units, rows, kind, name)
    expected, notes = np.zeros(len(values)), [note]
    expected[is_known] = rates * rows.exposure
    if lacking := int(((own.exposure > 0) & ~is_known).sum()):
        notes.append(say("{} that lack it are left out.", counted(lacking, "row")))
    own = own.only(is_known)
    return own, replace(own, expected=expected), notes


def _kind_of(
    values: Floats, units: Floats, rows: Experience, limits: tuple[float, float], name: str
) -> str:
    is_positive = (values > 0) & (rows.rates > 0)
    is_amount, grows = True, False
    if is_positive.any() and np.allclose(units, units[0]):  # only its size can tell
        ratio = values[is_positive].mean() / rows.rates[is_positive].mean()
        is_amount = abs(np.log(ratio / units[0])) <= abs(np.log(ratio))
    elif is_positive.any():
        logs = np.log([units[is_positive], values[is_positive] / rows.rates[is_positive]])
        spread, shared = np.cov(logs, aweights=rows.exposure[is_positive], ddof=0)[0]
        is_amount = grows = bool(shared > GROWTH * spread)
    found = values / units if is_amount else values
    if np.mean((found < limits[0]) | (found > limits[1])) > STRAYS:
        return "score"
    if not grows and (agreement := _agreement(found, rows)) < CONTRARY:
        if not 1 / NEAR < np.average(found, weights=rows.exposure) / rows.rates.mean() < NEAR:
            return "score"
        if agreement < OPPOSED:
            raise DataError(
                f"{quote(name)} is of the size of the model's rates, but falls as they rise. Say "
                f"what it is, with {option('against_as', 'score')} or "
                f"{option('against_as', 'rate')}.",
                [name],
            )
    return "amount" if is_amount else "rate"


def _as_rates(
    values: Floats, units: Floats, rows: Experience, kind: str, name: str
) -> tuple[Floats, str]:
    """An amount is for a policy's `units` of exposure. Also return a note on the reading."""
    if kind == "score":
        places, order = _mid_shares(values, rows.exposure), np.argsort(rows.rates)
        ranks, is_reversed = _mid_shares(rows.rates, rows.exposure), _agreement(values, rows) < 0
        rates = np.interp(1 - places if is_reversed else places, ranks[order], rows.rates[order])
        return rates, say(
            "{} is taken for a score, on which the {} end is the riskier. Its rate is the model's "
            "at the same rank.",
            quoted(name),
            say("low") if is_reversed else say("high"),
        )
    found = values / units if kind == "amount" else values
    if np.allclose(units, 1):
        return found, say("The other rate is that of {}.", quoted(name))
    what = say("each row's amount") if kind == "amount" else say("a rate")
    return found, say("The other rate is that of {}, which is taken for {}.", quoted(name), what)


def _agreement(values: Floats, rows: Experience) -> float:
    """This is about Spearman's correlation with the rates, since a share's variance is 1/12."""
    ours, theirs = (_mid_shares(x, rows.exposure) - 0.5 for x in (rows.rates, values))
    return float(12 * np.average(ours * theirs, weights=rows.exposure))


def _mid_shares(values: Floats, exposure: Floats) -> Floats:
    """Return the share of the exposure that is below each value, with half of any that ties."""
    places = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(places, exposure)
    return np.asarray((totals.cumsum() - totals / 2)[places] / totals.sum())
