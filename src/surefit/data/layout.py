"""Finding the table among a file's records: below any title, and above no totals."""

from collections import Counter
from dataclasses import dataclass
from statistics import median
from typing import TypeAlias

from surefit.data.numbers import is_missing, marks_for, tidy
from surefit.data.text import is_total
from surefit.errors import DataError, quote

Record: TypeAlias = tuple[int, list[str]]
"""The number of the line on which it ends, and its cells."""

HEAD = 200
"""How many records are looked at."""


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


def _words(cells: list[str]) -> int:
    return sum(not (is_missing(cell) or marks_for(cell)) for cell in cells)


def find_layout(head: list[Record], source: str, row_names: bool) -> Layout:
    """Read the layout off the first records that are not blank.

    With `row_names`, rows may have one more cell than the header, as R's write.table leaves them.
    """
    if not head:
        raise DataError(f"There is no data in {source}: it is empty.")
    rows = [cells for _, cells in head]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    start = next((k for k in range(len(rows) - 1) if not _is_title(rows, k, width)), 0)
    line, first = head[start]
    if not _words(first) and _numbers(first):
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


def _is_title(rows: list[list[str]], k: int, width: int) -> bool:
    cells, below = rows[k], rows[k + 1 :]
    if not _words(cells):
        return False
    full = median(map(_filled, below))
    if _filled(cells) <= full / 2 and not (
        _numbers(below[0]) and len(cells) == width and cells[0] == ""
    ):
        return True
    # A fuller row of words between this one and the numbers is the real header.
    numbers = next((j for j, row in enumerate(below) if _numbers(row) and len(row) == width), 0)
    return any(
        len(row) == width
        and _words(row) == _filled(row)
        and (len(cells) != width or _filled(row) > _filled(cells) + (cells[0] == ""))
        for row in below[:numbers]
    )


def refuse_totals(last: list[str], earlier: list[list[str]], where: str) -> None:
    """Refuse a last row that is labelled as totals, unless that word is usual in its column."""
    for j, cell in enumerate(last):
        usual = any(row != last and row[j : j + 1] == [cell] for row in earlier)
        if is_total(cell) and not usual and _numbers(last):
            raise DataError(
                f"The last row, {where}, is labelled {quote(cell.strip())}, so it looks like a "
                "totals row and not an observation. Delete it."
            )
