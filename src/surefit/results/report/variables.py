"""A short description of the variables, on the fitted rows."""

import numpy as np

from surefit.model.grid import Predictors
from surefit.model_frame.labels import Labeller
from surefit.results.sheet import Row, Sheet, decimals_for, fixed

MOST_VARIABLES = 30
MOST_LEVELS = 8


def variables_sheet(predictors: Predictors, labeller: Labeller) -> Sheet:
    """A number gets its mean, spread and range, and a factor its levels' counts.

    None is weighted.
    """
    rows = []
    for name in predictors.names[:MOST_VARIABLES]:
        values, title = predictors.values[name], labeller.column(name)
        if (levels := predictors.levels.get(name)) is None:
            known = values[~np.isnan(values)]
            decimals = decimals_for([known.std()], 3)
            mean, sd = (fixed(x, decimals, 1) for x in (known.mean(), known.std(ddof=1)))
            low, high = (
                fixed(x, decimals * bool((known % 1).any()), 1) for x in (known.min(), known.max())
            )
            rows.append(Row([title, f"{mean} ({sd})", f"{low} to {high}"]))
            rows += [_count("missing", len(values) - len(known), len(values))] * (
                len(known) < len(values)
            )
            continue
        counts = np.bincount(values[values >= 0], minlength=len(levels))
        shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
        lines = [(str(levels[k]), counts[k]) for k in shown]
        if len(levels) > MOST_LEVELS:
            lines.append(
                (f"{len(levels) - MOST_LEVELS:,} others", counts.sum() - counts[shown].sum())
            )
        rows.append(Row([title, "", ""]))
        lines += [("missing", len(values) - counts.sum())] * bool(counts.sum() < len(values))
        rows += [_count(level, n, len(values)) for level, n in lines]
    notes = []
    if (more := len(predictors.names) - MOST_VARIABLES) > 0:
        notes.append(f"{more:,} more variables are not shown.")
    if predictors.is_thinned:
        notes.append(f"These are of {predictors.sample.rows.height:,} rows from all over the data.")
    return Sheet(["Variable", "Mean (SD), or rows (share)", "Range"], rows, notes)


def _count(name: str, rows: int, height: int) -> Row:
    return Row([name, f"{rows:,} ({rows / height:.1%})", ""], is_indented=True)
