"""Refusing training data that is valid, but almost surely not what was meant."""

import re

import numpy as np

from surefit.arrays import Floats
from surefit.data import ArrayTable, Column, Labels, Numbers
from surefit.data.totals import is_total, totals_error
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
    """Refuse a row that sums up others, by its label and its numbers or by its numbers alone."""
    table = frame.table
    columns = [c.values for c in frame.columns.values() if isinstance(c, Numbers) and not c.boolean]
    if not columns or table.height < 3 or isinstance(table, ArrayTable):
        return
    labelled, start = table.summary_rows(), 0
    for row, label in labelled.items():
        runs = slice(start, row), slice(0, row), slice(row + 1, None)
        matches = [any(_sums_up(x[row], x[run], 1e-3, means=True) for run in runs) for x in columns]
        alone = len(labelled) == 1 and (row == 0 or row >= table.height - 5)
        certain = (any(matches) or alone) if is_total(label) else all(matches)
        if certain and (frame.counted is None or frame.counted[row]):
            raise totals_error(table.locate(row), f"is labelled {quote(label)}")
        start = row + 1
    row = int(np.argmax(np.nan_to_num(abs(columns[0]))))
    if (
        len(columns) > 1
        and table.height > 5
        and all(_sums_up(x[row], np.delete(x, row), 1e-6) for x in columns)
    ):
        raise totals_error(table.locate(row), "is the sum of the other rows in every column used")


def _sums_up(value: float, others: Floats, tolerance: float, means: bool = False) -> bool:
    total = np.nansum(others, dtype=np.float64)
    targets = [total, total / max(len(others), 1)][: 1 + means]
    near = any(abs(value - target) < tolerance * abs(target) for target in targets)
    return near and int(np.count_nonzero(others)) > 2 - means
