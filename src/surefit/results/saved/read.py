"""Opening a saved model."""

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from surefit.errors import DataError, SurefitError, quote
from surefit.fitting.segments import SegmentFits
from surefit.model.fitted import Fitted, Imputation
from surefit.model.pooling import pool_fits
from surefit.results.saved.document import FORMAT, VERSION, Document
from surefit.results.saved.migrate import migrated
from surefit.results.saved.restore import restore
from surefit.results.saved.sets import restore_set
from surefit.results.saved.text import checksum, with_numbers

LARGEST_FILE = 2**31


class SavedPremium(NamedTuple):
    fits: list[Fitted]
    loading: float


def read_model(path: str | os.PathLike[str]) -> Fitted | SegmentFits | SavedPremium:
    """Read and check a model. Nothing in the file is run."""
    name = quote(path, 200)
    try:
        with Path(path).expanduser().open("rb") as stream:
            start = stream.read(1024)
            is_json = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
            small = os.fstat(stream.fileno()).st_size <= LARGEST_FILE
            document = json.loads(start + stream.read()) if is_json and small else {}
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"The model {name} is damaged: it is not valid JSON ({error}).") from None
    if document.get("format") != FORMAT:
        raise DataError(f"{name} is not a saved surefit model. One is made by save() or --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"The model {name} has format version {version}, which is newer than this surefit "
            f"reads ({VERSION}). Upgrade surefit."
        )
    try:
        if document.get("checksum") != checksum(document):
            raise ValueError("its content does not match its checksum")
        if "models" in document:
            return restore_set(with_numbers(document))
        return (_premium if "premium" in document else _fit)(with_numbers(document))
    except (
        SurefitError,
        msgspec.ValidationError,
        AttributeError,
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"The model {name} is damaged: {reason[:200]}. Save it again.") from None


def _premium(entries: dict[str, Any]) -> SavedPremium:
    if not (len(entries["premium"]) in (1, 2) and 0 < entries["loading"] < math.inf):
        raise ValueError("its 'premium' entry is not valid")
    return SavedPremium([*map(_fit, entries["premium"])], float(entries["loading"]))


def _fit(entries: dict[str, Any]) -> Fitted:
    return _pooled(entries) if "copies" in entries else _single(entries)


def _single(entries: dict[str, Any]) -> Fitted:
    return restore(msgspec.convert(migrated(entries), Document))


def _pooled(entries: dict[str, Any]) -> Fitted:
    if len(entries["copies"]) < 2:
        raise ValueError("its 'copies' entry is not valid")
    imputation = msgspec.convert(entries["imputation"], Imputation | None)
    return pool_fits([*map(_single, entries["copies"])], imputation)
