"""Noticing a predictor that is valid, but almost surely not what was meant."""

import re
from collections.abc import Callable

import numpy as np

from surefit.arrays import Floats
from surefit.engine.parts import Parts
from surefit.errors import in_formula, quote
from surefit.faults import LEAVE_OUT, Fault
from surefit.io.columns import Seen
from surefit.io.numbers import marks_for
from surefit.io.values import Values

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?id|unnamed: 0|rownames)|.*[a-z](?:Id|ID)"
    r"|.*(?:编号|序号|学号|工号|住院号|病案号|病历号|门诊号|登记号|就诊号|保单号)"
)
_ROW_NAME = re.compile(f"{_ID_NAME.pattern}|(?i:index|row)")
_TIME_NAME = re.compile(
    r"(?i)^t$|(?<![a-z])age|time|trend|period|step|hour|day|date|week|month|quarter|year|[时日天周月季年期龄]"
)


def is_like_an_id(levels: int, height: int) -> bool:
    return levels > max(20, 0.9 * height)


def is_named_id(name: str, distinct: int, rows: int) -> bool:
    """Tell whether a column has an ID's name, and a value for each row or for its few copies."""
    return bool(_ROW_NAME.fullmatch(name)) and distinct > max(5, 0.4 * rows)


def numbers_rows(name: str, values: Values, rows: int, height: int) -> bool:
    """Tell whether a column counts the rows, but not as time does, or is a whole-numbered ID.

    The `values` are of some `rows` of a table of that `height`.
    """
    is_dense = rows > max(20, 0.3 * (values.high - values.low))
    may_count = is_dense and values.low >= 0 and values.high < 1.5 * height
    may_count &= not _TIME_NAME.search(name)
    if not (may_count or _ROW_NAME.fullmatch(name)) or values.parts.run(
        lambda x: int((x % 1).any())
    ):
        return False
    distinct = values.count_distinct()
    return is_named_id(name, distinct, rows) or (may_count and distinct > 0.97 * rows)


def check_column(
    name: str, found: Seen | str | None, numbers: Callable[[], Parts[Floats]], height: int
) -> Fault | None:
    """Judge a column that stands bare in a formula. C() or I() overrules this.

    `found` is its levels, or for numbers any doubt that arose in reading them.
    """
    column, written = f"Column {quote(name)}", in_formula(name)
    as_levels = f"To make levels of them, write C({written})."
    as_numbers = f"To use them as amounts, write I(+{written})."
    leave_out = f"If it is one, leave it out, as in ~ . - {written}."
    if isinstance(found, str):
        return Fault(name, "Codes or amounts", f"{column} {found}.", f"{as_numbers} {as_levels}")
    if not found:
        if not (_ID_NAME.fullmatch(name) and height > 5 and _all_different_integers(numbers())):
            return None
        problem = f"{column} has a different whole number in every row, like an ID."
        return Fault(name, "IDs", problem, f"{leave_out} {as_numbers} {as_levels}", LEAVE_OUT)
    if found.order is not None:
        return None
    if all(marks_for(str(level)) for level in found.levels):
        problem = f"{column} holds numbers, but another term takes them as levels, just as typed."
        return Fault(name, "Codes or amounts", problem, f"{as_numbers} {as_levels}")
    if is_like_an_id(len(found.levels), height):
        problem = (
            f"{column} has {len(found.levels):,} different values in {height:,} rows, like an ID."
        )
        return Fault(name, "IDs", problem, f"{leave_out} {as_levels}", LEAVE_OUT)
    return None


def _all_different_integers(parts: Parts[Floats]) -> bool:
    if parts.run(lambda x: int((x % 1).any() or len(np.unique(x)) < len(x))):
        return False
    values = Values(parts)
    return len(parts) == 1 or values.count_distinct() == values.size
