"""The response of a fit, for the functions in its formula that learn from it."""

import numpy as np

from surefit.arrays import Floats
from surefit.formula.extras import Extras
from surefit.formula.parsed import Formula
from surefit.formula.terms.banding import Outcome
from surefit.likelihoods import Likelihood
from surefit.model_frame.response import RespondingFrame
from surefit.model_frame.weights import SAMPLING, Weighting


def outcome_of(
    formula: Formula, extras: Extras, likelihood: Likelihood, weighting: Weighting
) -> Outcome | None:
    """Return None for classes that have no order. A follow-up is taken for an exposure."""
    family, times = likelihood.family, formula.risk.times if formula.risk else ()
    if family.name == "multinomial":
        return None
    multiplies = likelihood.link.name == "log" or extras.exposure is not None
    has_exposure = multiplies and bool(formula.offsets or extras.offset or extras.exposure)

    def of_rows(frame: RespondingFrame) -> tuple[Floats, Floats, Floats, Floats]:
        y, weights, trials = frame.response
        exposure = ones = np.ones(len(y))
        if times:
            exposure = frame.numbers(times[-1]) - sum(map(frame.numbers, times[:-1]))
        elif has_exposure:
            exposure = np.exp(frame.offset(extras, formula.offsets))  # type: ignore[arg-type]
        weights, trials = (ones if x is None else x for x in (weights, trials))
        return y * ones, weights, exposure, trials

    least = float(
        family.discrete and not (family.estimates_dispersion or weighting.kind == SAMPLING)
    )
    if likelihood.has_classes:
        return Outcome("mean", of_rows, 0.0)
    if family.means == (0, 1) and not (times or has_exposure):
        return Outcome("share", of_rows, least)
    return Outcome("rate" if times or family.means[0] == 0 else "mean", of_rows, least)
