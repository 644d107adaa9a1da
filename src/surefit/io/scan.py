"""A file, with the options for reading it."""

import codecs
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from surefit.errors import DataError, FormulaError, choose, option, quote, spell
from surefit.io.folders import matching, parquet_files_in, partitions_of, versioned_table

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
    keep: tuple[str, ...] = ()
    header: bool | int | None = None
    first_row: int | None = None
    files: tuple[Path, ...] = ()
    """What a pattern matched or a folder holds, in order. `path` is then the pattern or folder."""
    partition: tuple[tuple[str, Any], ...] = ()
    """The columns that one of those files has from its folders' names, as Arrow scalars."""
    automatic: bool = False
    """Whether the user gave a bare path, and so left it to surefit to stream or not."""
    among: bool = False
    """Whether this is one of several files."""
    origin: str | None = None
    """The name of the open file, or "-", of which `path` is a copy."""

    @property
    def header_line(self) -> int | None:
        """The line of the names, if the user gave its number."""
        return None if isinstance(self.header, bool) else self.header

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
        among = len(self.files) > 1
        partitions = partitions_of(self.path, self.files)
        return [
            replace(self, path=path, name=_shown(path), files=(), among=among, partition=own)
            for path, own in zip(self.files, partitions, strict=True)
        ] or [self]


def scan_option(name: str, *values: str) -> str:
    """Write an option for reading as the user would type it."""
    given = values[0] if len(values) == 1 else list(values)
    flags = " ".join(option(name, value) for value in values)
    return spell(f"surefit.scan(path, {name}={given!r})", flags)


def _shown(path: Path) -> str:
    here = Path.cwd()
    return quote(path.relative_to(here) if path.is_relative_to(here) else path, 400)


def scan(
    path: Any,
    block_rows: int | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | int | None = None,
    missing: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    header: bool | int | Literal["yes", "no"] | None = None,
    first_row: int | None = None,
) -> Scan:
    """Name files to read block by block, and override what would be detected about them.

    Args:
        path: A path, a pattern such as `"data/*.csv"`, a folder of Parquet files, `"-"` for
            standard input, or an open file.
        block_rows: The most rows in a block.
        encoding: Such as `"gbk"` or `"cp1252"`.
        separator: One character, `"tab"`, or `"space"` for any run of spaces.
        decimal: `"."` or `","`. The other is then a thousands mark.
        sheet: A workbook's sheet, by name or by number from 1.
        missing: Further texts that mean a missing value, in any column.
        keep: Texts such as `"NA"` that are levels where they stand among words.
        header: The line of the names, counted from 1 as an editor or a spreadsheet does. Or just
            whether there are names: true or false, or `"yes"` or `"no"`.
        first_row: The line at which the data begins, counted likewise.

    Returns:
        Something to pass as `data`. No row has been read yet.

    Example:
        >>> import io, surefit
        >>> text = io.StringIO("1,NA\\n2,EU\\n4,NA\\n")
        >>> surefit.fit("x1 ~ x2", surefit.scan(text, header=False, keep="NA")).coef.index[1]
        'x2[T.NA]'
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
    if header in ("yes", "no"):
        header = header == "yes"
    elif not isinstance(header, bool):
        header = _line_number("header", header, "yes, no or ")
    first_row = _line_number("first_row", first_row)
    if header and first_row and first_row <= header:
        raise FormulaError(f"{option('first_row')} must be below the line of the names.")
    missing, keep = _texts(missing), _texts(keep)
    if both := set(missing) & set(keep):
        raise FormulaError(f"{quote(min(both))} cannot be both kept and missing.")
    options = block_rows, encoding, separator, decimal, sheet, missing, keep, header, first_row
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
            if not (files := matching(full)):
                raise DataError(f"No file matches {name}.")
            return _several(full, name, options, files)
        if full.is_dir():
            if not (files := parquet_files_in(full)):
                raise DataError(
                    f"Cannot read {name}: it is a folder without Parquet files. For other files, "
                    f"give a pattern such as {quote(Path(path) / '*.csv', 200)}."
                )
            return _several(full, name, options, files)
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


def _line_number(name: str, value: Any, others: str = "") -> int | None:
    if value is not None and not (str(value).isdecimal() and int(value) > 0):
        raise FormulaError(
            f"{option(name)} takes {others}the number of a line, counted from 1, and not "
            f"{quote(value)}."
        )
    return None if value is None else int(value)


def _several(path: Path, name: str, options: tuple[Any, ...], files: tuple[Path, ...]) -> Scan:
    if kind := versioned_table(files):
        raise DataError(
            f"Cannot read {name}: it is a table of {kind}, whose files also hold rows that were "
            f"deleted or replaced. Load it with a library for {kind} and pass the frame, or "
            "export it as plain Parquet."
        )
    return replace(Scan(path.absolute(), name, *options), files=files)


def _texts(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))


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
