"""A short description of the variables, on the fitted rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.formula.design import Design, Factor
from surefit.formula.syntax import Prepared, walk
from surefit.formula.terms import Levels
from surefit.io import Level
from surefit.model.grid import Predictors, with_predictors
from surefit.model.tally import Tally
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.labels import Labeller
from surefit.model_frame.weights import FREQUENCY, SAMPLING
from surefit.results.sheet import Row, Sheet, decimals_for, fixed

MOST_VARIABLES = 30
MOST_LEVELS = 8


def variables_sheet(predictors: Predictors, labeller: Labeller) -> Sheet:
    """Give a number its mean, spread and range, and a factor its counts and shares, by weight."""
    rows: list[Row] = []
    sample, tally = predictors.sample, predictors.tally
    pooled = lumped(sample.spec.design)
    for name in predictors.names[:MOST_VARIABLES]:
        title, values = labeller.column(name), predictors.values[name]
        if factor := pooled.get(name):
            rows += _factor_rows(title, _codes(sample, factor), factor.levels or (), tally)
        elif name in predictors.levels:
            rows += _factor_rows(title, values, predictors.levels[name], tally)
        else:
            rows += _number_rows(title, values, tally)
    unit = "rows" if tally.size == sample.nobs else "trials"
    notes = list(_weight_notes(sample, tally, unit))
    if len(predictors.names) > MOST_VARIABLES:
        notes.append(f"{len(predictors.names) - MOST_VARIABLES:,} more variables are not shown.")
    if predictors.is_thinned:
        notes.append(f"These are of {sample.rows.height:,} rows from all over the data.")
    return Sheet(["Variable", f"Mean (SD), or {unit} (share)", "Range"], rows, notes)


def lumped(design: Design) -> dict[str, Factor]:
    """Find the columns whose rare levels are pooled. A report keeps those levels' names out."""
    return {
        name: factor
        for factor in design.factors.values()
        if factor.levels
        and any(
            isinstance(x, Prepared) and x.function == "lump" for x in walk(factor.expression.node)
        )
        for name in factor.expression.variables
    }


def _codes(sample: ModelFrame, factor: Factor) -> Integers:
    design, known = sample.spec.design, Levels(factor.levels or ())

    def task(part: Part) -> Integers:
        frame = with_predictors(part, design, factor.expression.variables)
        return known.codes(frame.evaluate(factor.expression).as_labels())[part.positions]

    return np.asarray(sample.collect(task))


def _weight_notes(sample: ModelFrame, tally: Tally, unit: str) -> Iterator[str]:
    spec = sample.spec
    if spec.weighting.kind == FREQUENCY or np.array_equal(tally.weights, tally.counts):
        return
    whose = ", so they are the population's" if spec.weighting.kind == SAMPLING else ""
    if spec.extras.weights is not None:
        yield (
            f"Means, SDs and shares are weighted by {spec.extras.weights}{whose}. The numbers of "
            f"{unit} are not weighted."
        )


def _number_rows(title: str, values: Floats, tally: Tally) -> Iterator[Row]:
    gaps = np.isnan(values)
    known, own = values[~gaps], tally[~gaps]
    decimals = decimals_for([own.sd(known)], 3)
    mean, sd = (fixed(x, decimals, 1) for x in (own.mean(known), own.sd(known)))
    range_decimals = decimals if (known % 1).any() else 0
    low, high = (fixed(x, range_decimals, 1) for x in (known.min(), known.max()))
    yield Row([title, f"{mean} ({sd})", f"{low} to {high}"])
    if gaps.any():
        yield _count("missing", gaps, tally)


def _factor_rows(
    title: str, codes: Integers, levels: Sequence[Level], tally: Tally
) -> Iterator[Row]:
    """List the levels with the most weight, in their own order."""
    gaps = codes < 0
    weights = np.bincount(codes[~gaps], tally.weights[~gaps], len(levels))
    shown = np.sort(np.argsort(-weights, kind="stable")[:MOST_LEVELS])
    yield Row([title, "", ""])
    for k in shown:
        yield _count(str(levels[k]), codes == k, tally)
    if len(levels) > MOST_LEVELS:
        yield _count(f"{len(levels) - MOST_LEVELS:,} others", ~gaps & ~np.isin(codes, shown), tally)
    if gaps.any():
        yield _count("missing", gaps, tally)


def _count(name: str, rows: Flags, tally: Tally) -> Row:
    text = f"{tally[rows].size:,} ({tally.mean(rows.astype(np.float64)):.1%})"
    return Row([name, text, ""], is_indented=True)
