"""Turning bytes into text. Telling the encoding is chardet's work."""

import gzip
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from surefit.errors import DataError
from surefit.io.scan import Scan

CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1250", "cp1251", "cp1252"]
"""With more, such as Big5, the few words in a data file are too often misjudged."""


@contextmanager
def open_bytes(scan: Scan) -> Iterator[Any]:
    """Open a file's content, gzipped or not."""
    try:
        with scan.path.open("rb") as stream:
            gzipped = stream.peek(2).startswith(b"\x1f\x8b")
            yield gzip.GzipFile(fileobj=stream) if gzipped else stream
    except (OSError, EOFError, zlib.error) as error:
        reason = (
            getattr(error, "strerror", None) or "it is cut short, or its compression is damaged"
        )
        raise DataError(f"Cannot read {scan.name}: {reason}.") from None


def words_in(scan: Scan) -> list[bytes]:
    """Return a text file's first words that are not ASCII. Digits would drown out what they say."""
    with open_bytes(scan) as stream:
        chunks = iter(lambda: stream.read(2**18) + stream.readline(2**18), b"")
        text = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    return [x for x in dict.fromkeys(re.split(rb"[\x01-\x2f;]+", text)) if not x.isascii()]


def encoding_of(words: Iterable[bytes]) -> str | None:
    """Return None for what is not text."""
    import chardet

    sample = b" ".join(itertools.islice(words, 1000))
    return chardet.detect(sample, compat_names=False, include_encodings=CANDIDATES)["encoding"]
