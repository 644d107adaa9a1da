"""Writing files so that nothing is ever lost: not an input, and not the old file on a failure."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from surefit.errors import DataError, quote


def refuse_input(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse a path that is one of the inputs under any name."""
    for source in inputs:
        try:
            target = os.stat(os.path.expanduser(path))
            # A shell may have opened the input, as in `- < data.csv`.
            original = os.fstat(0) if source == "-" else os.stat(os.path.expanduser(source))
        except (OSError, ValueError):
            continue
        if _is_same_file(target, original) and stat.S_ISREG(target.st_mode):
            raise DataError(
                f"{quote(path, 200)} is an input, so it will not be overwritten. Choose another "
                "name."
            )


def _is_same_file(one: os.stat_result, other: os.stat_result) -> bool:
    """Some network drives give every file the number 0. There, its size and time must serve."""
    if one.st_ino and other.st_ino:
        return os.path.samestat(one, other)
    return (one.st_size, one.st_mtime) == (other.st_size, other.st_mtime)


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> Path:
    """Refuse a path that is an input, or that cannot be a file."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"An output's name must be a path, and not {type(path).__name__}.")
    refuse_input(path, inputs)
    target = Path(os.path.expanduser(path))
    try:
        with suppress(FileNotFoundError):
            target.stat()
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            why = "it is a folder"
        elif not target.resolve().parent.is_dir():
            why = "its folder does not exist"
        else:
            return target
    except (OSError, ValueError) as error:
        why = str(getattr(error, "strerror", None) or error)
    raise DataError(f"Cannot write {quote(path, 200)}: {why}.")


@contextmanager
def writing(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` in one step once it is complete."""
    target = check_output(path, inputs)
    special = target.exists() and not target.is_file()  # a pipe or a device must not be replaced
    target = target if special else target.resolve()
    draft = target if special else target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        if not special and target.exists():
            draft.touch(0o600)
            shutil.copymode(target, draft)
        yield draft
        if not special:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {quote(path, 200)}: {error.strerror or error}.") from None
    finally:
        if not special:
            with suppress(OSError):
                draft.unlink()
