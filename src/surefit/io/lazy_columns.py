"""Columns of numbers that stay in their file, and are decoded again in every pass."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Floats, Integers, Selection, spread
from surefit.engine.merge import add
from surefit.io.columns import Digest, Numbers

Decoder: TypeAlias = Callable[[list[str], int], Iterator[Any]]
"""Yields Arrow batches of these columns, with at most this many rows."""

ROWS = 65_536
SAMPLED = 16
"""One row in this many is kept at hand, so that a sample costs no pass of its own."""


def _floats(array: Any) -> Floats:
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)


class _Position(threading.local):
    """Where one thread has got to in the file. A decoder cannot be shared between threads."""

    def __init__(self) -> None:
        self.batches: Iterator[Any] | None = None
        self.start = self.stop = 0
        self.columns: list[Floats] = []
        self.last_read: tuple[Any, Any] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Position, ()


class Cursor:
    """Reads some columns together. It is quick when each thread asks for its rows in order."""

    def __init__(self, decode: Decoder, names: list[str], height: int) -> None:
        self.decode, self.names, self.height = decode, names, height
        self.cached = spread(height, -(-height // SAMPLED))
        self.sample = np.empty((len(names), len(self.cached)))
        self._at = _Position()

    def survey(self) -> dict[str, Numbers]:
        """Read the columns once, for their digests and the sample."""
        digests = [Digest(0, 0)] * len(self.names)
        while self._at.stop < self.height:
            self._seek(self._at.stop, ROWS)
            low, high = np.searchsorted(self.cached, [self._at.start, self._at.stop])
            chosen = self.cached[low:high] - self._at.start
            for j, values in enumerate(self._at.columns):
                digests[j] = add(digests[j], Digest.of(values, compiled=True))
                values.take(chosen, out=self.sample[j, low:high], mode="clip")
        self._at = _Position()
        return {
            name: Numbers(LazyColumn(self, j), digest=digests[j])
            for j, name in enumerate(self.names)
        }

    def _seek(self, row: int, rows: int) -> None:
        if self._at.batches is None or row < self._at.start:
            self._at.start = self._at.stop = 0
            self._at.batches = self.decode(self.names, rows)
        while row >= self._at.stop:
            batch = next(self._at.batches)
            self._at.start = self._at.stop
            self._at.stop = self._at.stop + len(batch)
            if row < self._at.stop:
                self._at.columns = [_floats(column) for column in batch.select(self.names).columns]

    def read(self, selection: Selection) -> Any:
        """Return each column's values in some rows."""
        if selection is not self._at.last_read[0]:
            found = self._run(selection) if isinstance(selection, slice) else self._some(selection)
            self._at.last_read = selection, found
        return self._at.last_read[1]

    def _run(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.height)
        self._seek(start, min(max(stop - start, 1024), 2 * ROWS))
        if stop > self._at.stop:
            return self._some(np.arange(start, stop))
        return [
            values[start - self._at.start : stop - self._at.start] for values in self._at.columns
        ]

    def _some(self, rows: Integers) -> Floats:
        places = np.searchsorted(self.cached, rows).clip(None, len(self.cached) - 1)
        if (self.cached[places] == rows).all():
            return self.sample.take(places, axis=1)
        order = np.argsort(rows, kind="stable")
        rows, found, low = rows[order], np.empty((len(self.names), len(rows))), 0
        while low < len(rows):
            self._seek(int(rows[low]), ROWS)
            high = int(np.searchsorted(rows, self._at.stop))
            here, there = rows[low:high] - self._at.start, order[low:high]
            for line, values in zip(found, self._at.columns, strict=True):
                line[there] = values[here]
            low = high
        return found


@dataclass(frozen=True)
class LazyColumn:
    """One such column. It can be indexed, or turned into an array."""

    cursor: Cursor
    number: int
    dtype = np.dtype(np.float64)

    def __len__(self) -> int:
        return self.cursor.height

    def __getitem__(self, rows: Selection | int) -> Any:
        if isinstance(rows, slice | np.ndarray):
            return self.cursor.read(rows)[self.number]
        return self[np.array([rows])][0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        name = self.cursor.names[self.number]
        return np.concatenate([_floats(x[name]) for x in self.cursor.decode([name], 8 * ROWS)])
