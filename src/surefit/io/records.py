"""Files that are rows of text cells, perhaps with titles above them and notes below."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from surefit.arrays import Integers
from surefit.errors import DataError, option, quote
from surefit.io.cells import Record
from surefit.io.files import FileTable, Piece, joined
from surefit.io.layout import find_layout
from surefit.io.notes import Notes
from surefit.io.numbers import evident_decimal
from surefit.io.provenance import PassedOver
from surefit.io.scan import scan_option

TOTALS = {"total", "totals", "grandtotal", "subtotal", "summe", "gesamt", "totaal", "totale"}
TOTALS |= {"合计", "总计", "小计", "总和", "合計", "總計", "小計", "全国", "全國"}
SUMMARIES = {"mean", "average", "median", "sd", "平均", "平均值", "均值", "中位数", "标准差"}
"""These count only as the first cell of a row, since elsewhere Average is often a rating."""


class Run(NamedTuple):
    """Some columns of at least one row, and the last few rows in full."""

    arrays: list[Any]
    lines: Integers
    tail: list[Record]


class RecordFile(FileTable):
    """A text file or a sheet."""

    note_count = 0
    """For a text file, it is known once the rows have been read."""

    @abstractmethod
    def runs(self, columns: Sequence[int], rows: int) -> Iterator[Run]:
        """Yield the rows below the header that are not empty, about this many at a time."""

    def lay_out(
        self, records: Iterable[Record], likely_decimal: str | None, row_names: bool = False
    ) -> None:
        """Find the header, and see which decimal mark the first rows use."""
        self.layout = layout = find_layout(records, self.scan, row_names)
        self.name_columns(layout.names)
        self.titles, self.notes = layout.titles, Notes(layout)
        cells = (cell for _, row in layout.body for cell in row)
        decimal = evident_decimal(itertools.islice(cells, 5000), likely_decimal) or likely_decimal
        self.style = replace(self.style, from_file=True, likely_decimal=decimal)
        if layout.header is None:
            self.hint = (
                " The first row was read as data, so the columns are x1, x2 and so on. If it holds "
                f"the names, use {scan_option('header', 'yes')}."
            )
        else:
            self.hint = (
                f" The names were read from {self.unit} {layout.header}. If that is data, use "
                f"{scan_option('header', 'no')}. If they are in another {self.unit}, give its "
                f"number to {option('header')}."
            )

    @property
    def passed_over(self) -> PassedOver:
        return PassedOver(self.layout.above, len(self.layout.headings), self.note_count)

    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        size = self.batch_rows(cells, len(columns))
        runs, held = self.runs(columns, size), list[Run]()
        if not (run := next(runs, None)):
            yield [pa.array([], pa.string()) for _ in columns], np.arange(0)
        while run:
            if not (following := next(runs, None)):
                self._refuse_totals(run.tail)
            held.append(run)
            if not following or sum(len(each.lines) for each in held) > 0.8 * size:
                arrays = list(map(joined, zip(*(each.arrays for each in held), strict=True)))
                lines, held = np.concatenate([each.lines for each in held]), []
                for k in range(0, len(lines), step := self.scan.block_rows or len(lines)):
                    yield [array[k : k + step] for array in arrays], lines[k : k + step]
            run = following

    def _refuse_totals(self, tail: list[Record]) -> None:
        """Refuse a total among the last rows, if no other row has its label."""
        rows = [row for row in tail if sum(bool(x.strip()) for x in row[1]) > 1]  # not a footnote
        labels = ((line, j, cells) for line, cells in rows for j in range(len(cells)))
        for line, j, cells in labels:
            label, is_first = cells[j].strip(), not "".join(cells[:j]).strip()
            is_summary = _bare(label) in TOTALS or (_bare(label) in SUMMARIES and is_first)
            if not is_summary or label in self.scan.keep:
                continue
            counts = (
                x for run in self.runs([j], 10**6) for x in run.arrays[0].value_counts().tolist()
            )
            if sum(x["counts"] for x in counts if _bare(x["values"] or "") == _bare(label)) == 1:
                raise DataError(
                    f"{self.unit.capitalize()} {line} of {self.scan.name} looks like a totals row, "
                    f"since it is at the end and is the only one labelled {quote(label)}. If so, "
                    f"remove it. If it is data, use {scan_option('keep', label)}."
                )


def _bare(label: str) -> str:
    return "".join(label.split()).rstrip(":：").replace("-", "").casefold()
