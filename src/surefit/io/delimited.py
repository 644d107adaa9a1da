"""Text files: CSV and its relatives, gzipped or not.

Arrow parses the rows. The csv module reads the first few, to find the header, and otherwise only
chunks in which the lines are not simply the rows: to number them, or to point at an error.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from surefit.errors import DataError, count, option
from surefit.io.encodings import encoding_of, open_bytes, telling_words
from surefit.io.layout import HEAD, Record, is_blank, is_word
from surefit.io.numbers import marks_for
from surefit.io.records import RecordFile, Run
from surefit.io.scan import Scan

SMALLEST_CHUNK, LARGEST_CHUNK = 100_000, 2**23
LONGEST_LINE = 2**22
_QUOTED = r'"(?:[^"]|"")*"'


class TextFile(RecordFile):
    """chardet finds the encoding, and CleverCSV the separator."""

    unit = "line"

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        self.encoding = scan.encoding or encoding_of(telling_words(scan)) or ""
        with self._text() as text:
            head = list(itertools.islice(filter(str.strip, self._lines(text)), HEAD))
        if head and head[0].count("\0") > 1:
            raise self._not_text()
        self.line_length = max(sum(map(len, head[1:])) / max(len(head) - 1, 1), 2)
        self.separator = mark = scan.separator or _separator(head[:40])
        self.spaced = mark + " " in "".join(head[:1]) or mark + ' "' in "".join(head) or mark == " "
        with self._text() as text:
            records = (record for record, _ in self._records(self._lines(text), 0))
            self.lay_out(records, None if mark == ";" else ".", row_names=mark in " \t")
        self.quoted = self._quoted_columns(head[self.layout.has_header :])
        if not "".join(self.names).isascii() and not self.encoding.startswith("utf"):
            self.hint += (
                f" The file was read as {self.encoding}; {option('encoding')} changes that."
            )

    def _quoted_columns(self, lines: list[str]) -> set[int]:
        """Find the columns in which a bare NA cannot be a word, since words are quoted, as by R."""
        rows = (line.split(None if self.separator == " " else self.separator) for line in lines)
        cells = {
            (j, x.strip()) for row in rows if len(row) == self.width for j, x in enumerate(row)
        }
        if not any(re.fullmatch(_QUOTED, x) and x != '""' for _, x in cells):
            return set()
        return set(range(self.width)) - {j for j, x in cells if x[:1] != '"' and is_word(x)}

    def _not_text(self) -> DataError:
        return DataError(
            f"Cannot read {self.scan.name}: it is a binary file of an unknown kind, or text in an "
            f"unknown encoding. If it is text, name the encoding with {option('encoding')}."
        )

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        if not self.encoding:
            raise self._not_text()
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with (
            open_bytes(self.scan) as stream,
            io.TextIOWrapper(stream, encoding, newline="") as text,
        ):
            try:
                yield text
            except UnicodeError:
                raise DataError(
                    f"Cannot read {self.scan.name}: it is not valid {self.encoding} text "
                    f"throughout. Name its encoding with {option('encoding')}."
                ) from None

    def _lines(self, text: TextIO) -> Iterator[str]:
        while line := text.readline(LONGEST_LINE):
            self._refuse_long(len(line))
            yield line

    def _refuse_long(self, length: int) -> None:
        if length >= LONGEST_LINE:
            limit = f"{LONGEST_LINE:,} characters, which is the limit"
            raise DataError(f"A line of {self.scan.name} has over {limit}.")

    def memory(self, columns: int) -> float:
        # The text of the columns and then their numbers. Text shrinks to a quarter in gzip.
        with open_bytes(self.scan) as stream:
            size = self.scan.path.stat().st_size * (
                1 if isinstance(stream, io.BufferedReader) else 4
            )
        return (size + 12 * self.width * size / self.line_length) * columns / self.width

    def _records(self, lines: Iterable[str], before: int) -> Iterator[tuple[Record, str]]:
        """Yield each record with its text, after `before` lines."""
        raw: list[str] = []

        def noted() -> Iterator[str]:
            for line in lines:
                raw.append(
                    line.replace("\t", " ").strip() + "\n" if self.separator == " " else line
                )
                yield raw[-1]

        options: dict[str, Any] = {"delimiter": self.separator, "skipinitialspace": self.spaced}
        try:
            for cells in csv.reader(noted(), **options):
                if len(raw) > 1:
                    # A value may span lines, but not if it ends untidily or they look like rows.
                    list(csv.reader(raw, strict=True, **options))
                    shapes = {
                        tuple(bool(marks_for(x)) for x in r.split(self.separator)) for r in raw
                    }
                    if len(shapes) == 1 and len(shape := shapes.pop()) == len(cells) and any(shape):
                        raise csv.Error
                yield (before := before + len(raw), cells), "".join(raw)
                raw.clear()
        except csv.Error:
            raise DataError(
                f"Cannot read line {before + 1} of {self.scan.name}: a value runs on over the rows "
                f"below, or past {csv.field_size_limit():,} characters. Look there for a quotation "
                "mark that is never closed."
            ) from None

    def runs(self, columns: Sequence[int], rows: int) -> Iterator[Run]:
        size = min(max(int(rows * self.line_length), SMALLEST_CHUNK), LARGEST_CHUNK)
        with self._text() as text:
            done = sum(1 for _ in itertools.islice(self._lines(text), self.layout.after))
            while lines := text.readlines(size):
                while lines[-1].isspace() and (line := text.readline()):
                    lines.append(line)
                self._refuse_long(max(map(len, lines)))
                texts, numbers = self._not_empty(lines, np.arange(len(lines)) + done + 1)
                last, done = done, done + len(lines)
                if texts and not (arrays := self._parsed(texts, columns, simple=True)):
                    texts, numbers = self._rows(
                        itertools.chain(lines, self._lines(text)), last, done
                    )
                    done = numbers[-1]
                    texts, numbers = self._not_empty(texts, numbers)
                    arrays = self._parsed(texts, columns, simple=False)
                if texts:
                    tail = (cells for (_, cells), _ in self._records(texts[-3:], numbers[-1] - 1))
                    yield Run(arrays, numbers, list(zip(numbers[-3:], tail, strict=True)))

    def _not_empty(self, texts: list[str], numbers: Any) -> tuple[list[str], Any]:
        if self.width == 1:  # there an empty line between values can only be a missing one
            height = next((k + 1 for k in reversed(range(len(texts))) if texts[k].strip()), 0)
            return texts[:height], numbers[:height]
        filler = f'{self.separator}" \t\r\n\xa0\u3000'
        kept = [k for k, text in enumerate(texts) if text.lstrip(filler)]
        return (
            (texts, numbers)
            if len(kept) == len(texts)
            else ([texts[k] for k in kept], numbers[kept])
        )

    def _rows(self, lines: Iterable[str], before: int, end: int) -> tuple[list[str], Any]:
        """Return the text and the number of each row, up to line `end` or just past it."""
        texts, numbers = [], []
        for (line, cells), text in self._records(lines, before):
            if len(cells) != self.width and not is_blank(cells):
                more = len(cells) > self.width
                raise DataError(
                    f"The rows of {self.scan.name} are ragged: line {line} has "
                    f"{count(len(cells), 'field')} where {self.width:,} are expected. "
                    f"{'Quote any value that holds the separator' if more else 'Complete it'}, or "
                    f"name the right separator with {option('separator')}."
                )
            texts.append("\n" if is_blank(cells) and len(cells) != self.width else text)
            numbers.append(line)
            if line >= end:
                break
        return texts, np.array(numbers)

    def _parsed(self, rows: list[str], columns: Sequence[int], simple: bool) -> list[Any]:
        """Return the columns. If each text is just hoped to be a `simple` row, return [] if not."""
        from pyarrow import csv as arrow

        text, mark = self._for_arrow("".join(rows))
        names, content = [str(j) for j in range(self.width)], text.encode(errors="replace")
        wanted = [names[j] for j in columns]
        try:
            table = arrow.read_csv(
                pa.BufferReader(content),
                arrow.ReadOptions(
                    column_names=names, block_size=max(2**20, 8 * max(map(len, rows)))
                ),
                arrow.ParseOptions(
                    delimiter=mark, newlines_in_values=not simple, ignore_empty_lines=False
                ),
                arrow.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    null_values=["NA"],
                    strings_can_be_null=bool(self.quoted),
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            table = None
        if table is None or len(table) != len(rows) or (simple and rows[-1].count('"') % 2):
            if simple:
                return []
            raise DataError(f"Cannot read {self.scan.name}: its quotation marks do not pair up.")
        pairs = zip(columns, table.columns, strict=True)
        return [x.fill_null("NA") if x.null_count and j not in self.quoted else x for j, x in pairs]

    def _for_arrow(self, text: str) -> tuple[str, str]:
        """Arrow needs one ASCII character between cells, and no space before a quotation mark."""
        mark = re.escape(self.separator)
        if self.separator == " ":
            text, mark = re.sub(r"(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n])", "", text), r"[ \t]+"
        elif self.separator.isascii() and not self.spaced:
            return text, self.separator
        cells = re.compile(rf"(?:^|(?<=[\r\n])|({mark}) *)({_QUOTED})|({mark}) *")
        if '"' not in text:
            return re.sub(f"{mark} *", "\x1f", text), "\x1f"
        return cells.sub(lambda x: ("\x1f" if x[1] or x[3] else "") + (x[2] or ""), text), "\x1f"


def _separator(head: list[str]) -> str:
    from clevercsv import Detector

    lines = [line[:2000].rstrip("\r\n").replace("\0", "") + "\n" for line in head]
    sizes = itertools.accumulate(map(len, lines))  # the time grows with the size of the sample
    sample = "".join(lines[: max(sum(size < 2000 for size in sizes), 12)])
    dialect = Detector().detect(sample, delimiters=list(",;\t| ")) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    # Under a header of one word, "New York" or "1,5" is a single value.
    if head and separator not in head[0].strip() and len(head[0].split()) == 1:
        decimals = all(marks_for(line) for line in head[1:])
        return "," if separator == " " else ";" if separator == "," and decimals else separator
    return separator
