"""A short description of the variables, on the fitted rows."""

from collections.abc import Iterator

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.io import Level
from surefit.model.grid import Predictors
from surefit.model_frame.labels import Labeller
from surefit.results.sheet import Row, Sheet, decimals_for, fixed

MOST_VARIABLES = 30
MOST_LEVELS = 8


def variables_sheet(predictors: Predictors, labeller: Labeller) -> Sheet:
    """Give a number its mean, spread and range, and a factor its counts. Weights are ignored."""
    rows: list[Row] = []
    for name in predictors.names[:MOST_VARIABLES]:
        title, values = labeller.column(name), predictors.values[name]
        levels = predictors.levels.get(name)
        if levels is None:
            rows += _number_rows(title, values)
        else:
            rows += _factor_rows(title, values, levels)
    notes = []
    if len(predictors.names) > MOST_VARIABLES:
        notes.append(f"{len(predictors.names) - MOST_VARIABLES:,} more variables are not shown.")
    if predictors.is_thinned:
        notes.append(f"These are of {predictors.sample.rows.height:,} rows from all over the data.")
    return Sheet(["Variable", "Mean (SD), or rows (share)", "Range"], rows, notes)


def _number_rows(title: str, values: Floats) -> Iterator[Row]:
    known = values[~np.isnan(values)]
    decimals = decimals_for([known.std()], 3)
    mean, sd = (fixed(x, decimals, 1) for x in (known.mean(), known.std(ddof=1)))
    range_decimals = decimals if (known % 1).any() else 0
    low, high = (fixed(x, range_decimals, 1) for x in (known.min(), known.max()))
    yield Row([title, f"{mean} ({sd})", f"{low} to {high}"])
    if len(known) < len(values):
        yield _count("missing", len(values) - len(known), len(values))


def _factor_rows(title: str, codes: Integers, levels: list[Level]) -> Iterator[Row]:
    """List the commonest levels, in their own order."""
    height = len(codes)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
    yield Row([title, "", ""])
    for k in shown:
        yield _count(str(levels[k]), counts[k], height)
    if len(levels) > MOST_LEVELS:
        others = counts.sum() - counts[shown].sum()
        yield _count(f"{len(levels) - MOST_LEVELS:,} others", others, height)
    if counts.sum() < height:
        yield _count("missing", height - counts.sum(), height)


def _count(name: str, rows: int, height: int) -> Row:
    return Row([name, f"{rows:,} ({rows / height:.1%})", ""], is_indented=True)
