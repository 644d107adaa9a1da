"""The response of a fit, for the functions in its formula that learn from it."""

import math

import numpy as np

from surefit.arrays import Floats
from surefit.formula.extras import Extras
from surefit.formula.parsed import Formula
from surefit.formula.terms.banding import Outcome
from surefit.likelihoods import Likelihood
from surefit.model_frame.response import RespondingFrame
from surefit.model_frame.weights import PRIOR, SAMPLING, Weighting


def outcome_of(
    formula: Formula, extras: Extras, likelihood: Likelihood, weighting: Weighting
) -> Outcome | None:
    """Return None for classes that have no order. A follow-up or an offset is an exposure."""
    family, times = likelihood.family, formula.risk.times if formula.risk else ()
    if family.name == "multinomial":
        return None
    link, is_share = likelihood.link, family.means == (0, 1) and not times
    are_trials = family.takes_trials and weighting.kind == PRIOR and not family.estimates_dispersion
    has_offset = bool(formula.offsets or extras.offset or extras.exposure)

    def of_rows(frame: RespondingFrame) -> tuple[Floats, Floats, Floats, Floats]:
        y, weights, trials = frame.response
        exposure = ones = np.ones(len(y))
        if times:
            exposure = frame.numbers(times[-1]) - sum(map(frame.numbers, times[:-1]))
        elif (offset := frame.offset(extras, formula.offsets)) is not None:
            y = y - offset if link.name == "identity" else y
            exposure = link.mean(offset) if is_share or link.name == "log" else ones
        weights, trials = (ones if x is None else x for x in (weights, trials))
        return y * ones, weights, exposure, weights if are_trials else trials

    dispersion = 0.0, math.inf
    if family.discrete and not (family.estimates_dispersion or weighting.kind == SAMPLING):
        has_precisions = extras.weights and weighting.kind == PRIOR and not are_trials
        is_known = not (family.parameters or has_precisions)
        dispersion = 1.0, 1.0 if is_known and not likelihood.unknown else math.inf
    if likelihood.has_classes or (has_offset and link.name == "identity"):
        return Outcome("mean", of_rows, (0.0, math.inf))
    if is_share and not has_offset:
        return Outcome("share", of_rows, dispersion)
    return Outcome("rate" if times or family.means[0] == 0 else "mean", of_rows, dispersion)
