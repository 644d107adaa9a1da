"""Tables that are never in memory whole."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

from surefit.engine.parts import Parts, Store, Stream
from surefit.errors import DataError
from surefit.io.batch import Batch
from surefit.io.files import LARGE_BATCH
from surefit.io.table import Table

Prepare = Callable[[Batch], Batch]

IN_MEMORY = 500e6
"""Bytes up to which a bare path is simply read."""
SCANNED_IN_MEMORY = 32e6
"""The same where the user has asked for streaming."""


class SplitTable(Table):
    """Its rows come in batches, of which there is at least one."""

    @property
    def height(self) -> NoReturn:
        self.fetch([])

    def fetch(self, names: list[str]) -> NoReturn:
        raise DataError("This needs its data in memory. For larger data, use fit with a formula.")

    @abstractmethod
    def batches(self, names: list[str] | None, cells: int = LARGE_BATCH) -> Iterator[Batch]:
        """Go through some columns, or all, in order."""

    def parts(
        self, names: list[str], lazy_names: Collection[str], prepare: Prepare
    ) -> Parts[Batch]:
        """Read the batches once, and keep them prepared. `lazy_names` columns may stay in place."""
        return Stream.read(Store(SCANNED_IN_MEMORY), self.loaded(self.batches(names), prepare))

    @staticmethod
    def loaded(batches: Iterable[Batch], prepare: Prepare) -> Iterator[Callable[[], Any]]:
        """Leave the preparing to other threads, so that it runs beside the reading."""
        return (partial(prepare, batch) for batch in batches)
