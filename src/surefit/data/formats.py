"""Opening a file as the table that its first bytes call for."""

from surefit.data.delimited import TextFile
from surefit.data.encodings import GZIP, PARQUET, WORKBOOKS
from surefit.data.files import FileTable
from surefit.data.scan import Scan
from surefit.data.workbook import Workbook
from surefit.errors import DataError, option


def open_file(source: Scan) -> FileTable:
    """Tell the format by the first bytes, and not by the name."""
    try:
        with source.path.open("rb") as stream:
            start = stream.read(4)
    except OSError as error:
        raise DataError(f"Cannot read {source.name}: {error.strerror}.") from None
    if start in WORKBOOKS:
        return Workbook(source)
    if source.sheet is not None:
        raise DataError(f"{option('sheet')} is for workbooks, and {source.name} is not one.")
    if start == PARQUET:
        from surefit.data.parquet import ParquetFile

        return ParquetFile(source)
    return TextFile(source, start.startswith(GZIP))
