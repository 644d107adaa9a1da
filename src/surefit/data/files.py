"""What all files have in common: they are read in batches, and only the columns that are used."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from surefit.arrays import Integers
from surefit.data.frames import LazyTable
from surefit.data.layout import HEAD, Record, find_layout, is_blank
from surefit.data.numbers import Style, evident_decimal, tidy
from surefit.data.scan import Scan
from surefit.data.totals import refuse_last, summary_label
from surefit.errors import DataError, SurefitError, count, option

BATCH_CELLS = 250_000


class FileTable(LazyTable):
    """Names match in any letter case, where that is unambiguous."""

    unit = "row"
    """What the numbers in `lines` count."""
    lines: Integers | None = None

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    @abstractmethod
    def pieces(self, columns: Sequence[int]) -> Iterator[tuple[list[Any], Integers]]:
        """Yield some columns, a batch of rows at a time, with each row's number. At least once."""

    def batches(self) -> Iterator["Batch"]:
        """Go through all the columns in constant memory."""
        for arrays, lines in self.pieces(range(len(self.names))):
            yield Batch(self, arrays, lines)

    def fetch(self, names: list[str]) -> list[Any]:
        columns = [self.names.index(name) for name in names]
        arrays, lines = zip(*self.pieces(sorted(set(columns)) or [0]), strict=True)
        self.lines = np.concatenate(lines)
        self._height = len(self.lines)
        whole = dict(zip(sorted(set(columns)), zip(*arrays, strict=True), strict=False))
        return [_joined(whole[j]) for j in columns]

    def spellings(self, name: str) -> list[str]:
        folded = tidy(name).casefold()
        return super().spellings(name) or [n for n in self.names if tidy(n).casefold() == folded]

    def locate(self, row: int) -> str:
        assert self.lines is not None
        return f"{self.unit} {self.lines[row]}"

    def batch_rows(self) -> int:
        """Return how many rows to hold at a time."""
        return self.scan.block_rows or max(BATCH_CELLS // max(len(self.names), 1), 1)

    @contextmanager
    def reading(self, *errors: type[BaseException]) -> Iterator[None]:
        """Turn a library's complaint about the file into ours."""
        try:
            yield
        except SurefitError:
            raise
        except (OSError, EOFError, pa.ArrowException, *errors) as error:
            if isinstance(error, MemoryError):
                raise
            reason = str(error).strip().splitlines()[0][:200] if str(error) else "it is damaged"
            raise DataError(f"Cannot read {self.scan.name}: {reason.rstrip('.')}.") from None


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else pa.chunked_array(parts)


class Batch(FileTable):
    """Some of a file's rows, with every column as it was."""

    def __init__(self, file: FileTable, arrays: list[Any], lines: Integers) -> None:
        super().__init__(file.scan)
        self.names, self.style, self.unit, self.hint = file.names, file.style, file.unit, file.hint
        self.arrays, self.lines, self._height = arrays, lines, len(lines)

    def pieces(self, columns: Sequence[int]) -> Iterator[tuple[list[Any], Integers]]:
        assert self.lines is not None
        yield [self.arrays[j] for j in columns], self.lines


class ParquetFile(FileTable):
    """Its columns have types, so its text is treated as a frame's is."""

    def __init__(self, scan: Scan) -> None:
        from pyarrow import parquet

        super().__init__(scan)
        with self.reading(), parquet.ParquetFile(scan.path) as file:
            self.schema = file.schema_arrow
        self.names, self.style = (
            self.schema.names,
            Style(decimal=scan.decimal, missing=scan.missing),
        )

    def pieces(self, columns: Sequence[int]) -> Iterator[tuple[list[Any], Integers]]:
        from pyarrow import parquet

        names, done = [self.names[j] for j in columns], 0
        with self.reading(), parquet.ParquetFile(self.scan.path, pre_buffer=False) as file:
            some = None if len(names) == len(self.names) else names
            for batch in file.iter_batches(self.batch_rows(), columns=some):
                arrays = batch.columns if some is None else [batch[name] for name in names]
                yield arrays, np.arange(done, done := done + batch.num_rows) + 1
        if not done:
            yield [pa.array([], self.schema.types[j]) for j in columns], np.arange(0)

    def fetch(self, names: list[str]) -> list[Any]:
        # Only pandas, and polars for an Enum, store a dictionary in an order that the user chose.
        def declared(name: str) -> bool:
            kind = self.schema.field(name).type
            return (
                not pa.types.is_dictionary(kind)
                or kind.ordered
                or bool(self.schema.pandas_metadata)
            )

        columns = zip(names, super().fetch(names), strict=True)
        return [x if declared(name) else x.cast(x.type.value_type) for name, x in columns]


class RecordFile(FileTable):
    """Rows of text cells, perhaps with a title above them and empty rows among them."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yield every record of the file, blank ones too."""

    def lay_out(self, likely_decimal: str | None, row_names: bool = False) -> None:
        """Find the header, and see which decimal mark the first rows use."""
        filled = (record for record in self.records() if not is_blank(record[1]))
        head = list(itertools.islice(filled, HEAD))
        self.layout = find_layout(head, self.scan.name, row_names)
        self.names = self.layout.names
        self.labelled: dict[int, str] = {}
        self.first_rows = [cells for line, cells in head if line > self.layout.after]
        cells = itertools.islice(itertools.chain.from_iterable(self.first_rows), 5000)
        decimal = evident_decimal(cells, likely_decimal) or likely_decimal
        self.style = Style(True, self.scan.decimal, decimal, self.scan.missing)
        if not self.layout.has_header:
            self.hint = " The first row is all numbers, so the columns are x1, x2 and so on."
        elif self.layout.after > 1 or len(self.names) < 3:
            self.hint = f" The names were read from {self.unit} {self.layout.after}."

    def pieces(self, columns: Sequence[int]) -> Iterator[tuple[list[Any], Integers]]:
        rows, size, last = self._data(), self.batch_rows(), None
        batch = list(itertools.islice(rows, size))
        while True:
            last = batch[-1] if batch else last
            following = list(itertools.islice(rows, size))
            if last and not following:
                refuse_last(
                    last[1],
                    self.first_rows + [cells for _, cells in batch[-3:]],
                    f"{self.unit} {last[0]}",
                )
            arrays = [pa.array([cells[j] for _, cells in batch], pa.string()) for j in columns]
            yield arrays, np.array([line for line, _ in batch], np.int64)
            if not (batch := following):
                return

    def summary_rows(self) -> dict[int, str]:
        assert self.lines is not None
        rows = np.searchsorted(self.lines, list(self.labelled)).tolist()
        return dict(zip(rows, self.labelled.values(), strict=True))

    def _data(self) -> Iterator[Record]:
        width, after = len(self.names), self.layout.after
        gaps: list[Record] = []
        for line, cells in self.records():
            if line <= after:
                continue
            # In a table of one column, an empty line between values can only be a missing one.
            if is_blank(cells) and not (width == 1 and cells == [""] and self.unit == "line"):
                gaps += [(line, [""])] * (width == 1)
                continue
            if len(cells) != width:
                advice = (
                    "Quote any value that holds the separator"
                    if len(cells) > width
                    else "Complete or delete it"
                )
                raise DataError(
                    f"The rows of {self.scan.name} are ragged: {self.unit} {line} has "
                    f"{count(len(cells), 'field')} where {width:,} are expected. {advice}, or name "
                    f"the right separator with {option('separator')}."
                )
            yield from gaps
            gaps.clear()
            if len(self.labelled) < 1000 and (label := summary_label(cells)):
                self.labelled[line] = label
            yield line, cells
