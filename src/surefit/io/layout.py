"""Finding the table among a file's records, below any title."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from surefit.errors import DataError, listing
from surefit.io.numbers import Style, is_missing, marks_for, parse_numbers, tidy
from surefit.io.scan import Scan, scan_option

Record: TypeAlias = tuple[int, list[str]]
"""The number of the line on which it ends, and its cells."""

HEAD = 200
"""How many records are looked at."""


_YEAR = re.compile("(?:1[89]|20)[0-9][0-9]")


class EmptyFile(DataError):
    """A file has not even a header."""


@dataclass(frozen=True)
class Layout:
    """Where the data starts, and what its columns are called."""

    names: list[str]
    """One for each cell of a row. A column without a heading has the name ""."""
    after: int
    """The last line before the data."""
    has_header: bool


def is_blank(cells: list[str]) -> bool:
    """Tell an empty row, or one of bare separators."""
    return not "".join(cells).strip()


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _numbers(cells: list[str]) -> int:
    return sum(bool(marks_for(cell)) for cell in cells)


def is_word(cell: str) -> bool:
    """Tell text from a number, a missing mark, and a placeholder such as `?`."""
    return not (is_missing(cell) or marks_for(cell)) and cell.strip() not in ("?", "-", ".")


def _words(cells: list[str]) -> int:
    return sum(map(is_word, cells))


def find_layout(head: list[Record], scan: Scan, row_names: bool) -> Layout:
    """Read the layout off the first records that are not blank.

    With `row_names`, rows may have one more cell than the header, as R's write.table leaves them.
    """
    if not head:
        raise EmptyFile(f"There is no data in {scan.name}: it is empty.")
    rows = [cells for _, cells in head]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    start = next((k for k in range(len(rows) - 1) if not _is_title(head, k, width)), 0)
    line, first = head[start]
    header = scan.header
    if header is None and (header := _is_header(first, rows[start + 1 :])) is None:
        raise DataError(
            f"The first row of {scan.name} ({listing(first, 4)}) could be names or data. Say "
            f"which with {scan_option('header', 'yes')} or {scan_option('header', 'no')}."
        )
    if not header:
        used = [
            any(cell.strip() for row in rows[start:] for cell in row[j : j + 1])
            for j in range(len(first))
        ]
        lead = used.index(True)
        last = len(used) - used[::-1].index(True)
        names = [f"x{j - lead + 1}" if lead <= j < last else "" for j in range(len(first))]
        return Layout(names, head[start - 1][0] if start else 0, has_header=False)
    names, body = [tidy(cell) for cell in first], rows[start + 1 :]
    if body and len(names) > width and not any(names[width:]):
        names = names[:width]
    elif body and len(names) < width:
        if all(is_blank(row[len(names) :]) for row in body):
            names += [""] * (width - len(names))
        elif row_names and len(names) == width - 1:
            names = ["", *names]
    return Layout(names, line, has_header=True)


def _is_header(first: list[str], body: list[list[str]]) -> bool | None:
    """Compare each cell of the first row with those below. Return None if that leaves it open."""
    body = [row for row in body if len(row) == len(first) and row != first]
    if not body:
        return bool(_words(first)) or not _numbers(first)
    numbers, years_below, recurs = [], False, []
    for cell, *below in zip(*([x.strip() for x in row] for row in (first, *body)), strict=True):
        if _numbers(below) <= _words(below):
            if is_word(cell):  # dates and codes recur only in their shape
                recurs.append(_shape(cell) in map(_shape, below))
        elif is_word(cell):
            return True
        elif marks_for(cell):
            numbers.append(cell)
            years_below |= any(map(_YEAR.fullmatch, below))
    if not numbers:
        return 2 * sum(recurs) <= len(recurs)
    if any(recurs):
        return False
    are_years = all(map(_YEAR.fullmatch, numbers)) and len(set(numbers)) == len(numbers)
    if are_years and not years_below and len(numbers) + len(recurs) > 1:
        return True
    if not recurs:  # pandas numbers the columns of a frame without names from 0
        return None if numbers == [str(j) for j in range(len(numbers))] else False
    # Beside a word that is found nowhere else, numbers in order could be doses, ages or days.
    steps = np.diff(parse_numbers(pa.array(numbers), Style()).values)
    return None if (steps > 0).all() or (steps < 0).all() else False


def _shape(cell: str) -> str:
    return re.sub("[0-9]+", "9", cell)


def _is_title(head: list[Record], k: int, width: int) -> bool:
    (line, cells), below = head[k], [row for _, row in head[k + 1 :]]
    if not _words(cells):
        return False
    indexed = len(cells) == width and cells[0] == ""  # an index column has no heading
    if _filled(cells) <= median(map(_filled, below)) / 2 and not (indexed and _numbers(below[0])):
        return True
    # Otherwise it is a title only if a better header lies between it and the numbers.
    data = [row for row in below[-20:] if len(row) == width]
    numeric = [j for j in range(width) if 2 * _numbers([row[j] for row in data]) > len(data)]
    for number, row in head[k + 1 : k + 21]:
        fits = len(row) == width and all(_words([row[j]]) for j in numeric)
        if len(row) == width and _numbers([row[j] for j in numeric]) == len(numeric):
            return False  # the data has begun
        if fits and not _numbers(row):
            apart = number > line + 1 or _numbers(cells)
            if len(cells) != width or _filled(row) + bool(apart) > _filled(cells) + indexed:
                return True
    return False
