"""What pyreadstat does not tell about a Stata file: its release, and whether it is whole."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

_SIZES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}
"""The bytes in each type of number. Any other type is a text of that many bytes."""


def is_unicode(path: Path) -> bool:
    """Tell a file of Stata 14 or later. Older ones are in the code page of their machine."""
    with path.open("rb") as stream:
        start = stream.read(31)
    return start.startswith(b"<stata_dta>") and start[-3:] >= b"118"


def is_whole(path: Path) -> bool:
    """The value labels come last, and pyreadstat takes those before a cut for all there are."""
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if (release := stream.read(1)[0]) == ord("<"):
            stream.seek(max(size - 512, 0))
            return b"</stata_dta>" in stream.read()
        try:
            return release < 111 or _end_of(stream, release, size) == size
        except struct.error:
            return False


def _end_of(stream: BinaryIO, release: int, size: int) -> int:
    """Step through the sections of a file of Stata 7 to 12, by the lengths that they state."""
    order = ">" if stream.read(1) == b"\1" else "<"

    def take(layout: str) -> tuple[int, ...]:
        return struct.unpack(order + layout, stream.read(struct.calcsize(order + layout)))

    columns, rows = take("2xHI99x")
    row = sum(_SIZES.get(kind, kind) for kind in take(f"{columns}B"))
    # Each column has a name, a place in the sort order, a format, a set of labels and a label.
    stream.seek(columns * (33 + 2 + (49 if release > 113 else 12) + 33 + 81) + 2, os.SEEK_CUR)
    while any(note := take("BI")):
        stream.seek(note[1], os.SEEK_CUR)
    stream.seek(rows * row, os.SEEK_CUR)
    while stream.tell() < size:
        stream.seek(take("I36x")[0], os.SEEK_CUR)
    return stream.tell()
