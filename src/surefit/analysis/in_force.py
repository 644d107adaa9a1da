"""A column that holds the premium or the score in force, as a rival to a model's predictions."""

from dataclasses import replace

import numpy as np

from surefit.analysis.experience import Experience
from surefit.arrays import Floats
from surefit.errors import DataError, quote
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.frame import ModelFrame, Part
from surefit.wording import counted, quoted, say


def in_force(
    sample: ModelFrame, own: Experience, name: str
) -> tuple[Experience, Experience, list[str]]:
    """Return the model's and the column's experience on the rows that have both, and some notes."""

    def read(part: Part) -> Floats:
        return part.frame.numbers(name)[part.positions]

    values, is_counted = sample.collect(read), own.exposure > 0
    is_known = is_counted & ~np.isnan(values)
    if not (is_known.any() and np.ptp(values[is_known]) + abs(values[is_known][0])):
        raise DataError(f"{quote(name)} has no values but gaps and zeros in these rows.", [name])
    own, units = own.only(is_known), exposure_of(sample.spec).of_rows(sample)[is_known]
    rates, note = _as_rates(
        values[is_known], units, own.rates[is_known], own.exposure[is_known], sample, name
    )
    expected = np.zeros(len(values))
    expected[is_known] = rates * own.exposure[is_known]
    notes = [note]
    if lacking := int((is_counted & ~is_known).sum()):
        notes.append(say("{} that lack it are left out.", counted(lacking, "row")))
    return own, replace(own, expected=expected), notes


def _as_rates(
    values: Floats, units: Floats, rates: Floats, exposure: Floats, sample: ModelFrame, name: str
) -> tuple[Floats, str]:
    """Of an amount for each row and a rate, take the reading that is nearer to the model's."""
    low, high = sample.spec.likelihood.family.means
    is_amount = True
    if np.ptp(units) and (values > 0).all() and (rates > 0).all():
        is_amount = bool(np.log(values / units / rates).var() <= np.log(values / rates).var())
    found = values / units if is_amount else values
    agreement = np.cov(_mid_shares(found, exposure), rates, aweights=exposure)[0, 1]
    has_scale = low <= values.min() and values.max() <= high
    if has_scale and not agreement < -0.1 * np.std(rates) * 12**-0.5:
        if not np.ptp(units):
            return found, say("The other rate is that of {}.", quoted(name))
        what = say("each row's amount") if is_amount else say("a rate")
        return found, say(
            "The other rate is that of {}, which is taken for {}.", quoted(name), what
        )
    places = _mid_shares(values, exposure)
    is_reversed = np.cov(places, rates, aweights=exposure)[0, 1] < 0
    order = np.argsort(rates)
    matched = np.interp(
        1 - places if is_reversed else places, _mid_shares(rates, exposure)[order], rates[order]
    )
    return matched, say(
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
