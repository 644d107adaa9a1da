"""What the cells of a text file or a sheet look like, before any column has a type."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from surefit.io.numbers import is_missing, marks_for

Record: TypeAlias = tuple[int, list[str]]
"""The number of the line on which it ends, and its cells."""


def is_blank(cells: list[str]) -> bool:
    """Tell an empty row, or one of bare separators."""
    return not "".join(cells).strip()


def is_word(cell: str) -> bool:
    """Tell text from a number, a missing mark, and a placeholder such as `?`."""
    return not (is_missing(cell) or marks_for(cell)) and cell.strip() not in ("?", "-", ".")


def count_filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def count_numbers(cells: Iterable[str]) -> int:
    return sum(bool(marks_for(cell)) for cell in cells)


def count_words(cells: Iterable[str]) -> int:
    return sum(map(is_word, cells))


def shape(cell: str) -> str:
    """Dates and codes recur only in this form."""
    return re.sub("[0-9]+", "9", cell.strip())


def numeric_columns(rows: list[list[str]]) -> list[int]:
    """Find the columns of some full rows that hold more numbers than words."""
    columns = enumerate(zip(*rows, strict=True))
    return [j for j, cells in columns if count_numbers(cells) > count_words(cells)]
