"""Parquet and Feather files. Their columns have types, so their text is treated as a frame's is."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather, parquet

from surefit.errors import DataError
from surefit.io.batch import Batch
from surefit.io.files import LARGE_BATCH, FileTable, Piece, in_pieces
from surefit.io.lazy_columns import Cursor
from surefit.io.scan import Scan


class _ArrowFile(FileTable):
    def describe_by(self, schema: Any, unlisted: Collection[str] = ()) -> None:
        """The file holds no list of levels for the `unlisted` columns."""
        self.schema, pandas = schema, schema.pandas_metadata or {}
        self.name_columns(schema.names)
        self.index_names = [x for x in pandas.get("index_columns", ()) if isinstance(x, str)]
        self.index_names += [x for x in schema.names if x.startswith("__index_level_")]
        described = pandas.get("columns", ())
        self.declared = {
            x.get("field_name") for x in described if x["pandas_type"] == "categorical"
        }
        # A factor of R has no mark, so a dictionary is in a declared order unless its writer is
        # known to list the levels as it met them: pandas for other columns, and polars.
        for field in filter(lambda x: pa.types.is_dictionary(x.type), schema):
            from_polars = any(key.startswith(b"_PL_") for key in field.metadata or ())
            if field.type.ordered or not (pandas or from_polars or field.name in unlisted):
                self.declared.add(field.name)

    def _plain(self, array: Any, name: str) -> Any:
        """Return a dictionary just where the user declared categories."""
        kind = array.type
        if not pa.types.is_primitive(kind):
            with self.reading():
                array.validate(full=True)
        if not pa.types.is_dictionary(kind):
            if name not in self.declared:
                return array
            # Parquet gives categories that are not text back as plain values, without their order.
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            levels = array.unique().drop_null().sort()
            return pa.DictionaryArray.from_arrays(pc.index_in(array, levels), levels)
        if pa.types.is_string_view(kind.value_type):  # which Arrow cannot look up
            array = array.cast(kind := pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
        return array if name in self.declared else array.cast(kind.value_type)


class FeatherFile(_ArrowFile):
    """The columns that are used are read whole."""

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        with self.reading(), pa.memory_map(str(scan.path)) as source:
            self.describe_by(pa.ipc.open_file(source).schema)

    def memory(self, columns: int) -> float:
        return 0.0

    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        try:
            with self.reading():
                table = feather.read_table(self.scan.path, list(columns), memory_map=False)
        except MemoryError:
            reason = "it is damaged, or its columns need more memory than there is"
            raise DataError(f"Cannot read {self.scan.name}: {reason}.") from None
        arrays = list(map(self._plain, table.columns, table.column_names))
        return in_pieces(arrays, self.batch_rows(cells, len(arrays)))


class ParquetFile(_ArrowFile):
    """Decoding its numbers costs less than writing them out, so they can stay in place."""

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        with self.reading(), self._open() as file:
            metadata = file.metadata
            first = metadata.row_group(0) if metadata.num_row_groups else None
            chunks = map(first.column, range(first.num_columns)) if first else ()
            from_polars = (metadata.created_by or "").startswith("Polars")
            unlisted = {
                x.path_in_schema for x in chunks if from_polars or not x.has_dictionary_page
            }
            self.describe_by(file.schema_arrow, unlisted)
            self.groups = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]

    def _open(self) -> Any:
        # With a buffer, a row group is read page by page and not whole.
        return parquet.ParquetFile(self.scan.path, pre_buffer=False, buffer_size=2**13)

    def memory(self, columns: int) -> float:
        return 8.0 * sum(self.groups) * columns

    def decode(
        self, names: list[str], rows: int, groups: list[int] | None = None, threads: bool = True
    ) -> Iterator[Any]:
        """Yield Arrow batches of some columns."""
        with self.reading(), self._open() as file:
            yield from file.iter_batches(rows, groups, names, use_threads=threads)

    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        names, done = [self.names[j] for j in columns], 0
        every = len(names) == self.width  # and then they may share a name
        for batch in self.decode(None if every else names, self.batch_rows(cells, len(names))):  # type: ignore[arg-type]
            arrays = batch.columns if every else [batch[name] for name in names]
            yield (
                list(map(self._plain, arrays, names)),
                np.arange(done, done := done + len(batch)) + 1,
            )
        if not done:
            empty = (pa.array([], self.schema.types[j]) for j in columns)
            yield list(map(self._plain, empty, names)), np.arange(0)

    def _holds_plain_numbers(self, column: int) -> bool:
        if column >= self.width or self.names[column] in self.declared or self.scan.missing:
            return False
        kind = self.schema.field(column).type
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    def loaders(
        self, names: list[str], lazy_names: Collection[str], source: str, anyhow: bool = False
    ) -> list[Callable[[], Batch]] | None:
        """Cut the file between row groups, if those are small enough to load, or `anyhow`."""
        columns = zip(names, self.positions(names), strict=True)
        lazy = [name for name, j in columns if name in lazy_names and self._holds_plain_numbers(j)]
        rows = self.batch_rows(LARGE_BATCH, len(names) - len(lazy))
        largest = self.scan.block_rows or 2 * rows
        if not anyhow and (not lazy or max(self.groups, default=0) > largest):
            return None
        ends = np.cumsum([0, *self.groups]).tolist()
        filled = [k for k, size in enumerate(self.groups) if size]
        runs = (list(run) for _, run in itertools.groupby(filled, lambda k: ends[k] // rows))
        return [
            partial(self._load, names, lazy, run, range(ends[run[0]], ends[run[-1] + 1]), source)
            for run in runs
        ]

    def _load(
        self, names: list[str], lazy: list[str], groups: list[int], rows: range, source: str
    ) -> Batch:
        own = {name: self.resolve(name) for name in names}
        found: dict[str, Any] = {}
        if left := list(dict.fromkeys(own[name] for name in lazy)):
            cursor = Cursor(partial(self.decode, groups=groups, threads=False), left, len(rows))
            found = cursor.survey()
        arrays = {name: found[own[name]] for name in lazy}
        constants = (name for name in names if own[name] in self.partition)
        arrays |= {name: pa.repeat(self.partition[own[name]], len(rows)) for name in constants}
        if rest := [name for name in names if name not in arrays]:
            with self.reading(), self._open() as file:
                wanted = list({own[name] for name in rest})
                table = file.read_row_groups(groups, wanted, use_threads=False)
            arrays |= {name: self._plain(table[own[name]], own[name]) for name in rest}
        lines = range(rows.start + 1, rows.stop + 1)
        return self.batch(names, [arrays[name] for name in names], lines, source)
