"""Text files: CSV and its relatives, gzipped or not."""

import csv
import functools
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.arrays import Integers
from surefit.data.encodings import CHUNK, guess_encoding, open_bytes
from surefit.data.layout import Record, is_blank
from surefit.data.numbers import marks_for
from surefit.data.records import RecordFile, Run
from surefit.data.scan import Scan
from surefit.data.totals import SUMMARIES, TOTALS
from surefit.errors import DataError, option

LARGEST_CHUNK = 2**23
LONGEST_LINE = 2**22
QUICK_FROM = 100_000
"""Bytes from which Arrow's parser is tried."""


class TextFile(RecordFile):
    """chardet finds the encoding, CleverCSV the separator, and the csv module the cells."""

    unit = "line"

    def __init__(self, scan: Scan, gzipped: bool) -> None:
        super().__init__(scan)
        self.gzipped = gzipped
        with self.reading(zlib.error):
            self.encoding = scan.encoding or self._encoding()
        head = list(itertools.islice(filter(str.strip, self._lines()), 40))
        if head and head[0].count("\0") > 1:
            raise self._not_text()
        self.line_length = max(sum(map(len, head[1:])) / max(len(head) - 1, 1), 2)
        self.ends_in_newline = all(line.endswith("\n") for line in head)
        self.separator = scan.separator or _separator(head)
        self.spaced = self.separator == " " or (
            bool(head)
            and (self.separator + " " in head[0] or self.separator + ' "' in "".join(head))
        )
        self.lay_out(None if self.separator == ";" else ".", row_names=self.separator in " \t")
        if not "".join(self.names).isascii() and not self.encoding.startswith("utf"):
            self.hint += (
                f" The file was read as {self.encoding}; {option('encoding')} changes that."
            )

    def _open(self) -> IO[bytes]:
        return open_bytes(self.scan, self.gzipped)

    def _encoding(self) -> str:
        with self._open() as stream:
            if found := guess_encoding(stream).encoding:
                return found
        raise self._not_text()

    def _not_text(self) -> DataError:
        return DataError(
            f"Cannot read {self.scan.name}: it is not a workbook, Parquet, or text in a known "
            f"encoding. If it is text, name the encoding with {option('encoding')}."
        )

    def _too_long(self) -> DataError:
        limit = f"{LONGEST_LINE:,} characters, which is the limit"
        return DataError(f"A line of {self.scan.name} has over {limit}.")

    def _lines(self, chunk: bytes | None = None) -> Iterator[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with (
            self.reading(zlib.error),
            self._open() if chunk is None else io.BytesIO(chunk) as stream,
            io.TextIOWrapper(stream, encoding, newline="") as text,
        ):
            try:
                while line := text.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        raise self._too_long()
                    yield line
            except UnicodeError:
                raise DataError(
                    f"Cannot read {self.scan.name}: it is not valid {self.encoding} text "
                    f"throughout. Name its encoding with {option('encoding')}."
                ) from None

    def memory(self, columns: int) -> float:
        # The text of the columns and then their numbers. Text shrinks to a quarter in gzip.
        size = self.scan.path.stat().st_size * (4 if self.gzipped else 1)
        return (size + 12 * len(self.names) * size / self.line_length) * columns / len(self.names)

    def records(self) -> Iterator[Record]:
        return self._records(self._lines(), 0)

    def _records(self, source: Iterable[str], before: int) -> Iterator[Record]:
        raw: list[str] = []

        def lines() -> Iterator[str]:
            for line in source:
                raw.append(
                    line.replace("\t", " ").strip() + "\n" if self.separator == " " else line
                )
                yield raw[-1]

        options: dict[str, Any] = {"delimiter": self.separator, "skipinitialspace": self.spaced}
        reader, done = csv.reader(lines(), **options), before
        try:
            for cells in reader:
                if len(raw) > 1:
                    # A value may span lines, but not if it ends untidily or they look like rows.
                    list(csv.reader(raw, strict=True, **options))
                    shapes = {
                        tuple(bool(marks_for(x)) for x in r.split(self.separator)) for r in raw
                    }
                    if len(shapes) == 1 and len(shape := shapes.pop()) == len(cells) and any(shape):
                        raise csv.Error
                raw.clear()
                yield (done := before + reader.line_num), cells
        except csv.Error:
            raise DataError(
                f"Cannot read line {done + 1} of {self.scan.name}: a value runs on over the rows "
                f"below, or past {csv.field_size_limit():,} characters. Look there for a quotation "
                "mark that is never closed."
            ) from None

    def runs(self, columns: Sequence[int], rows: int) -> Iterator[Run]:
        large = self.gzipped or self.scan.path.stat().st_size >= QUICK_FROM
        plain = self.separator != " " and self.separator.isascii() and len(self.names) > 1
        if not (large and plain and self.ends_in_newline and self._bare_bytes("\n") == b"\n"):
            yield from super().runs(columns, rows)
            return
        before, size = 0, min(max(int(rows * self.line_length), QUICK_FROM), LARGEST_CHUNK)
        with self.reading(zlib.error), self._open() as stream:
            while chunk := stream.read(size) + self._rest_of_line(stream):
                skipped = max(self.layout.after - before, 0)
                if regular := self._regular(chunk, before, skipped, columns):
                    yield regular[0]
                    before += regular[1]
                else:
                    lines = list(self._lines(chunk))
                    yield from self.runs_of(self._completed(lines, stream, before), columns)
                    before += len(lines)

    def _rest_of_line(self, stream: IO[bytes]) -> bytes:
        if len(line := stream.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise self._too_long()
        return line

    def _completed(self, lines: list[str], stream: IO[bytes], before: int) -> Iterator[Record]:
        """Yield these lines' records. If the last runs on, add the lines that it needs."""

        def source() -> Iterator[str]:
            for number in itertools.count():
                if number == len(lines):
                    lines.extend(self._lines(self._rest_of_line(stream)))
                if number == len(lines):
                    return
                yield lines[number]

        for record in self._records(source(), before):
            yield record
            if record[0] >= before + len(lines):
                return

    def _bare_bytes(self, text: str) -> bytes:
        return text.encode(self.encoding.removesuffix("-sig"))

    def _ends_open(self, chunk: bytes) -> bool:
        last = chunk[chunk.rfind(b"\n", 0, -1) + 1 :].decode(self.encoding, "replace")
        try:
            list(csv.reader([last], delimiter=self.separator, strict=True))
        except csv.Error:
            return True
        return False

    def _regular(
        self, chunk: bytes, before: int, skipped: int, columns: Sequence[int]
    ) -> tuple[Run, int] | None:
        """Parse with Arrow, which is many times faster, if every line is simply one row.

        Return the number of lines too.
        """
        from pyarrow import csv as arrow

        keys = [str(j) for j in range(len(self.names))]
        wanted, quoted = [keys[j] for j in sorted({0, *columns})], b'"' in chunk
        if quoted and (self._bare_bytes(self.separator + ' "') in chunk or self._ends_open(chunk)):
            return None
        try:
            table = arrow.read_csv(
                pa.BufferReader(chunk),
                arrow.ReadOptions(
                    column_names=keys,
                    skip_rows=skipped,
                    encoding=self.encoding.removesuffix("-sig"),
                ),
                arrow.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )
        except (pa.ArrowInvalid, UnicodeError):
            return None
        count = skipped + table.num_rows
        if quoted and count != _line_ends(chunk) + (not chunk.endswith((b"\n", b"\r"))):
            return None

        def cells(line: bytes) -> list[str]:
            text = line.decode(self.encoding, "replace")[-csv.field_size_limit() :]
            return next(csv.reader([text], delimiter=self.separator), [])

        lines = np.arange(before + skipped, before + count) + 1
        if (unusual := _blank_or_summary(table)).size:
            texts, kept = chunk.splitlines()[skipped:], np.ones(len(lines), bool)
            for row in unusual:
                kept[row] = not is_blank(found := cells(texts[row]))
                self.note(int(lines[row]), found or [""])
            table, lines = table.filter(pa.array(kept)), lines[kept]
        ending = (cells(line) for line in reversed(chunk[-CHUNK:].splitlines()))
        tail = list(itertools.islice(itertools.filterfalse(is_blank, ending), 3))[::-1]
        if not (len(lines) and tail):
            return None
        return Run([table[keys[j]] for j in columns], lines, tail), count


def _line_ends(chunk: bytes) -> int:
    return chunk.count(b"\n") + (chunk.count(b"\r") - chunk.count(b"\r\n") if b"\r" in chunk else 0)


def _blank_or_summary(table: Any) -> Integers:
    """Return the rows that are empty in these columns, or start with a word such as "Total"."""
    words = "|".join(" *".join(word) for word in TOTALS + SUMMARIES)
    flags = pc.match_substring_regex(table.column(0), rf"(?i)^\s*(?:{words}|$)")
    if not pc.any(flags).as_py():
        return np.arange(0)
    blank = [pc.equal(pc.utf8_trim_whitespace(column), "") for column in table.columns]
    flags = pc.and_(flags, pc.or_(pc.invert(blank[0]), functools.reduce(pc.and_, blank)))
    return np.flatnonzero(flags.to_numpy())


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
