"""Telling the notes below a table from its last rows. A line that could be a row stays one."""

import re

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
from surefit.io.layout import Layout

_LABEL = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|last updated?|quellen?|anmerkung(?:en)?|fuente"
    r"|fonte|notas?|[备備附]?[注註][释釋]?|[说說]明|(?:资料|資料|数据|數據)?[来來]源)\s*\d*\s*[:：]",
    re.IGNORECASE,
)
_SIGN = re.compile(
    r"[*†‡#©※①-⑨]|[(\[（]\w{1,2}[)\]）]\s*\w|\d\d?[.)、]?\s+\w+ \w|copyright", re.IGNORECASE
)


class Notes:
    """Judges the last lines by the first rows."""

    def __init__(self, layout: Layout) -> None:
        self.width = len(layout.names)
        self.lead = next((j for j, name in enumerate(layout.names) if name), 0)
        full = [(line, row) for line, row in layout.body if len(row) == self.width]
        full = [(line, row) for line, row in full if count_filled(row) > 1] or full
        self.numeric = numeric_columns([row for _, row in full[:40]])
        rows = [(line, row) for line, row in full if self._could_be_row(row)]
        self.labels = {shape(cell) for _, row in rows for cell in row[: self.lead + 1]}
        self.longest = max((len(x) for _, row in rows for x in row[: self.lead + 1]), default=0)
        self.has_gaps = any(line in layout.apart for line, _ in rows[1:])

    def among(self, tail: list[Record]) -> list[Record]:
        """Return the notes with which some records end."""
        first = len(tail)
        for k, (_, cells) in reversed(list(enumerate(tail))):
            if is_blank(cells):
                continue
            if self._is_labelled(cells):
                first = k
            elif self._could_be_row(cells):
                break
            elif self._begins_notes(cells, apart=k > 0 and is_blank(tail[k - 1][1])):
                first = k
        return [record for record in tail[first:] if not is_blank(record[1])]

    def _is_full(self, cells: list[str]) -> bool:
        return len(cells) == self.width and count_filled(cells) > max(self.width / 2, 1)

    def _could_be_row(self, cells: list[str]) -> bool:
        values = [cells[j] for j in self.numeric if j < len(cells)]
        return count_numbers(values) + self._is_full(cells) > count_words(values)

    def _is_labelled(self, cells: list[str]) -> bool:
        if not _LABEL.match("".join(cells).strip()):
            return False
        is_prose = len(cells) != self.width or any(x.startswith(" ") for x in cells[1:2])
        return is_prose or not self._could_be_row(cells)

    def _begins_notes(self, cells: list[str], apart: bool) -> bool:
        """A row that is cut short, or has only its label, is like the labels above it."""
        text = "".join(cells[: self.lead + 1]).strip()
        if self.width == 1 or not is_word(text) or (count_numbers(cells) and self._is_full(cells)):
            return False
        if any(label.startswith(shape(text)) for label in self.labels):
            return False
        is_signed = _SIGN.match(text) and not any(map(_SIGN.match, self.labels))
        is_long = len(text) > 2 * max(self.longest, 5) and not text.replace(" ", "").isalpha()
        is_long |= len(text) > 3 * max(self.longest, 10)
        return bool(is_signed or is_long or (apart and not self.has_gaps))
