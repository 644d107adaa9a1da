"""Parquet files. Decoding numbers costs less than writing them out, so they can stay in place."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from surefit.data.batch import Batch
from surefit.data.files import LARGE_BATCH, FileTable, Piece
from surefit.data.numbers import Style
from surefit.data.parked import Cursor
from surefit.data.scan import Scan


class ParquetFile(FileTable):
    """Its columns have types, so its text is treated as a frame's is."""

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        with self.reading(), self._open() as file:
            self.schema, metadata = file.schema_arrow, file.metadata
            self.groups = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        self.names = self.schema.names
        self.style = Style(decimal=scan.decimal, missing=scan.missing)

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

    def pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        names, done = [self.names[j] for j in columns], 0
        every = len(names) == len(self.names)  # and then they may share a name
        for batch in self.decode(None if every else names, self.batch_rows(cells, len(names))):  # type: ignore[arg-type]
            arrays = batch.columns if every else [batch[name] for name in names]
            yield list(map(self._plain, arrays)), np.arange(done, done := done + len(batch)) + 1
        if not done:
            yield [self._plain(pa.array([], self.schema.types[j])) for j in columns], np.arange(0)

    def _plain(self, array: Any) -> Any:
        # Only pandas, and polars for an Enum, store a dictionary in an order that the user chose.
        kind = array.type
        if pa.types.is_dictionary(kind) and not (kind.ordered or self.schema.pandas_metadata):
            return array.cast(kind.value_type)
        return array

    def loaders(
        self, names: list[str], parkable: Collection[str], source: str, anyhow: bool = False
    ) -> list[Callable[[], Batch]] | None:
        """Cut the file between row groups, if those are small enough to load, or `anyhow`."""
        kinds = [self.schema.types[j] for j in self.positions(names)]
        parked = [
            name
            for name, kind in zip(names, kinds, strict=True)
            if name in parkable and (pa.types.is_floating(kind) or pa.types.is_integer(kind))
        ]
        rows = self.batch_rows(LARGE_BATCH, len(names) - len(parked))
        largest = self.scan.block_rows or 2 * rows
        if not anyhow and (not parked or max(self.groups, default=0) > largest):
            return None
        ends = np.cumsum([0, *self.groups]).tolist()
        filled = [k for k, size in enumerate(self.groups) if size]
        runs = (list(run) for _, run in itertools.groupby(filled, lambda k: ends[k] // rows))
        return [
            partial(self._load, names, parked, run, range(ends[run[0]], ends[run[-1] + 1]), source)
            for run in runs
        ]

    def _load(
        self, names: list[str], parked: list[str], groups: list[int], rows: range, source: str
    ) -> Batch:
        own = {name: self.resolve(name) for name in names}
        found: dict[str, Any] = {}
        if left := list(dict.fromkeys(own[name] for name in parked)):
            cursor = Cursor(partial(self.decode, groups=groups, threads=False), left, len(rows))
            found = cursor.survey()
        arrays = {name: found[own[name]] for name in parked}
        if rest := [name for name in names if name not in arrays]:
            with self.reading(), self._open() as file:
                wanted = list({own[name] for name in rest})
                table = file.read_row_groups(groups, wanted, use_threads=False)
            arrays |= {name: self._plain(table[own[name]]) for name in rest}
        lines = range(rows.start + 1, rows.stop + 1)
        return self.batch(names, [arrays[name] for name in names], lines, source)
