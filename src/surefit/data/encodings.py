"""Telling a text file's encoding, which is chardet's work."""

import gzip
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import IO, NamedTuple

from surefit.data.scan import Scan

CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1250", "cp1251", "cp1252"]
"""With more, such as Big5, the few words in a data file are too often misjudged."""
CHUNK = 2**18
GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How files that are not plain text start."""
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


class Guess(NamedTuple):
    """An encoding, or None for what is not text, and the words that it was told from."""

    encoding: str | None
    words: list[bytes]


def open_bytes(scan: Scan, gzipped: bool) -> IO[bytes]:
    """Open a file's content."""
    return gzip.open(scan.path) if gzipped else scan.path.open("rb")  # type: ignore[return-value]


def guess_encoding(stream: IO[bytes]) -> Guess:
    """Digits say nothing about an encoding and drown out what does, so show only the words."""
    import chardet

    first = last = b""
    while chunk := stream.read(CHUNK) + stream.readline(CHUNK):
        first, last = (first, last) if chunk.isascii() else (first or chunk, chunk)
    pieces = re.split(rb"[\x00-\x2f;]+", first + last)
    words = list(dict.fromkeys(word for word in pieces if not word.isascii()))
    sample = first if first.startswith(_WIDE_MARKS) else b" ".join(words)
    found = chardet.detect(sample, compat_names=False, include_encodings=CANDIDATES)["encoding"]
    return Guess(found, [] if first.startswith(_WIDE_MARKS) else words)


def with_encodings(scans: list[Scan]) -> list[Scan]:
    """Read a word alike in all the files that have it: as the file with the most words does."""
    guesses: dict[Scan, Guess] = {}
    for scan in scans:
        with suppress(OSError, EOFError, zlib.error), scan.path.open("rb") as file:
            if (start := file.read(4)) not in (PARQUET, *WORKBOOKS):
                with open_bytes(scan, start.startswith(GZIP)) as stream:
                    encoding, words = guess_encoding(stream)
                guesses[scan] = Guess(encoding, words[:1000])
    known: dict[bytes, str | None] = {}
    chosen = {}
    for scan, (own, words) in sorted(guesses.items(), key=lambda item: -len(item[1].words)):
        chosen[scan] = next((known[word] for word in words if word in known), own)
        known |= {word: chosen[scan] for word in words if word not in known}
    # A byte-order mark is the file's own affair, and either name reads it.
    return [replace(scan, encoding=chosen.get(scan)) for scan in scans]
