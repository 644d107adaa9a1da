"""Files that are rows of text cells, perhaps with a title above them and empty rows among them."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from surefit.arrays import Integers
from surefit.data.files import SMALL_BATCH, FileTable, Piece, joined
from surefit.data.layout import HEAD, Record, find_layout, is_blank
from surefit.data.numbers import Style, evident_decimal
from surefit.data.totals import refuse_last, summary_label
from surefit.errors import DataError, count, option


class Run(NamedTuple):
    """Some columns of at least one row, and all the cells of the last few."""

    arrays: list[Any]
    lines: Integers
    tail: list[list[str]]


class RecordFile(FileTable):
    """A text file or a sheet."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yield every record of the file, blank ones too."""

    def lay_out(self, likely_decimal: str | None, row_names: bool = False) -> None:
        """Find the header, and see which decimal mark the first rows use."""
        filled = (record for record in self.records() if not is_blank(record[1]))
        head = list(itertools.islice(filled, HEAD))
        self.layout = find_layout(head, self.scan.name, row_names)
        self.names = self.layout.names
        self.first_rows = [cells for line, cells in head if line > self.layout.after]
        cells = itertools.islice(itertools.chain.from_iterable(self.first_rows), 5000)
        decimal = evident_decimal(cells, likely_decimal) or likely_decimal
        self.style = Style(True, self.scan.decimal, decimal, self.scan.missing)
        if not self.layout.has_header:
            self.hint = " The first row is all numbers, so the columns are x1, x2 and so on."
        elif self.layout.after > 1 or len(self.names) < 3:
            self.hint = f" The names were read from {self.unit} {self.layout.after}."

    def pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        size = self.batch_rows(cells, len(columns))
        runs, held = self.runs(columns, size), list[Run]()
        if not (run := next(runs, None)):
            yield [pa.array([], pa.string()) for _ in columns], np.arange(0)
        while run:
            if not (following := next(runs, None)):
                where = f"{self.unit} {run.lines[-1]}" + f" of {self.scan.name}" * self.scan.among
                refuse_last(run.tail[-1], self.first_rows + run.tail, where)
            held.append(run)
            if not following or sum(len(each.lines) for each in held) > 0.8 * size:
                arrays = list(map(joined, zip(*(each.arrays for each in held), strict=True)))
                lines, held = np.concatenate([each.lines for each in held]), []
                for k in range(0, len(lines), step := self.scan.block_rows or len(lines)):
                    yield [array[k : k + step] for array in arrays], lines[k : k + step]
            run = following

    def runs(self, columns: Sequence[int], rows: int) -> Iterator[Run]:
        """Yield the data, about this many rows at a time."""
        return self.runs_of(self.records(), columns)

    def runs_of(self, records: Iterable[Record], columns: Sequence[int]) -> Iterator[Run]:
        """Check some records, and turn them into columns."""
        data, size = self._data(records), max(SMALL_BATCH // len(self.names), 1)
        while batch := list(itertools.islice(data, size)):
            arrays = [pa.array([cells[j] for _, cells in batch], pa.string()) for j in columns]
            lines = np.array([line for line, _ in batch], np.int64)
            yield Run(arrays, lines, [cells for _, cells in batch[-3:]])

    def note(self, line: int, cells: list[str]) -> None:
        """Remember a row that may sum up others."""
        if len(self.labelled) < 1000 and (label := summary_label(cells)):
            self.labelled[line] = label

    def _data(self, records: Iterable[Record]) -> Iterator[Record]:
        width, after = len(self.names), self.layout.after
        gaps: list[Record] = []
        for line, cells in records:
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
            self.note(line, cells)
            yield line, cells
