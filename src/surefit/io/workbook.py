"""Workbooks of Excel and OpenDocument."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from surefit.errors import DataError, listing, option, quote, unknown
from surefit.io.cells import Record, is_blank
from surefit.io.layout import EmptyFile
from surefit.io.opendocument import merged_cells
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
            if not names:
                raise EmptyFile(f"There is no data in {scan.name}: it has no sheets.")
            for name in names:
                if (found := _sheet(book, name, scan.path))[0].start:
                    break
            sheet, merged = found
            self.rows = _cells(sheet, scan.name)
        for (top, left), (bottom, _) in merged:
            self._fill(top, left, bottom, left)
        self.lay_out(self._records(0), ".")
        tail = self._records(max(self.layout.after, len(self.rows) - 1000))
        if notes := self.notes.among(list(tail)):
            self.note_count = len(notes)
            del self.rows[notes[0][0] - 1 :]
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


def _sheet(book: Any, name: str, path: Path) -> tuple[Any, list[Any]]:
    """Return a sheet, and the corners of its merged cells."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False), merged_cells(path, name)


def _cells(sheet: Any, name: str) -> list[list[Any]]:
    try:
        return sheet.to_python(skip_empty_area=False) if sheet.start else []
    except OverflowError:
        done = 0
        with suppress(OverflowError):
            for _ in sheet.iter_rows():
                done += 1
        raise DataError(
            f"Cannot read {name}: row {done + 1} has a number that is too large for its cell's "
            "format, which is a duration. Give that cell the format General."
        ) from None
