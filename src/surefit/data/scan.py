"""A file, with the options for reading it."""

import codecs
import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surefit.errors import DataError, FormulaError, choose, option, quote

SEPARATORS = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "comma": ",",
    "semicolon": ";",
}


@dataclass(frozen=True)
class Scan:
    """What `scan` returns. Nothing has been read yet."""

    path: Path
    name: str
    """What messages call the file."""
    block_rows: int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """What a pattern matched, in order. `path` is then the pattern."""
    automatic: bool = False
    """Whether the user gave a bare path, and so left it to surefit to stream or not."""
    among: bool = False
    """Whether this is one of several files."""
    origin: str | None = None
    """The name of the open file, or "-", of which `path` is a copy."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file."""
        return self.files or (self.path,)

    @property
    def inputs(self) -> list[str]:
        """The files that no output may replace."""
        return [*map(os.fspath, self.paths), *filter(None, [self.origin])]

    def each(self) -> list["Scan"]:
        """Name each file on its own."""
        return [
            replace(self, path=path, name=_shown(path), files=(), among=len(self.files) > 1)
            for path in self.files
        ] or [self]


def _shown(path: Path) -> str:
    here = Path.cwd()
    return quote(path.relative_to(here) if path.is_relative_to(here) else path, 400)


def _matches(pattern: Path) -> tuple[Path, ...]:
    """Sort the files with numbers by value, so that part.2 comes before part.10."""

    def key(name: str) -> list[Any]:
        return [(int(x), x) if k % 2 else x for k, x in enumerate(re.split("([0-9]+)", name))]

    found = filter(os.path.isfile, glob.glob(str(pattern), recursive=True))
    return tuple(Path(name).absolute() for name in sorted(found, key=key))


def scan(
    path: Any,
    block_rows: int | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    missing: str | Sequence[str] = (),
) -> Scan:
    """Name files to read block by block, and override what would be detected about them.

    Args:
        path: A path, a pattern such as `"data/*.csv"`, `"-"` for standard input, or an open file.
        block_rows: The most rows in a block.
        encoding: Such as `"gbk"` or `"cp1252"`.
        separator: One character, `"tab"`, or `"space"` for any run of spaces.
        decimal: `"."` or `","`. The other is then a thousands mark.
        sheet: A workbook's sheet, by name or by number from 1.
        missing: Further texts that mean a missing value, in any column.
    """
    if encoding is not None:
        try:
            "".encode(encoding)
            encoding = codecs.lookup(encoding).name
        except (LookupError, TypeError):
            raise FormulaError(
                f"Unknown encoding {quote(encoding)}. Try utf-8, gbk or cp1252."
            ) from None
    separator = SEPARATORS.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise FormulaError(f"{option('separator')} takes one character, or the word tab or space.")
    if decimal is not None:
        choose("decimal mark", decimal, [".", ","])
    if block_rows is not None and not (isinstance(block_rows, int) and block_rows > 0):
        raise FormulaError(f"{option('block_rows')} must be a positive whole number.")
    marks = (missing,) if isinstance(missing, str) else tuple(map(str, missing))
    options = block_rows, encoding, separator, decimal, sheet, marks
    if not hasattr(path, "read") and not isinstance(path, str | os.PathLike):
        raise DataError(f"scan takes a path or an open file, and not {type(path).__name__}.")
    name = (
        "standard input"
        if path == "-"
        else "the file"
        if hasattr(path, "read")
        else quote(path, 200)
    )
    try:
        if path == "-" or hasattr(path, "read"):
            return _spooled(
                getattr(sys.stdin, "buffer", sys.stdin) if path == "-" else path, name, options
            )
        full = Path(path).expanduser()
        if re.search(r"[*?\[]", str(full)) and not full.exists():
            if not (files := _matches(full)):
                raise DataError(f"No file matches {name}.")
            return Scan(full.absolute(), name, *options, files)
        if full.is_dir():
            raise DataError(
                f"Cannot read {name}: it is a folder. For the files in it, give a pattern such as "
                f"{quote(Path(path) / '*.parquet', 200)}."
            )
        with full.open("rb") as stream:
            if not stream.seekable():
                return _spooled(stream, name, options)
    except DataError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None
    return Scan(full.absolute(), name, *options)


class _Spooled(type(Path())):  # type: ignore[misc]
    """A path that can be weakly referred to."""


def _spooled(stream: Any, name: str, options: tuple[Any, ...]) -> Scan:
    """A pipe can be read only once, so keep it in a private file for as long as it is needed."""
    handle, path = tempfile.mkstemp(prefix="surefit-")
    own = getattr(stream, "name", None)
    origin = "-" if own == "<stdin>" else os.path.abspath(own) if isinstance(own, str) else None
    result = replace(Scan(_Spooled(path), name, *options), origin=origin)
    weakref.finalize(result.path, _remove, path, os.getpid())
    text = isinstance(stream.read(0), str)
    with open(handle, "wb") as copy:
        shutil.copyfileobj(
            stream, codecs.getwriter(result.encoding or "utf-8")(copy) if text else copy
        )
    return result


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker must not delete it under its parent
        with suppress(OSError):
            os.remove(path)
