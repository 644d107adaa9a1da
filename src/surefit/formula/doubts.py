"""Refusing training data that is valid, but almost surely not what was meant."""

import re

import numpy as np

from surefit.data import ArrayTable, Column, Labels, Numbers
from surefit.errors import DataError, in_formula, quote
from surefit.formula.interpreter import Interpreter

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?id|unnamed: 0|rownames)|.*[a-z](?:Id|ID)|.*(?:编号|序号|学号|工号)"
)


def refuse_doubtful(name: str, column: Column, frame: Interpreter) -> None:
    """Refuse a bare predictor that looks like an ID, or like codes. C() or I() overrules this."""
    height, written = frame.table.height, in_formula(name)
    advice = f"Leave it out (`. - {written}` in a formula with a dot)."
    if isinstance(column, Labels):
        if column.declared or len(column.levels) <= max(20, 0.9 * height):
            return
        problem = f"has {len(column.levels):,} different values in {height:,} rows, like an ID"
    elif column.doubt:
        problem, advice = column.doubt, f"To use them as amounts, write I(+{written})."
    elif _ID_NAME.fullmatch(name) and height > 5 and _all_different_integers(column):
        problem = "has a different whole number in every row, like an ID"
        advice += f" To use it as an amount, write I(+{written})."
    else:
        return
    raise DataError(
        f"Column {quote(name)} {problem}. {advice} To make levels of them, write C({written}).",
        [name],
    )


def _all_different_integers(column: Numbers) -> bool:
    values = column.values
    return not (values % 1).any() and len(np.unique(values)) == len(values)


def refuse_totals_row(frame: Interpreter) -> None:
    """Refuse a last row that is, in every numeric column used, the sum of the rows above it."""
    columns = {n: c.values for n, c in frame.columns.items() if isinstance(c, Numbers)}
    height = frame.table.height
    if len(columns) < 2 or height < 6 or isinstance(frame.table, ArrayTable):
        return
    for values in columns.values():
        total = np.nansum(values[:-1], dtype=np.float64)
        if not (abs(values[-1] - total) < 1e-6 * abs(total) and np.count_nonzero(values[:-1]) > 2):
            return
    raise DataError(
        f"The last row, {frame.table.locate(height - 1)}, is the sum of all the others, so it "
        "looks like a totals row and not an observation. Delete it.",
        columns,
    )
