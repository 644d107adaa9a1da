"""Text files: CSV and its relatives, gzipped or not."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surefit.data.files import RecordFile
from surefit.data.layout import Record, is_blank
from surefit.data.numbers import marks_for
from surefit.data.scan import Scan
from surefit.data.totals import SUMMARIES, TOTALS, refuse_last
from surefit.errors import DataError, option

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1250", "cp1251", "cp1252"]
"""The candidates. With more, such as Big5, the few words in a data file are too often misjudged."""

CHUNK = 2**18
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
        return gzip.open(self.scan.path) if self.gzipped else self.scan.path.open("rb")  # type: ignore[return-value]

    def _encoding(self) -> str:
        import chardet

        # Digits say nothing about an encoding and drown out what does, so show only the words.
        with self._open() as stream:
            first = last = b""
            while chunk := stream.read(CHUNK) + stream.readline(CHUNK):
                first, last = (first, last) if chunk.isascii() else (first or chunk, chunk)
        words = dict.fromkeys(
            w for w in re.split(rb"[\x00-\x2f;]+", first + last) if not w.isascii()
        )
        sample = first if first.startswith(_WIDE_MARKS) else b" ".join(words)
        if found := chardet.detect(sample, compat_names=False, include_encodings=ENCODINGS)[
            "encoding"
        ]:
            return found
        raise self._not_text()

    def _not_text(self) -> DataError:
        return DataError(
            f"Cannot read {self.scan.name}: it is not a workbook, Parquet, or text in a known "
            f"encoding. If it is text, name the encoding with {option('encoding')}."
        )

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.reading(zlib.error), io.TextIOWrapper(self._open(), encoding, newline="") as text:
            try:
                while line := text.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        limit = f"{LONGEST_LINE:,} characters, which is the limit"
                        raise DataError(f"A line of {self.scan.name} has over {limit}.")
                    yield line
            except UnicodeError:
                raise DataError(
                    f"Cannot read {self.scan.name}: it is not valid {self.encoding} text "
                    f"throughout. Name its encoding with {option('encoding')}."
                ) from None

    def records(self) -> Iterator[Record]:
        raw: list[str] = []

        def lines() -> Iterator[str]:
            for line in self._lines():
                raw.append(
                    line.replace("\t", " ").strip() + "\n" if self.separator == " " else line
                )
                yield raw[-1]

        options: dict[str, Any] = {"delimiter": self.separator, "skipinitialspace": self.spaced}
        reader, done = csv.reader(lines(), **options), 0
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
                yield (done := reader.line_num), cells
        except csv.Error:
            raise DataError(
                f"Cannot read line {done + 1} of {self.scan.name}: a value runs on over the rows "
                f"below, or past {csv.field_size_limit():,} characters. Look there for a quotation "
                "mark that is never closed."
            ) from None

    def fetch(self, names: list[str]) -> list[Any]:
        large = self.gzipped or self.scan.path.stat().st_size >= QUICK_FROM
        if large and names and self.separator != " " and self.separator.isascii():
            with self.reading(zlib.error):
                if columns := self._regular([self.names.index(name) for name in names]):
                    return columns
        return super().fetch(names)

    def _regular(self, columns: list[int]) -> list[Any] | None:
        """Parse with Arrow, which is many times faster, if every line is simply one row."""
        from pyarrow import csv as arrow

        keys, after = [str(j) for j in range(len(self.names))], self.layout.after
        wanted = [keys[j] for j in sorted(set(columns))]
        if self.encoding in ("utf-16", "utf-32"):
            return None
        try:
            with self._open() as stream:
                table = arrow.read_csv(
                    stream,
                    arrow.ReadOptions(
                        column_names=keys,
                        skip_rows=after,
                        encoding=self.encoding.removesuffix("-sig"),
                    ),
                    arrow.ParseOptions(delimiter=self.separator),
                    arrow.ConvertOptions(
                        include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                    ),
                )
        except (pa.ArrowInvalid, UnicodeError):
            return None
        count, last, unusual = self._survey()
        cells = next(csv.reader([last], delimiter=self.separator), [])
        if count != after + table.num_rows or unusual or is_blank(cells) or _any_blank_row(table):
            return None
        refuse_last(cells, self.first_rows, f"line {count}")
        self.lines, self._height = np.arange(after + 1, count + 1), table.num_rows
        return [table[keys[j]] for j in columns]

    def _survey(self) -> tuple[int, str, bool]:
        """Count the lines and keep the last. Flag what needs the other parser: `, "` or a total."""
        words = [
            word.encode(self.encoding.removesuffix("-sig"), "ignore") for word in TOTALS + SUMMARIES
        ]
        labels = re.compile(
            b'\n"?(?:%s)' % b"|".join(map(re.escape, filter(None, words))), re.IGNORECASE
        )
        count, tail, unusual = 0, b"", False
        with self._open() as stream:
            while chunk := stream.read(16 * CHUNK) + stream.readline(LONGEST_LINE):
                count, tail = count + chunk.count(b"\n"), chunk
                spaced = b'"' in chunk and self.separator.encode() + b' "' in chunk
                unusual = unusual or spaced or bool(labels.search(b"\n" + chunk))
        body = tail.rstrip(b"\r\n")
        last = body[body.rfind(b"\n") + 1 :][-CHUNK // 4 :].decode(self.encoding, "replace")
        count -= tail.count(b"\n", len(body)) - 1
        return count, last.splitlines()[-1] if last else "", unusual


_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def _any_blank_row(table: Any) -> bool:
    for name in table.column_names:
        table = table.filter(pc.equal(pc.utf8_trim_whitespace(table[name]), ""))
    return bool(table.num_rows)


def _separator(head: list[str]) -> str:
    from clevercsv import Detector

    sample = "".join(line[:2000].rstrip("\r\n").replace("\0", "") + "\n" for line in head)
    dialect = Detector().detect(sample, delimiters=list(",;\t| ")) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    # Under a header of one word, "New York" or "1,5" is a single value.
    if head and separator not in head[0].strip() and len(head[0].split()) == 1:
        decimals = all(marks_for(line) for line in head[1:])
        return "," if separator == " " else ";" if separator == "," and decimals else separator
    return separator
