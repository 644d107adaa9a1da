"""Writing files so that nothing is ever lost: not an input, and not the old file on a failure."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from surefit.errors import DataError, quote


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> Path:
    """Refuse a path that is one of the inputs under any name, or that cannot be a file."""
    target = Path(path).expanduser()
    for source in inputs:
        with suppress(OSError):
            # A shell may have opened the input, as in `- < data.csv`.
            if (
                os.path.samestat(
                    target.stat(),
                    os.fstat(0) if source == "-" else Path(source).expanduser().stat(),
                )
                and target.is_file()
            ):
                break
    else:
        if target.is_dir() or not target.absolute().parent.is_dir():
            why = "it is a folder" if target.is_dir() else "its folder does not exist"
            raise DataError(f"Cannot write {quote(path, 200)}: {why}.")
        return target
    raise DataError(
        f"{quote(path, 200)} is an input, so it will not be overwritten. Choose another name."
    )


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
