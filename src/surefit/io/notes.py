"""Telling the notes below a table from its last rows. A line that could be a row stays one."""

import re
from functools import cached_property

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
    r"[*†‡#©※①-⑨]|[(\[（]\w{1,2}[)\]）]\s*\w|\d\d?[.)、]?\s+\w+ \w|[\W_]{3,}$|\(\d+ rows|copyright",
    re.IGNORECASE,
)
_READING = re.compile(r"\W*\d\S*\s*")


class Notes:
    """Judges the last lines by the first rows."""

    def __init__(self, layout: Layout) -> None:
        self.width = len(layout.names)
        self.lead = next((j for j, name in enumerate(layout.names) if name), 0)
        whole = [record for record in layout.body if len(record[1]) == self.width]
        self.first = [record for record in whole if count_filled(record[1]) > 1] or whole
        self.numeric = numeric_columns([row for _, row in self.first[:20]])
        self.apart = layout.apart

    @cached_property
    def rows(self) -> list[Record]:
        """Under a short table, the first records include the notes. These do not."""
        return [record for record in self.first if self._has_values(record[1])]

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

    def _has_values(self, cells: list[str]) -> bool:
        values = [cells[j] for j in self.numeric if j < len(cells)]
        return count_numbers(values) + self._is_full(cells) > count_words(values)

    def _could_be_row(self, cells: list[str]) -> bool:
        """A row may lack its numbers, or have words for them. A note has no cells beside words."""
        if len(cells) != self.width or count_filled(cells) < 2:
            return self._has_values(cells)
        words = count_words([cells[j] for j in self.numeric if not _READING.fullmatch(cells[j])])
        return self._has_values(cells) or not words or count_filled(cells) > words + 1

    def _is_labelled(self, cells: list[str]) -> bool:
        if not _LABEL.match("".join(cells).strip()):
            return False
        is_prose = len(cells) != self.width or any(x.startswith(" ") for x in cells[1:2])
        return is_prose or not self._has_values(cells)

    def _begins_notes(self, cells: list[str], apart: bool) -> bool:
        """A row that is cut short, or has only its label, is like the labels above it."""
        text = "".join(cells[: self.lead + 1]).strip()
        if self.width == 1 or not is_word(text) or (count_numbers(cells) and self._is_full(cells)):
            return False
        labels = {shape(cell) for _, row in self.rows for cell in row[: self.lead + 1]}
        if any(label.startswith(shape(text)) for label in labels):
            return False
        is_signed = _SIGN.match(text) and not any(map(_SIGN.match, labels))
        is_long = len(text) > 2 * max([12, *map(len, labels)])
        is_apart = apart and not any(line in self.apart for line, _ in self.rows[1:])
        return bool(is_signed or is_long or is_apart)
