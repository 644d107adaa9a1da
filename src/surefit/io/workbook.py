"""Excel workbooks."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from surefit.errors import DataError, listing, option, quote, unknown
from surefit.io.layout import Record, is_blank
from surefit.io.records import RecordFile, Run
from surefit.io.scan import Scan


class Workbook(RecordFile):
    """One sheet: by default the first visible one that is not empty."""

    def __init__(self, scan: Scan) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        super().__init__(scan)
        with self.reading(CalamineError), scan.path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            names = (
                visible or book.sheet_names if scan.sheet is None else [_named(scan.sheet, book)]
            )
            for name in names:
                if (sheet := _sheet(book, name)).start is not None:
                    break
            self.rows = sheet.to_python(skip_empty_area=False) if sheet.start else []
        merged = sheet.merged_cell_ranges or []
        for (top, left), (bottom, _) in merged:
            self._fill(top, left, bottom, left)
        self.lay_out(self._records(0), ".")
        # Across the columns too, but not in the headings, nor in a note under the whole table.
        for (top, left), (bottom, right) in merged:
            if top >= self.layout.after and right - left + 1 < sum(map(bool, self.names)):
                self._fill(top, left, bottom, right)
        if others := [other for other in visible if other != sheet.name]:
            self.hint += (
                f" That is sheet {quote(sheet.name)}; {option('sheet')} picks another: "
                f"{listing(others)}."
            )

    def memory(self, columns: int) -> float:
        return 0.0  # the sheet is in memory already

    def _fill(self, top: int, left: int, bottom: int, right: int) -> None:
        """Give some merged cells the value that only the first of them holds."""
        for row in self.rows[top : bottom + 1]:
            for j in range(left, min(right + 1, len(row))):
                row[j] = self.rows[top][left]

    def _records(self, after: int) -> Iterator[Record]:
        for number in range(after, len(self.rows)):
            yield number + 1, [self._text(cell) for cell in self.rows[number]]

    def runs(self, columns: Sequence[int], rows: int) -> Iterator[Run]:
        records = self._records(self.layout.after)
        filled = (record for record in records if self.width == 1 or not is_blank(record[1]))
        while run := list(itertools.islice(filled, min(rows, 10_000))):
            arrays = [pa.array([cells[j] for _, cells in run], pa.string()) for j in columns]
            yield Run(arrays, np.array([number for number, _ in run]), run[-3:])

    def _text(self, cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        # A number cell has no decimal mark of its own, so write it with the one that will be read.
        return repr(cell).removesuffix(".0").replace(".", self.scan.decimal or ".")


def _named(sheet: str | int, book: Any) -> str:
    names: list[str] = book.sheet_names
    if sheet in names:
        return str(sheet)
    if str(sheet).isdecimal() and 0 < int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(unknown("sheet", sheet, names))


def _sheet(book: Any, name: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)
