"""Frames whose rows are computed on demand: polars LazyFrames and Dask DataFrames."""

import itertools
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from surefit.engine.parts import Parts, Store, Stream
from surefit.engine.threads import engine
from surefit.errors import DataError, SurefitError
from surefit.io.batch import Batch
from surefit.io.files import LARGE_BATCH
from surefit.io.frames import NarwhalsTable
from surefit.io.split import IN_MEMORY, Prepare, SplitTable


@contextmanager
def _computing(library: str, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except SurefitError:
        raise
    except (OSError, kind) as error:
        raise DataError(f"{library} cannot compute the data: {error}") from error


class LazyPolars(SplitTable):
    """polars' streaming engine computes the query once."""

    def __init__(self, table: NarwhalsTable) -> None:
        self.table, self.names = table, table.names

    def batches(self, names: list[str] | None, cells: int = LARGE_BATCH) -> Iterator[Batch]:
        names = self.names if names is None else names
        own = self.resolve_all(names)
        query, done = self.table.selected(own).to_native(), 0
        with _computing("polars", sys.modules["polars"].exceptions.PolarsError):
            frames = query.collect_batches(chunk_size=max(cells // max(len(names), 4), 1))
            for frame in itertools.chain(frames, [query.clear().collect()]):
                table, lines = frame.to_arrow(), range(done, done := done + frame.height)
                yield Batch(names, self.table.columns_of(table, own), lines, index=lines.start)


def is_dask_frame(data: object) -> bool:
    """Tell a Dask DataFrame without importing Dask: none can exist unless it is loaded."""
    kind = getattr(sys.modules.get("dask.dataframe"), "DataFrame", None)
    return kind is not None and isinstance(data, kind)


class DaskTable(SplitTable):
    """Each partition is a batch."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, [str(name) for name in frame.columns]

    def selected(self, names: list[str]) -> tuple[Any, list[Any]]:
        """Return a frame of just these columns, and its own names for them."""
        own = [self.frame.columns[self.names.index(name)] for name in self.resolve_all(names)]
        return self.frame[list(dict.fromkeys(own))], own

    def batches(self, names: list[str] | None, cells: int = LARGE_BATCH) -> Iterator[Batch]:
        names = self.names if names is None else names
        frame, own = self.selected(names)
        for number, partition in enumerate(frame.to_delayed()):
            yield partition_batch(partition.compute(), names, own, number)

    def parts(
        self, names: list[str], lazy_names: Collection[str], prepare: Prepare
    ) -> Parts[Batch]:
        import dask

        from surefit.engine.cluster import Call, OnCluster, current_client

        (frame, own), client = self.selected(names), current_client()
        store = None if client else Store(IN_MEMORY / 2)

        def load(partition: pd.DataFrame, number: int) -> Any:
            batch = prepare(partition_batch(partition, names, own, number))
            return (store.admit(batch), batch.height) if store else batch

        task = dask.delayed(Call(load, keep=True) if client else engine()(load), pure=False)
        tasks = [task(partition, number) for number, partition in enumerate(frame.to_delayed())]
        with _computing("Dask", ValueError):
            if not store:
                return OnCluster.of(client, client.compute(tasks))
            # Without a cluster, Dask's threads would hold every partition, so they are streamed.
            kept, heights = zip(*dask.compute(*tasks, scheduler="threads"), strict=True)
        return Stream(store, list(kept), list(heights))


def partition_batch(
    partition: pd.DataFrame, names: list[str], own: list[Any], number: int
) -> Batch:
    """Wrap the columns that a partition calls `own`."""
    arrays, lines = [partition[name] for name in own], range(len(partition))
    return Batch(names, arrays, lines, f"partition {number}", index=partition.index)
