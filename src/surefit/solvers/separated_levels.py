"""A quick look for levels of a large factor that have no events, or only events."""

from functools import partial

import numpy as np

from surefit.arrays import Floats, to_numpy
from surefit.errors import SeparationError, count, quote
from surefit.formula.design import Factor
from surefit.formula.terms import Levels
from surefit.likelihoods import Likelihood
from surefit.model_frame.frame import ModelFrame, Part
from surefit.solvers.separation_error import (
    SHOWN,
    described_separation,
    level_remedies,
    limit_remedy,
    rows_among,
)

MANY_LEVELS = 200


def refuse_separated_levels(sample: ModelFrame, likelihood: Likelihood, offers_limit: bool) -> None:
    """The general search would find these too, but only after many factorisations."""
    design = sample.spec.design
    for term in design.terms if not likelihood.has_classes else ():
        if len(term) == 1 and len((factor := design.factors[term[0]]).levels or ()) >= MANY_LEVELS:
            rows, sides = sample.parts.run(partial(_tally, factor=factor, likelihood=likelihood))
            if (is_pure := (abs(sides) == rows) & (rows > 0)).any():
                raise _error(sample, factor, likelihood, rows * is_pure, offers_limit)


def _tally(part: Part, factor: Factor, likelihood: Likelihood) -> Floats:
    if not part.rows.height:
        return np.zeros((2, factor.size))
    labels = part.frame.evaluate(factor.expression).as_labels()
    codes = Levels(factor.levels or ()).codes(labels)[part.positions]
    sides = part.rows.coarse().collect(lambda block: to_numpy(likelihood.escape(block.response)))
    return np.array([np.bincount(codes, each, factor.size) for each in (None, sides)], float)


def _error(
    sample: ModelFrame, factor: Factor, likelihood: Likelihood, rows: Floats, offers_limit: bool
) -> SeparationError:
    name, found = factor.expression.column or factor.expression.label, np.flatnonzero(rows)
    shown = (
        f"{quote(name)} is {quote((factor.levels or ())[k])} ({count(rows[k], 'row')})"
        for k in found[:SHOWN]
    )
    more = f", and {len(found) - SHOWN:,} more" if len(found) > SHOWN else ""
    flags = np.arange(sample.rows.height) < rows.sum()
    remedies = level_remedies(sample, factor, int(rows.max())) or ["merge each such level"]
    remedies += [limit_remedy()] if offers_limit and not flags.all() else []
    which = f"{rows_among(flags)}, where {', or '.join(shown)}{more}"
    return described_separation(likelihood, factor.expression.variables, flags, which, remedies)
