"""One large file, or several, as one table."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from surefit.engine.parts import Parts, Store, Stream
from surefit.errors import DataError, quote
from surefit.io.batch import Batch
from surefit.io.encodings import encoding_of, words_in
from surefit.io.files import LARGE_BATCH, FileTable
from surefit.io.formats import format_of, open_file
from surefit.io.layout import EmptyFile
from surefit.io.provenance import PassedOver
from surefit.io.scan import Scan
from surefit.io.split import IN_MEMORY, SCANNED_IN_MEMORY, Prepare, SplitTable


def room_for(scan: Scan) -> float:
    """Return the bytes that may be held in memory."""
    return IN_MEMORY if scan.automatic else SCANNED_IN_MEMORY


def _stamp(scan: Scan) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = os.stat(scan.path)
        return status.st_size, status.st_mtime_ns, status.st_ino
    return None


def _with_encodings(scans: list[Scan]) -> list[Scan]:
    """Text files that are not in Unicode share a code page, so that all read a word alike."""
    words = {scan: words_in(scan)[:1000] for scan in scans if format_of(scan) == "text"}
    pooled = {x: 0 for own in words.values() if "utf" not in str(encoding_of(own)) for x in own}
    shared = encoding_of(pooled)
    return [replace(x, encoding=shared) if pooled.keys() & words.get(x, ()) else x for x in scans]


class FileSet(SplitTable):
    """The first file gives the names. Each file has its own format and order of columns."""

    folds_case = True

    def __init__(self, scan: Scan, opened: FileTable | None = None, client: Any = None) -> None:
        """With a Dask `client`, its workers read the files."""
        self.scan, self.client = scan, client
        scans = scan.each()
        stamps = list(map(_stamp, scans))
        scans = _with_encodings(scans) if len(scans) > 1 and not scan.encoding else scans
        self.stamps = list(zip(scans, stamps, strict=True))
        self.first = opened or next(self._files(), None)
        if not self.first:
            raise EmptyFile(f"There is no data in {scan.name}: every file is empty.")
        self.names = self.first.names
        self.style = self.first.style
        self.hint, self.titles = self.first.hint, self.first.titles
        self.index_names = self.first.index_names
        self._passed_over: dict[Path, PassedOver] = {}

    @property
    def passed_over(self) -> PassedOver:
        return PassedOver(*map(sum, zip(*self._passed_over.values(), strict=True)))

    def _files(self) -> Iterator[FileTable]:
        first = getattr(self, "first", None)
        for scan, _ in self.stamps:
            with suppress(EmptyFile):
                yield first if first and first.scan.path == scan.path else open_file(scan)

    def _check(self) -> None:
        for scan, stamp in self.stamps:
            if _stamp(scan) != stamp:
                raise DataError(
                    f"{scan.name} changed while it was being read. Fit again once nothing writes "
                    "to it."
                )

    def _having(self, names: list[str]) -> Iterator[tuple[FileTable, str]]:
        """Yield each file, and what a message about one of its rows calls it."""
        for file in self._files():
            for name in names:
                if not file.has(name):
                    raise DataError(f"{file.scan.name} lacks the column {quote(name)}.", [name])
            yield file, file.scan.name * file.scan.among
            self._passed_over[file.scan.path] = file.passed_over

    def batches(self, names: list[str] | None, cells: int = LARGE_BATCH) -> Iterator[Batch]:
        done = 0
        for file, source in self._having(names or []):
            wanted = self.names if names is None and file.names != self.names else names
            if names is None and sorted(file.names) != sorted(self.names):
                raise DataError(f"{file.scan.name} has other columns than the files before it.")
            for batch in file.batches(wanted, cells, source):
                yield replace(batch, index=done)
                done += batch.height
        self._check()

    def parts(
        self, names: list[str], lazy_names: Collection[str], prepare: Prepare
    ) -> Parts[Batch]:
        if self.client:
            return self._on_cluster(names, prepare)
        assert self.first
        sizes = {scan.path: stamp[0] if stamp else 0 for scan, stamp in self.stamps}
        size = self.first.memory(len(names)) * sum(sizes.values()) / sizes[self.first.scan.path]
        room = room_for(self.scan) if size <= room_for(self.scan) else 0

        def loaders() -> Iterator[Callable[[], Batch]]:
            for file, source in self._having(names):
                if not room and (own := file.loaders(names, lazy_names, source)):
                    yield from (partial(_prepared, load, prepare) for load in own)
                else:
                    yield from self.loaded(file.batches(names, LARGE_BATCH, source), prepare)

        return Stream.read(Store(room, self._check), loaders())

    def _on_cluster(self, names: list[str], prepare: Prepare) -> Parts[Batch]:
        from surefit.engine.cluster import Box, Call, OnCluster

        loaders: list[Callable[[], Batch]] = []
        for file, source in self._having(names):
            own = file.loaders(names, (), source, anyhow=True)
            loaders += own or [partial(_whole, file.scan, names, source)]
        call = Call(partial(_prepared, prepare=prepare), keep=True)
        futures = self.client.map(call, list(map(Box, loaders)), pure=False)
        return OnCluster.of(self.client, futures, self._check)


def _prepared(load: Callable[[], Batch], prepare: Prepare) -> Batch:
    return prepare(load())


def _whole(scan: Scan, names: list[str], source: str) -> Batch:
    file = open_file(scan)
    arrays = file.fetch(file.resolve_all(names))
    return file.batch(names, arrays, file.lines, source)
