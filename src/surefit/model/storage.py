"""The saved form of a model: plain JSON, described in docs/models.md."""

import hashlib
import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from surefit.errors import DataError, SurefitError, quote
from surefit.families import KINDS
from surefit.formula.transforms import Affine, BSpline, NaturalSpline, Orthogonal, Powers
from surefit.linalg import NullSpace
from surefit.model.fitted import Fitted

FORMAT, VERSION = "surefit model", 1
LARGEST_FILE = 2**31

TRANSFORMS = {
    "affine": Affine,
    "powers": Powers,
    "orthogonal": Orthogonal,
    "b-spline": BSpline,
    "natural spline": NaturalSpline,
}
TRAITS = ("discrete", "estimates_dispersion", "has_likelihood", "takes_trials")


def to_text(fitted: Fitted) -> str:
    """Write a model. Every float is written in full, so that it reads back to the same bits."""
    model, recipe = fitted.model, fitted.model.recipe
    design, family, runaway = recipe.design, recipe.likelihood.family, model.runaway
    kinds = {kind: name for name, kind in TRANSFORMS.items()}
    own = type(family) is not KINDS.get(family.name)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "formula": recipe.formula,
        "family": family.name,
        "own_family": {"means": family.means, **{t: bool(getattr(family, t)) for t in TRAITS}}
        if own
        else None,
        "parameters": {} if own else family.parameters,
        "link": recipe.likelihood.link.name,
        "penalty": fitted.penalty,
        "coefficients": dict(zip(recipe.names, model.finite.tolist(), strict=True)),
        "response": recipe.response.text,
        "classes": recipe.classes,
        "terms": design.terms,
        "offsets": [offset.text for offset in recipe.offsets],
        "extras": recipe.extras.given,
        "weighting": asdict(recipe.weighting),
        "fractional": recipe.fractional,
        "columns": {name: role.value for name, role in design.roles.items()},
        "response_columns": {name: role.value for name, role in recipe.response_roles.items()},
        "levels": {
            text: {"levels": factor.levels, "reference": factor.reference}
            for text, factor in design.factors.items()
            if factor.levels
        },
        "transforms": {k: {"kind": kinds[type(x)], **asdict(x)} for k, x in design.states.items()},  # type: ignore[call-overload]
        "statistics": asdict(fitted.statistics),
        "certificate": asdict(fitted.certificate),
        "omitted": asdict(fitted.omitted),
        "gradient_descent": fitted.run and asdict(fitted.run),
        "elastic_net": fitted.shrinkage and asdict(fitted.shrinkage),
        "errors": asdict(fitted.errors),
        "df": model.df,
        "covariance_root": []
        if fitted.shrinkage
        else [np.trim_zeros(row, "f").tolist() for row in model.root],
        "aliased": _null_space(model.aliased),
        "runaway": runaway
        and {"free": _null_space(runaway.free), "edges": runaway.cone.edges.tolist()},
        "fingerprint": fitted.fingerprint,
        "history": fitted.history,
    }
    document = _finite(document)
    document["checksum"] = checksum(document)
    return _layout(document, 0) + "\n"


def _null_space(null: NullSpace | None) -> dict[str, Any] | None:
    if null is None:
        return None
    return {
        "columns": null.columns.tolist(),
        "vectors": null.vectors.T.tolist(),
        "sizes": null.sizes.tolist(),
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so write them as {"number": "nan"}."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return (
        {"number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def _layout(value: Any, depth: int) -> str:
    """Give each entry of the two outer levels one line."""
    nested = isinstance(value, list) and any(isinstance(item, list) for item in value)
    if depth == 2 or not (value and (nested or isinstance(value, dict))):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, dict):
        items = [f"{_layout(key, 2)}: {_layout(item, depth + 1)}" for key, item in value.items()]
    else:
        items = [_layout(item, depth + 1) for item in value]
    (opener, closer), indent = "{}" if isinstance(value, dict) else "[]", "\n" + "  " * depth
    return f"{opener}{indent}  {f',{indent}  '.join(items)}{indent}{closer}"


def checksum(document: dict[str, Any]) -> str:
    """Hash the content, so that reformatting the file does no harm but a changed digit shows."""
    content = json.dumps({key: value for key, value in document.items() if key != "checksum"})
    plain = json.dumps(json.loads(content, parse_int=float), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(plain.encode()).hexdigest()


def read_model(path: str | os.PathLike[str]) -> Fitted:
    """Read and check a model. Nothing in the file is run."""
    from surefit.model.restore import restore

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
        if version != VERSION or document.get("checksum") != checksum(document):
            raise ValueError("its content does not match its checksum")
        return restore(document)
    except (
        SurefitError,
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"The model {name} is damaged: {reason[:200]}. Save it again.") from None
