"""What all files have in common: they are read in batches, and only the columns that are used."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from surefit.arrays import Integers
from surefit.errors import DataError, SurefitError
from surefit.io.batch import Batch
from surefit.io.columns import ValueLabels
from surefit.io.frames import LazyTable
from surefit.io.numbers import Style
from surefit.io.scan import Scan

Piece: TypeAlias = tuple[list[Any], Integers]
"""Some columns of some rows, and each row's number."""

SMALL_BATCH = 250_000
"""Cells at a time for work that makes a Python object of each."""
LARGE_BATCH = 4_000_000

_COMPLAINTS = OSError, EOFError, ValueError, LookupError, OverflowError, pa.ArrowException
"""What the libraries raise over a damaged file."""


class FileTable(LazyTable):
    """One file."""

    folds_case = True
    unit = "row"
    """What the numbers in `lines` count."""
    lines: Integers | None = None

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.value_labels: dict[str, ValueLabels] = {}
        self.style = Style(decimal=scan.decimal, missing=scan.missing, keep=scan.keep)

    def name_columns(self, stored: list[str]) -> None:
        """Set the names: those in the file, and then those of any partition's folders."""
        self.partition = {name: x for name, x in self.scan.partition if name not in stored}
        self.width, self.names = len(stored), [*stored, *self.partition]

    @abstractmethod
    def memory(self, columns: int) -> float:
        """Estimate the bytes that it takes to read this many columns whole."""

    @abstractmethod
    def stored_pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        """Yield some columns, about this many cells at a time. Yield at least once."""

    def pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        """Do the same for columns in rising order, which may include a partition's."""
        stored = [j for j in columns if j < self.width]
        constants = [self.partition[self.names[j]] for j in columns[len(stored) :]]
        for arrays, lines in self.stored_pieces(stored or [0], cells):
            yield arrays[: len(stored)] + [pa.repeat(x, len(lines)) for x in constants], lines

    def batches(self, names: list[str] | None, cells: int, source: str = "") -> Iterator[Batch]:
        """Go through some columns, or all, in constant memory."""
        wanted = range(len(self.names)) if names is None else self.positions(names)
        columns = sorted(set(wanted)) or [0]
        marks: dict[str, str] = {}
        for arrays, lines in self.pieces(columns, cells):
            batch = self.batch(names, [arrays[columns.index(j)] for j in wanted], lines, source)
            yield replace(batch, marks=marks)

    def loaders(
        self, names: list[str], lazy_names: Collection[str], source: str, anyhow: bool = False
    ) -> list[Callable[[], Batch]] | None:
        """Cut the file into batches that can be loaded in any order, if its format allows."""
        return None

    def positions(self, names: list[str]) -> list[int]:
        """Find some columns."""
        return [self.names.index(name) for name in self.resolve_all(names)]

    def batch(self, names: list[str] | None, arrays: list[Any], lines: Any, source: str) -> Batch:
        """Wrap some of this file's rows."""
        names = self.names if names is None else names
        traits = self.unit, self.style, self.folds_case, self.hint
        return Batch(names, arrays, lines, source, *traits, value_labels=self.value_labels)

    def fetch(self, names: list[str]) -> list[Any]:
        columns = [self.names.index(name) for name in names]
        arrays, lines = zip(*self.pieces(sorted(set(columns)) or [0], LARGE_BATCH), strict=True)
        self.lines = np.concatenate(lines)
        self._height = len(self.lines)
        whole = dict(zip(sorted(set(columns)), zip(*arrays, strict=True), strict=False))
        return [joined(whole[j]) for j in columns]

    def locate(self, row: int) -> str:
        assert self.lines is not None
        return f"{self.unit} {self.lines[row]}"

    def batch_rows(self, cells: int, columns: int) -> int:
        """Return how many rows to hold at a time."""
        return self.scan.block_rows or max(cells // max(columns, 4), 1)

    @contextmanager
    def reading(self, *errors: type[BaseException]) -> Iterator[None]:
        """Turn a library's complaint about the file into ours."""
        try:
            yield
        except (SurefitError, MemoryError):
            raise
        except BaseException as error:
            # A library in Rust panics with a class that cannot be imported.
            panicked = type(error).__name__ == "PanicException"
            known = isinstance(error, (*_COMPLAINTS, *errors))
            if not (known or panicked):
                raise
            reason = str(error).strip().splitlines()[0][:200] if str(error) else "it is damaged"
            raise DataError(f"Cannot read {self.scan.name}: {reason.rstrip('.')}.") from None


def in_pieces(arrays: list[Any], rows: int) -> Iterator[Piece]:
    """Cut whole columns into pieces, of which there is at least one."""
    lines = np.arange(len(arrays[0])) + 1
    for k in range(0, len(lines) or 1, rows):
        yield [array[k : k + rows] for array in arrays], lines[k : k + rows]


def joined(parts: Sequence[Any]) -> Any:
    """Put Arrow arrays end to end, without a copy."""
    return (
        parts[0]
        if len(parts) == 1
        else pa.chunked_array(
            [chunk for part in parts for chunk in getattr(part, "chunks", [part])], parts[0].type
        )
    )
