"""Excel workbooks."""

from collections.abc import Iterator
from typing import Any

from surefit.data.layout import Record
from surefit.data.records import RecordFile
from surefit.data.scan import Scan
from surefit.errors import DataError, listing, option, quote, unknown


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
                self.sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if self.sheet.start is not None:
                    break
        self.lay_out(".")
        if others := [other for other in visible if other != self.sheet.name]:
            self.hint += (
                f" That is sheet {quote(self.sheet.name)}; {option('sheet')} picks another: "
                f"{listing(others)}."
            )

    def memory(self, columns: int) -> float:
        return 0.0  # the sheet is in memory already

    def records(self) -> Iterator[Record]:
        if self.sheet.start is not None:
            for number, cells in enumerate(self.sheet.iter_rows(), 1):
                yield number, [self._text(cell) for cell in cells]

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
