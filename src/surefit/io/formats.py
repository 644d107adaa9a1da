"""Opening a file as the table that its first bytes call for, whatever its name."""

import re
import zipfile
from contextlib import suppress

from surefit.errors import DataError, option
from surefit.io.delimited import TextFile
from surefit.io.encodings import open_bytes
from surefit.io.files import FileTable
from surefit.io.scan import Scan
from surefit.io.workbook import Workbook

_SIGNATURES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1",
    "feather": rb"ARROW1\0",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "por": rb"(?s:.{40})ASCII SPSS PORT FILE|\xc1\xe2\xc3\xc9\xc9@\xe2\xd7\xe2\xe2@",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_FROM_R = "Save it from R with write.csv or arrow::write_parquet"
_UNPACK = "Unpack it first"
_EXPORT = "Export its table as CSV or Parquet"
_FOREIGN = {
    rb"[XB]\n\0\0\0[\x02\x03]": ("an RDS file of R", _FROM_R),
    rb"RD[XAB][23]\n": ("an RData file of R", _FROM_R),
    rb"BZh[1-9]1AY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with zstd", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar": ("an archive", _UNPACK),
    rb"\x80[\x02-\x05]": ("a Python pickle", _EXPORT),
    rb"\x93NUMPY": ("a NumPy array", "Load it with numpy.load, and use fit_arrays"),
    rb"\x89HDF": ("an HDF5 file", _EXPORT),
    rb"MATLAB \d": ("a MATLAB file", _EXPORT),
    rb"SQLite format": ("an SQLite database", _EXPORT),
    rb"(?s:.{8})DUCK\x40": ("a DuckDB database", _EXPORT),
    rb"ORC[\0-\x08\x11]": ("an ORC file", _EXPORT),
    rb"FEA1": ("in the first version of Feather", "Save it again with a newer library"),
    rb"Obj\x01": ("an Avro file", _EXPORT),
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\x89PNG|\xff\xd8\xff": ("a picture", _EXPORT),
    rb'\s*\[?\s*\{\s*"': ("JSON", _EXPORT),
}


def format_of(source: Scan) -> str:
    """Name the format, or refuse one that cannot be read by its name."""
    with open_bytes(source) as stream:
        start = stream.read(300)
    for signature, (what, advice) in _FOREIGN.items():
        if re.match(signature, start):
            raise DataError(f"Cannot read {source.name}: it is {what}. {advice}.")
    if start.startswith(b"PK"):
        # What is wrong with a damaged one is for the reader of workbooks to say.
        damage = zipfile.BadZipFile, NotImplementedError, UnicodeError, OSError
        with suppress(*damage), zipfile.ZipFile(source.path) as archive:
            parts = "xl/", "workbook.", "content.xml"
            if not any(name.startswith(parts) for name in archive.namelist()):
                what = "a zip archive or a document, and not a workbook"
                raise DataError(f"Cannot read {source.name}: it is {what}. {_UNPACK}.")
    return next((name for name, x in _SIGNATURES.items() if re.match(x, start)), "text")


def open_file(source: Scan) -> FileTable:
    """Read as much of a file as tells its columns."""
    if (kind := format_of(source)) == "workbook":
        return Workbook(source)
    if source.sheet is not None:
        raise DataError(f"{option('sheet')} is for workbooks, and {source.name} is not one.")
    if kind == "text":
        return TextFile(source)
    from surefit.io.parquet import FeatherFile, ParquetFile
    from surefit.io.statistical import StatisticalFile

    if kind in ("parquet", "feather"):
        return ParquetFile(source) if kind == "parquet" else FeatherFile(source)
    return StatisticalFile(source, kind)
