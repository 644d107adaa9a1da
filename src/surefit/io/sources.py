"""Choosing the table for whatever the user passed as data."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from surefit.arrays import is_tensor
from surefit.errors import DataError
from surefit.io.copies import Copies
from surefit.io.files import FileTable
from surefit.io.fileset import FileSet, room_for
from surefit.io.formats import open_file
from surefit.io.frames import ArrayTable, ExtendedTable, MappingTable, NarwhalsTable, PandasTable
from surefit.io.lazy import DaskTable, LazyPolars, is_dask_frame
from surefit.io.scan import Scan, scan
from surefit.io.split import SplitTable
from surefit.io.table import Table


def as_source(data: Any) -> Any:
    """Pin down a path or a stream, so that it can be read again later. Anything else stays."""
    is_file = isinstance(data, str | os.PathLike | io.IOBase)
    return replace(scan(data), automatic=True) if is_file else data


def as_table(data: Any) -> Table:
    """Wrap a path, a frame, a dict of columns or a matrix."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Copies):
        raise DataError(
            "This takes one table, and not a set of imputed copies. Index the set for one of "
            "them, as in imputed[0]."
        )
    if isinstance(data, tuple) and len(data) == 2 and getattr(data[0], "ndim", 0) == 2:
        return with_columns(as_table(data[0]), {"y": data[1]})
    if isinstance(data, pd.Series) and len(data) and all(isinstance(x, str) for x in data.index):
        data = data.to_dict()
    if records := _records_in(data):
        data = pd.DataFrame(records)
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if isinstance(data := as_source(data), Scan):
        return FileSet(data) if data.files else open_file(data)
    if is_dask_frame(data):
        return DaskTable(data)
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
            "The data must be a path, a pandas, polars, Arrow or Dask frame, a dict of columns "
            f"or a matrix, and not {type(data).__name__}."
        ) from None


def _records_in(data: Any) -> list[Mapping[str, Any]]:
    """Return the rows of data that is one row as a dict, or a list of such dicts."""
    if isinstance(data, Mapping):
        is_one_row = all(pd.api.types.is_scalar(x) for x in data.values())
        return [data] if data and is_one_row else []
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        return data
    return []


def with_columns(table: Table, columns: Mapping[str, Any]) -> Table:
    """Return the table with some columns added or replaced. A number fills its whole column."""
    if not columns:
        return table
    full = {name: np.full(table.height, x) if np.isscalar(x) else x for name, x in columns.items()}
    if isinstance(table, ArrayTable):
        return ArrayTable(table.given, table.columns | full, table.predictors)
    return ExtendedTable(table, full)


def split(table: Table, columns: int) -> SplitTable | None:
    """Return the table in pieces, unless this many of its columns are best read whole."""
    if isinstance(table, FileTable):
        scan = table.scan
        streams = scan.block_rows or table.memory(columns) > room_for(scan)
        return FileSet(scan, table) if streams else None
    if isinstance(table, NarwhalsTable) and hasattr(table.frame.to_native(), "collect_batches"):
        return LazyPolars(table)
    return table if isinstance(table, SplitTable) else None


def files_of(data: Any) -> list[str]:
    """Return those that some data is read from, which no output may overwrite."""
    if isinstance(data, Copies):
        return [
            path for each in (data.original, data.stacked, *data.sources) for path in files_of(each)
        ]
    source = getattr(data, "scan", data)  # files on a cluster come as a table
    return source.inputs if isinstance(source, Scan) else []
