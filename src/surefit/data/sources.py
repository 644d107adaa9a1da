"""Choosing the table for whatever the user passed as data."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import is_tensor
from surefit.data.delimited import TextFile
from surefit.data.files import FileTable, ParquetFile
from surefit.data.frames import ArrayTable, ExtendedTable, MappingTable, NarwhalsTable, PandasTable
from surefit.data.scan import Scan, scan
from surefit.data.table import Table
from surefit.data.workbook import Workbook
from surefit.errors import DataError, option


def as_source(data: Any) -> Any:
    """Pin down a path or a stream, so that it can be read again later. Anything else stays."""
    return scan(data) if isinstance(data, str | os.PathLike | io.IOBase) else data


def open_file(source: Scan) -> FileTable:
    """Tell the format by the first bytes, and not by the name."""
    try:
        with source.path.open("rb") as stream:
            start = stream.read(4)
    except OSError as error:
        raise DataError(f"Cannot read {source.name}: {error.strerror}.") from None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Workbook(source)
    if source.sheet is not None:
        raise DataError(f"{option('sheet')} is for workbooks, and {source.name} is not one.")
    return ParquetFile(source) if start == b"PAR1" else TextFile(source, start[:2] == b"\x1f\x8b")


def as_table(data: Any) -> Table:
    """Wrap a path, a frame, a dict of columns or a matrix."""
    if isinstance(data, Table):
        return data
    if isinstance(data, tuple) and len(data) == 2 and getattr(data[0], "ndim", 0) == 2:
        return with_columns(as_table(data[0]), {"y": data[1]})
    if isinstance(data, pd.Series) and len(data) and all(isinstance(x, str) for x in data.index):
        data = data.to_dict()
    if (
        isinstance(data, Mapping)
        and data
        and all(x is None or np.isscalar(x) for x in data.values())
    ):
        data = [data]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        unnamed = data.columns.equals(pd.RangeIndex(data.shape[1]))
        return PandasTable(data.rename(columns=lambda j: f"x{j + 1}") if unnamed else data)
    if isinstance(data := as_source(data), Scan):
        return open_file(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return MappingTable({name: data[name] for name in data.dtype.names})
    if (
        isinstance(data, np.ndarray | pd.Series | list | tuple)
        or hasattr(data, "tocsr")
        or is_tensor(data)
    ):
        return ArrayTable(data)
    if isinstance(data, Mapping):
        return MappingTable(data)
    import narwhals as nw

    try:
        return NarwhalsTable(nw.from_native(data))
    except TypeError:
        raise DataError(
            "The data must be a path, a pandas, polars or Arrow frame, a dict of columns or a "
            f"matrix, and not {type(data).__name__}."
        ) from None


def with_columns(table: Table, columns: Mapping[str, Any]) -> Table:
    """Return the table with some columns added or replaced. A number fills its whole column."""
    if not columns:
        return table
    full = {name: np.full(table.height, x) if np.isscalar(x) else x for name, x in columns.items()}
    if isinstance(table, ArrayTable):
        return ArrayTable(table.matrix, table.columns | full)
    return ExtendedTable(table, full)
