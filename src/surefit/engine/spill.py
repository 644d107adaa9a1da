"""Keeping objects on disk, in a file that has no name.

Nobody else can open it, and the system reclaims it when it is closed, even if the process is
killed. An object's arrays are mapped back, so a pass reads only the arrays that it touches.
"""

import mmap
import os
import pickle
import tempfile
import threading
from typing import IO, Any, NamedTuple

import numpy as np

from surefit.arrays import address_of
from surefit.errors import DataError, quote

ALIGNMENT = 64


class Extent(NamedTuple):
    """A stretch of the file that was written in one go."""

    start: int
    size: int


class Record(NamedTuple):
    """Where an object is: the extent, offset and size of its pickle and then of each array."""

    pieces: list[tuple[Extent, int, int]]


Mapped = dict[Extent, memoryview]


def pickled(value: Any) -> list[memoryview]:
    """Return an object's pickle and then, not copied, the memory of its arrays."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    body = cloudpickle.dumps(value, 5, buffers.append)
    return [memoryview(body), *(buffer.raw() for buffer in buffers)]


def size_of(value: Any) -> int:
    """Return the bytes that an object takes, with its arrays."""
    return sum(memory.nbytes for memory in pickled(value))


def _address(memory: memoryview) -> int:
    return address_of(np.frombuffer(memory, np.uint8))


def _folder() -> str:
    # /tmp is often held in memory, and /var/tmp never is.
    unset = not any(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP"))
    return "/var/tmp" if unset and os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()


class Spill:
    """The file is made when it is first needed."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock, self._end, self._closed = threading.Lock(), 0, False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._file:
                self._file.close()

    def put(self, value: Any, mapped: Mapped) -> Record:
        """Write an object. Arrays that lie in `mapped` are in the file already."""
        known = [(extent, _address(memory)) for extent, memory in mapped.items()]
        places: list[tuple[Extent | None, int, int]] = []
        new: dict[tuple[int, int], tuple[int, memoryview]] = {}
        size = 0
        for memory in pickled(value):
            at, length = _address(memory), memory.nbytes
            for extent, base in known:
                if base <= at and at + length <= base + extent.size:
                    places.append((extent, at - base, length))
                    break
            else:
                if (at, length) not in new:
                    new[at, length] = size, memory
                    size += length + -length % ALIGNMENT
                places.append((None, new[at, length][0], length))
        fresh = self._write(list(new.values()), size)
        return Record([(extent or fresh, offset, length) for extent, offset, length in places])

    def _write(self, memories: list[tuple[int, memoryview]], size: int) -> Extent:
        try:
            with self._lock:
                assert not self._closed
                # Closed by `close`, which outlives this call.
                self._file = self._file or tempfile.TemporaryFile(prefix="surefit-", dir=_folder())  # noqa: SIM115
                extent = Extent(self._end, size)
                self._end += size + -size % mmap.ALLOCATIONGRANULARITY
                self._file.seek(extent.start)
                for _, memory in memories:
                    self._file.write(memory)
                    self._file.write(bytes(-memory.nbytes % ALIGNMENT))
                self._file.flush()
        except OSError as error:
            raise DataError(
                f"Cannot keep the parsed rows in {quote(_folder(), 200)}: {error.strerror}. They "
                "need about 8 bytes a value. Set TMPDIR to a folder with more room."
            ) from None
        return extent

    def get(self, record: Record) -> tuple[Any, Mapped]:
        """Read an object back. Its arrays are read-only, and unmapped when they are dropped."""
        assert self._file
        mapped = {
            extent: memoryview(
                mmap.mmap(
                    self._file.fileno(), extent.size, offset=extent.start, access=mmap.ACCESS_READ
                )
            )
            for extent in {extent for extent, _, _ in record.pieces}
        }
        body, *buffers = (mapped[extent][at : at + size] for extent, at, size in record.pieces)
        return pickle.loads(body, buffers=buffers), mapped
