"""The files that a pattern or a folder stands for, and the columns in their folders' names."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def matching(pattern: Path) -> tuple[Path, ...]:
    """Sort the files with numbers by value, so that part.2 comes before part.10."""

    def key(name: str) -> list[Any]:
        return [(int(x), x) if k % 2 else x for k, x in enumerate(re.split("([0-9]+)", name))]

    found = filter(os.path.isfile, glob.glob(str(pattern), recursive=True))
    return tuple(Path(name).absolute() for name in sorted(found, key=key))


def parquet_files_in(folder: Path) -> tuple[Path, ...]:
    """Find them at any depth. Names such as `_temporary` are the writer's own, and hold no data."""

    def is_data(path: Path) -> bool:
        if any(
            x.startswith("_") and "=" not in x for x in path.relative_to(folder.absolute()).parts
        ):
            return False
        with path.open("rb") as stream:
            return path.suffix == ".parquet" or stream.read(4) == b"PAR1"

    return tuple(filter(is_data, matching(Path(glob.escape(str(folder))) / "**")))


def versioned_table(files: Sequence[Path]) -> str | None:
    """Name the kind of table that some files belong to, if only its log tells which still count."""
    for folder in {x for path in files if path.suffix == ".parquet" for x in path.parents}:
        for kind, log in _LOGS.items():
            if glob.glob(log, root_dir=folder):
                return kind
    return None


def partitions_of(root: Path, files: Sequence[Path]) -> list[tuple[tuple[str, Any], ...]]:
    """Read folders such as `year=2024`, below the folder or the fixed start of the pattern."""
    found = []
    for path in files:
        folders = (x for k, x in enumerate(path.parent.parts) if root.parts[k : k + 1] != (x,))
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
        found.append({unquote(name): None if x == _NULL else unquote(x) for name, x in pairs})
    names = dict.fromkeys(name for own in found for name in own)
    columns = {name: _typed([own.get(name) for own in found]) for name in names}
    return [tuple((name, columns[name][k]) for name in own) for k, own in enumerate(found)]


def _typed(texts: list[str | None]) -> Any:
    """Take the values for numbers or truths, unless that would lose something, as for 007."""
    array = pa.array(texts, pa.string())
    for kind in pa.int64(), pa.float64(), pa.bool_():
        with suppress(pa.ArrowInvalid):
            written = array.cast(kind).cast(pa.string()).to_pylist()
            if written == [text and text.lower().removesuffix(".0") for text in texts]:
                return array.cast(kind)
    return array
