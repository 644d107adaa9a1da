"""What all files have in common: they are read in batches, and only the columns that are used."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from surefit.arrays import Integers
from surefit.data.batch import Batch
from surefit.data.frames import LazyTable
from surefit.data.scan import Scan
from surefit.errors import DataError, SurefitError

Piece: TypeAlias = tuple[list[Any], Integers]
"""Some columns of some rows, and each row's number."""

SMALL_BATCH = 250_000
"""Cells at a time for work that makes a Python object of each."""
LARGE_BATCH = 4_000_000


class FileTable(LazyTable):
    """One file."""

    folds_case = True
    unit = "row"
    """What the numbers in `lines` count."""
    lines: Integers | None = None

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self.labelled: dict[int, str] = {}
        """The lines read so far whose first cell says "Total" or the like."""

    @abstractmethod
    def memory(self, columns: int) -> float:
        """Estimate the bytes that it takes to read this many columns whole."""

    @abstractmethod
    def pieces(self, columns: Sequence[int], cells: int) -> Iterator[Piece]:
        """Yield some columns, about this many cells at a time. Yield at least once."""

    def batches(self, names: list[str] | None, cells: int, source: str = "") -> Iterator[Batch]:
        """Go through some columns, or all, in constant memory."""
        wanted = range(len(self.names)) if names is None else self.positions(names)
        columns = sorted(set(wanted)) or [0]
        marks: dict[str, str] = {}
        for arrays, lines in self.pieces(columns, cells):
            batch = self.batch(names, [arrays[columns.index(j)] for j in wanted], lines, source)
            yield replace(batch, marks=marks)

    def loaders(
        self, names: list[str], parkable: Collection[str], source: str, anyhow: bool = False
    ) -> list[Callable[[], Batch]] | None:
        """Cut the file into batches that can be loaded in any order, if its format allows."""
        return None

    def positions(self, names: list[str]) -> list[int]:
        """Find some columns."""
        return [self.names.index(name) for name in self.resolve_all(names)]

    def batch(self, names: list[str] | None, arrays: list[Any], lines: Any, source: str) -> Batch:
        """Wrap some of this file's rows."""
        traits = self.unit, self.style, self.folds_case, self.hint, self._labelled_among(lines)
        return Batch(self.names if names is None else names, arrays, lines, source, *traits)

    def fetch(self, names: list[str]) -> list[Any]:
        columns = [self.names.index(name) for name in names]
        arrays, lines = zip(*self.pieces(sorted(set(columns)) or [0], LARGE_BATCH), strict=True)
        self.lines = np.concatenate(lines)
        self._height = len(self.lines)
        whole = dict(zip(sorted(set(columns)), zip(*arrays, strict=True), strict=False))
        return [joined(whole[j]) for j in columns]

    def summary_rows(self) -> dict[int, str]:
        return self._labelled_among(self.lines)

    def _labelled_among(self, lines: Any) -> dict[int, str]:
        return {
            int(np.searchsorted(lines, line)): label
            for line, label in list(self.labelled.items())
            if len(lines) and lines[0] <= line <= lines[-1]
        }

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
        except SurefitError:
            raise
        except (OSError, EOFError, pa.ArrowException, *errors) as error:
            if isinstance(error, MemoryError):
                raise
            reason = str(error).strip().splitlines()[0][:200] if str(error) else "it is damaged"
            raise DataError(f"Cannot read {self.scan.name}: {reason.rstrip('.')}.") from None


def joined(parts: Sequence[Any]) -> Any:
    """Put Arrow arrays end to end, without a copy."""
    return (
        parts[0]
        if len(parts) == 1
        else pa.chunked_array(
            [chunk for part in parts for chunk in getattr(part, "chunks", [part])], parts[0].type
        )
    )
