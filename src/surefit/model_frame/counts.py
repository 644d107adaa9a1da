"""Counting the rows that a fit can use, and refusing too few."""

from surefit.engine.parts import Parts
from surefit.errors import DataError, count, quote, spell
from surefit.faults import Fault
from surefit.formula.design import Design
from surefit.formula.frame import Frame
from surefit.model_frame.frame import RowCounts


def _missing_counts(row_counts: RowCounts) -> str:
    return ", ".join(f"{quote(name)} lacks {n:,}" for name, n in row_counts.missing.most_common(5))


def count_rows(frames: Parts[Frame]) -> RowCounts:
    """Count the rows, and refuse data that has none to use."""
    row_counts = frames.run(RowCounts.of)
    if not row_counts.height:
        raise DataError("The data has no rows.")
    if not row_counts.complete:
        problem = (
            f"No rows are left: each of the {row_counts.height:,} has a missing value "
            f"({_missing_counts(row_counts)})."
        )
        advice = "Leave out a column that is mostly empty, or keep its gaps with fill(column)."
        error = Fault(
            row_counts.missing.most_common(1)[0][0], "No complete rows", problem, advice
        ).error()
        error.columns = list(row_counts.missing)
        raise error
    if not row_counts.counted:
        raise DataError("No rows are left: every complete row has zero weight, trials or exposure.")
    return row_counts


def too_few_rows(design: Design, row_counts: RowCounts) -> DataError:
    dropped = ""
    if row_counts.missing:
        dropped = f" without missing values ({_missing_counts(row_counts)})"
    return design.too_wide(
        f"The design has {count(design.listed, 'column')} but only "
        f"{count(row_counts.counted, 'row')}{dropped}, so only a penalty could fit them all: "
        f"{spell('penalty=surefit.ElasticNet()', '--alpha cv')}."
    )
