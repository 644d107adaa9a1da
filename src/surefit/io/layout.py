"""Finding the table among a file's records, below any title."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import pyarrow as pa

from surefit.errors import DataError, listing
from surefit.io.cells import (
    Record,
    count_filled,
    count_numbers,
    count_words,
    is_blank,
    is_word,
    numeric_columns,
    shape,
)
from surefit.io.numbers import Style, marks_for, means_missing, parse_numbers, tidy
from surefit.io.scan import Scan, scan_option

HEAD = 200
"""How many records are looked at."""

_YEAR = re.compile("(?:1[89]|20)[0-9][0-9]")
_READING = re.compile(r"(?i)\W*[0-9].*|n\.?d\.?|bl?[qdl]+|trace|none|negative|未检出|阴性")
"""What may stand for a number that was measured."""
_LAST_HEADING = re.compile(r"""\{["']ImportId|没有单位""")
"""How the last row of headings begins in the exports of Qualtrics and of CSMAR."""


class EmptyFile(DataError):
    """A file has not even a header."""


@dataclass(frozen=True)
class Layout:
    """Where the data starts, and what its columns are called."""

    names: list[str]
    """One for each cell of a row. A column without a heading has the name ""."""
    header: int | None
    """The line of the names, if there is one."""
    after: int
    """The last line before the data."""
    body: list[Record]
    """The first records of the data."""
    apart: set[int]
    """Those of their lines that follow an empty one."""
    above: int
    """How many records were passed over above the table."""
    headings: list[list[str]] = field(default_factory=list)
    """The records that were passed over between the names and the data."""

    @property
    def titles(self) -> dict[str, str]:
        """Of three header rows, the second says in words what each column is."""
        words = self.headings[0] if len(self.headings) > 1 else []
        found = {
            name: " ".join(x.split()) for name, x in zip(self.names, words, strict=False) if name
        }
        return found if all(found.values()) and len(set(found.values())) > len(found) / 2 else {}


def find_layout(records: Iterable[Record], scan: Scan, row_names: bool) -> Layout:
    """Read the layout off the first records.

    With `row_names`, rows may have one more cell than the header, as R's write.table leaves them.
    """
    first_row, given = scan.first_row or 0, scan.header_line or 0
    head, apart = _head(records, max(first_row, given))
    if not head:
        raise EmptyFile(f"There is no data in {scan.name}: it is empty.")
    if max(first_row, given) > head[-1][0]:
        raise DataError(f"{scan.name} has nothing in or below line {max(first_row, given)}.")
    before = sum(line < first_row for line, _ in head)
    start = sum(line < given for line, _ in head)
    head = _without_notes(head, max(before, start))
    rows = [cells for _, cells in head]
    voters = [row for row in rows[max(before, start) :] if not _is_comment(row)] or rows
    width = Counter(map(len, reversed(voters))).most_common(1)[0][0]
    header = False if first_row and not before else scan.header
    if not given:
        places = range(before or len(rows) - 1)
        start = next((k for k in places if not _is_title(head, k, width, apart)), before)
    line, first = head[start]
    if header is None and (header := _is_header(first, rows[max(start + 1, before) :])) is None:
        raise DataError(
            f"The first row of {scan.name} ({listing(first, 4)}) could be names or data. Say "
            f"which with {scan_option('header', 'yes')} or {scan_option('header', 'no')}."
        )
    if not header or (first_row and start >= before):
        start = before if first_row else start
        after = head[start - 1][0] if start else 0
        names = _numbered(len(rows[start]), rows[start:])
        return Layout(names, None, after, head[start:], apart, start)
    end = before or start + 1 + _further_headings(rows[start + 1 :], width)
    names, headings = _fitted(first, rows[end:], width, row_names), rows[start + 1 : end]
    if headings and len(headings[0]) == len(names):
        names = _with_subheadings(names, list(map(tidy, headings[0])))
    return Layout(names, line, head[end - 1][0], head[end:], apart, start, headings)


def _head(records: Iterable[Record], line: int) -> tuple[list[Record], set[int]]:
    """Return the records that are not blank, to well past a line, and the lines after a blank."""
    head, apart, past = list[Record](), set[int](), 0
    for (_, previous), (number, cells) in itertools.pairwise(itertools.chain([(0, [])], records)):
        if not is_blank(cells):
            head.append((number, cells))
            apart.update([number] if is_blank(previous) else [])
            if (past := past + (number >= line)) == HEAD:
                break
    return head, apart


def _without_notes(head: list[Record], first: int) -> list[Record]:
    """Under a short table, the notes could outvote the rows."""
    found = [k for k in range(first, len(head))[::-1] if count_filled(head[k][1]) > 1]
    last = list(itertools.islice((k for k in found if count_numbers(head[k][1])), 2))
    if len(last) < 2:
        return head
    filled = count_filled(head[last[0]][1])
    return [x for k, x in enumerate(head) if k <= last[0] or count_filled(x[1]) >= filled]


def _numbered(width: int, rows: list[list[str]]) -> list[str]:
    used = [j for j in range(width) if any(count_filled(row[j : j + 1]) for row in rows)]
    return [f"x{j - used[0] + 1}" if used[0] <= j <= used[-1] else "" for j in range(width)]


def _fitted(cells: list[str], body: list[list[str]], width: int, row_names: bool) -> list[str]:
    """Give the names the width of the rows, where the difference holds no data."""
    names = list(map(tidy, cells))
    if body and len(names) > width and not any(names[width:]):
        return names[:width]
    if body and len(names) < width:
        if all(is_blank(row[len(names) :]) for row in body):
            return names + [""] * (width - len(names))
        if row_names and len(names) == width - 1:
            return ["", *names]
    return names


def _with_subheadings(names: list[str], lower: list[str]) -> list[str]:
    """A heading that spans some columns stands in the first, and the row below names each."""
    spanned = [not name and bool(own) for name, own in zip(names, lower, strict=True)]
    pairs = enumerate(zip(names, lower, strict=True))
    return [own if own and any(spanned[j : j + 2]) else name for j, (name, own) in pairs]


def _further_headings(rows: list[list[str]], width: int) -> int:
    """Count the rows below the names that are plainly no data, such as labels or units."""
    rows = list(itertools.takewhile(lambda row: len(row) == width, rows))
    for k, row in enumerate(rows[:2]):
        if _LAST_HEADING.match(row[0]):
            return k + 1
    if not (k := next((k for k, row in enumerate(rows[:6]) if count_numbers(row)), 0)):
        return 0
    below = [set(map(shape, filter(is_word, column))) for column in zip(*rows[k:], strict=True)]
    numeric, plain = numeric_columns(rows[k : k + 40]), []
    for row in rows[:k]:
        words = {x for j in numeric if (x := row[j].strip()) and not means_missing(x)}
        recurs = any(shape(cell) in others for cell, others in zip(row, below, strict=True))
        if recurs or not (words := set(itertools.filterfalse(_READING.fullmatch, words))):
            break
        # One word beside a label, such as "absent", could be a value.
        labels = [cell for j, cell in enumerate(row) if j not in numeric]
        plain.append(len(words) > 1 or (bool(labels) and is_blank(labels)))
    return len(plain) if any(plain) else 0


def _is_header(first: list[str], body: list[list[str]]) -> bool | None:
    """Compare each cell of the first row with those below. Return None if that leaves it open."""
    body = [row for row in body if len(row) == len(first) and row != first]
    if not body:
        return bool(count_words(first)) or not count_numbers(first)
    numbers, years_below, recurs = [], False, []
    for cell, *below in zip(*([x.strip() for x in row] for row in (first, *body)), strict=True):
        if count_numbers(below) <= count_words(below):
            if is_word(cell):
                recurs.append(shape(cell) in map(shape, below))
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


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith("# ")


def _is_title(head: list[Record], k: int, width: int, apart: set[int]) -> bool:
    cells, below = head[k][1], [row for _, row in head[k + 1 :]]
    if not count_words(cells):
        return _numbers_the_columns(cells, below)
    if _is_comment(cells) and len(cells) != width:
        return True
    indexed = len(cells) == width and cells[0] == ""  # an index column has no heading
    if count_filled(cells) <= median(map(count_filled, below)) / 2 and not (
        indexed and count_numbers(below[0])
    ):
        return True
    # Otherwise it is a title only if a better header lies between it and the numbers.
    data = [row for row in below[-20:] if len(row) == width]
    numeric = [j for j in range(width) if 2 * count_numbers([row[j] for row in data]) > len(data)]
    for number, row in head[k + 1 : k + 21]:
        fits = len(row) == width and all(count_words([row[j]]) for j in numeric)
        if len(row) == width and count_numbers([row[j] for j in numeric]) == len(numeric):
            return False  # the data has begun
        if fits and not count_numbers(row):
            is_apart = count_numbers(cells) or any(head[k][0] < x <= number for x in apart)
            if (
                len(cells) != width
                or count_filled(row) + bool(is_apart) > count_filled(cells) + indexed
            ):
                return True
    return False


def _numbers_the_columns(cells: list[str], below: list[list[str]]) -> bool:
    """Tell 1, 2, 3 above a row of names."""
    texts = [cell.strip().removesuffix(".0") for cell in cells if cell.strip()]
    counted = any(texts == [str(j + first) for j in range(len(texts))] for first in (0, 1))
    names = below[0]
    is_named = count_words(names) == count_filled(names) >= max(len(texts), 2)
    return counted and is_named and len(set(names)) > 1 and any(map(count_numbers, below[1:]))
