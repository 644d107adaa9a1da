"""Writing rows as CSV or Parquet."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc

from surefit.errors import DataError, quote
from surefit.io.numbers import marks_for
from surefit.results.text import printable

_FORMULA_STARTS = "=+-@＝＋－＠"


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, but not before a number."""
    bare = text.lstrip()
    runs = len(bare) > 1 and bare[0] in _FORMULA_STARTS and not marks_for(bare)
    return "'" + text if runs else text


class _Lines:
    """Ends rows with LF. The writer must believe in CRLF, or it would not quote a lone CR."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, row: str) -> None:
        self.stream.write(row[:-2] + "\n")


def write_rows(rows: Iterable[Iterable[Any]], stream: TextIO) -> None:
    """Write CSV rows as they are."""
    csv.writer(_Lines(stream)).writerows(rows)


def write_csv(batches: Iterable[Any], stream: TextIO) -> None:
    """Write Arrow tables."""
    terminal = stream.isatty()
    for number, batch in enumerate(batches):
        if not number:
            write_rows([_cells(pa.array(batch.schema.names), terminal)], stream)
        write_rows(
            zip(*(_cells(column, terminal) for column in batch.columns), strict=True), stream
        )


def _cells(column: Any, terminal: bool) -> list[Any]:
    if pa.types.is_float32(column.type):
        return column.cast(pa.string()).to_pylist()  # 0.1, and not 0.10000000149011612
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_pylist()
    cells = column.to_pylist()
    if terminal:
        return [cell if cell is None else inert(printable(str(cell))) for cell in cells]
    suspects: Iterable[int] = range(len(cells))
    if cells and pa.types.is_string(column.type):  # pyarrow before 26 crashes on no rows
        quick = pc.match_substring_regex(column, r"^(?:[^\pL\pN-]|-$|-.*[^0-9.])")
        suspects = pc.indices_nonzero(quick).to_pylist()
    for k in suspects:
        cells[k] = cells[k] if cells[k] is None else inert(str(cells[k]))
    return cells


def write_parquet(batches: Iterator[Any], path: Path) -> None:
    """Write Arrow tables. Parquet needs every column to have a name of its own."""
    from pyarrow import parquet

    first = next(batches)
    given, names = first.schema.names, []
    for j, name in enumerate(given):
        names.append(name if name and name not in names else f"{name or 'column'}_{j + 1}")
    with parquet.ParquetWriter(path, first.rename_columns(names).schema) as writer:
        for batch in itertools.chain([first], batches):
            for name, column, kind in zip(names, batch.columns, first.schema.types, strict=True):
                if column.type not in (kind, pa.null()):
                    raise DataError(
                        f"Column {quote(name)} is {kind} in one file and {column.type} in another, "
                        "and Parquet needs one type. Write CSV, or score the files one by one.",
                        [name],
                    )
            writer.write_table(batch.rename_columns(names).cast(writer.schema))
