"""Lift, and actual against expected, for a fit or a premium."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from surefit.analysis import experience
from surefit.analysis.experience import Experience
from surefit.analysis.in_force import in_force
from surefit.errors import FormulaError, option
from surefit.model.fitted import Fitted
from surefit.model_frame.frame import ModelFrame
from surefit.results import answers
from surefit.wording import counted, say

Measure: TypeAlias = Callable[[Any, str, Sequence[str]], tuple[ModelFrame, Experience]]
"""Takes some data, what to do with new levels, and any further columns to read."""


def lift_table(
    fitted: Fitted,
    measure: Measure,
    data: Any,
    against: Any,
    against_as: str | None,
    bins: int,
    unseen: str,
) -> pd.DataFrame:
    """`against` may be a column's name, or anything that can measure the same rows."""
    if not (isinstance(against, str | None) or hasattr(against, "_measured")):
        raise FormulaError("against= takes another fit or premium, or the name of a column.")
    if against_as and not isinstance(against, str):
        raise FormulaError(f"{option('against_as')} goes with a column in {option('against')}.")
    (rows, own), other = measure(data, unseen, [against] if isinstance(against, str) else []), None
    notes: list[str] = []
    if isinstance(against, str):
        own, other, notes = in_force(rows, own, against, against_as)
    elif against is not None:
        others, other = against._measured(data, unseen, [])
        if rows.row_counts.height == others.row_counts.height:
            own, other, lacking = _on_shared_rows((rows, own), (others, other))
            if lacking:
                notes = [
                    say("{} that one model cannot score are left out.", counted(lacking, "row"))
                ]
    table = experience.lift(own, bins, other)
    table.attrs["notes"] += notes
    table.attrs["other"] = against if isinstance(against, str) else None
    return answers.of_experience(fitted, table, is_lift=True)


def _on_shared_rows(*sides: tuple[ModelFrame, Experience]) -> tuple[Experience, Experience, int]:
    """Keep the rows of a table that both models score, and count the others."""
    ours, theirs = (rows.positions[own.exposure > 0] for rows, own in sides)
    shared = np.intersect1d(ours, theirs)
    first, second = (own.at(np.isin(rows.positions, shared)) for rows, own in sides)
    return first, second, len(np.union1d(ours, theirs)) - len(shared)
