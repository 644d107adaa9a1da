"""Refusing training data that is valid, but almost surely not what was meant."""

import bisect
import itertools
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.data import Numbers
from surefit.data.batch import Batch
from surefit.data.columns import Seen
from surefit.data.numbers import marks_for
from surefit.data.totals import is_total, totals_error
from surefit.data.values import Values
from surefit.errors import DataError, in_formula, quote
from surefit.formula.interpreter import Interpreter
from surefit.runners.parts import Parts

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?id|unnamed: 0|rownames)|.*[a-z](?:Id|ID)|.*(?:编号|序号|学号|工号)"
)


def refuse_doubtful(
    name: str, seen: Seen | None, doubt: str | None, frames: Parts[Interpreter], height: int
) -> None:
    """Refuse a bare predictor that looks like an ID, or like codes. C() or I() overrules this."""
    written = in_formula(name)
    advice = f"Leave it out (`. - {written}` in a formula with a dot)."
    if seen and seen.order is None and all(marks_for(str(level)) for level in seen.levels):
        problem = "holds numbers, but another term takes them as levels, just as typed"
        advice = f"Where it stands alone, write I(+{written}) for the amounts."
    elif seen:
        if seen.order is not None or len(seen.levels) <= max(20, 0.9 * height):
            return
        problem = f"has {len(seen.levels):,} different values in {height:,} rows, like an ID"
    elif doubt:
        problem, advice = doubt, f"To use them as amounts, write I(+{written})."
    elif _ID_NAME.fullmatch(name) and height > 5 and _all_different_integers(frames, name):
        problem = "has a different whole number in every row, like an ID"
        advice += f" To use it as an amount, write I(+{written})."
    else:
        return
    raise DataError(
        f"Column {quote(name)} {problem}. {advice} To make levels of them, write C({written}).",
        [name],
    )


def _all_different_integers(frames: Parts[Interpreter], name: str) -> bool:
    parts = frames.map(lambda frame: np.asarray(cast(Numbers, frame.columns[name]).values, float))
    if parts.run(lambda x: int((x % 1).any() or len(np.unique(x)) < len(x))):
        return False
    values = Values(parts)
    return len(parts) == 1 or values.count_distinct() == values.size


def _amounts(frame: Interpreter) -> list[Numbers]:
    return [c for c in frame.columns.values() if isinstance(c, Numbers) and not c.boolean]


class _Glance(NamedTuple):
    """A part's labelled rows, and the first column's total and its largest value, with its row."""

    file: str
    height: int
    labelled: dict[int, str]
    total: float
    peak: float
    row: int


def _glance(frame: Interpreter) -> _Glance | None:
    if not (columns := _amounts(frame)) or not frame.table.folds_case:
        return None
    if not len(x := np.asarray(columns[0].values)):
        return None
    x = x if columns[0].finite else np.nan_to_num(x, posinf=0.0, neginf=0.0)
    row = max(int(x.argmax()), int(x.argmin()), key=lambda k: abs(float(x[k])))
    table, total = frame.table, x.sum(dtype=np.float64)
    file = table.source if isinstance(table, Batch) and table.folds_case else ""
    return _Glance(file, len(x), table.summary_rows(), total, float(x[row]), row)


def refuse_totals_row(frames: Parts[Interpreter]) -> None:
    """Refuse a row that sums up others, by its label and its numbers or by its numbers alone."""
    numbered = ((k, glance) for k, glance in enumerate(frames.listed(_glance)) if glance)
    for _, pairs in itertools.groupby(numbered, lambda pair: pair[1].file):
        numbers, glances = zip(*pairs, strict=True)
        _refuse_within_a_file(frames.only(numbers), glances)


def _refuse_within_a_file(frames: Parts[Interpreter], glances: Sequence[_Glance]) -> None:
    starts = [0, *itertools.accumulate(glance.height for glance in glances)]
    if (height := starts[-1]) < 3:
        return
    pairs = list(zip(starts, glances, strict=False))
    labelled = {start + row: text for start, g in pairs for row, text in g.labelled.items()}
    start, top = max(pairs, key=lambda pair: abs(pair[1].peak))
    doubled = abs(sum(g.total for g in glances) - 2 * top.peak) < 2e-6 * abs(top.peak)
    if not (rows := sorted({*labelled, *[start + top.row] * bool(doubled and height > 5)})):
        return
    # For each of those rows and each column: its value, and what the rows before it add up to.
    values, before, counted = frames.run(partial(_ledger, rows=np.array([*rows, height])), starts)

    def refuse(row: int, why: str) -> DataError:
        k = bisect.bisect(starts, row) - 1
        local = row - starts[k]
        return totals_error(frames.only([k]).run(lambda frame: frame.table.locate(local)), why)

    previous = np.zeros_like(before[0])
    for k, row in enumerate(rows):
        after = before[-1] - before[k] - values[k]
        if label := labelled.get(row):
            runs = before[k] - previous, before[k], after
            matches = np.any([_sums_up(values[k, 0], run, 1e-3, means=True) for run in runs], 0)
            alone = len(labelled) == 1 and (row == 0 or row >= height - 5)
            if counted[k] and ((matches.any() or alone) if is_total(label) else matches.all()):
                raise refuse(row, f"is labelled {quote(label)}")
            previous = before[k] + values[k]
        bare = row == start + top.row and height > 5 and values.shape[2] > 1
        if bare and _sums_up(values[k, 0], before[k] + after, 1e-6).all():
            raise refuse(row, "is the sum of the other rows in every column used")


def _ledger(frame: Interpreter, start: int, rows: Integers) -> tuple[Floats, Floats, Floats]:
    """Sums come in threes: of the values, of those that are not zero, and of the rows."""
    height, columns = frame.table.height, _amounts(frame)
    local, here = (rows - start).clip(0, height), (rows >= start) & (rows < start + height)
    values, before = np.zeros((2, len(rows), 3, len(columns)))
    for j, column in enumerate(columns):
        x = np.nan_to_num(np.asarray(column.values, np.float64), posinf=0.0, neginf=0.0)
        for k, each in enumerate((x, x != 0, np.ones(height))):
            values[here, k, j] = each[local[here]]
            before[:, k, j] = np.append(0.0, each.cumsum())[local]
    counted = np.zeros(len(rows))
    counted[here] = 1 if frame.counted is None else frame.counted[local[here]]
    return values, before, counted


def _sums_up(values: Floats, others: Floats, tolerance: float, means: bool = False) -> Flags:
    total, nonzero, rows = others
    targets = np.array([total, total / rows.clip(1)][: 1 + means])
    near: Flags = (abs(values - targets) < tolerance * abs(targets)).any(axis=0)
    return near & (nonzero > 2 - means)
