"""A fit as plain values, for JSON."""

import math
from dataclasses import asdict
from typing import Any

from surefit.model.fitted import Fitted
from surefit.present.frames import path_frames


def strict(value: Any) -> Any:
    """Replace the numbers that JSON lacks by None, at any depth."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def record(fitted: Fitted) -> dict[str, Any]:
    """Return what `--json` prints."""
    model, recipe = fitted.model, fitted.model.recipe
    names = recipe.names
    columns = {"coef": model.coef, "se": model.se, "p_values": fitted.p_values}
    infinite = zip(names, model.coef.tolist(), strict=True)
    result: dict[str, Any] = strict(
        {
            "formula": recipe.formula,
            "family": recipe.likelihood.family.name,
            "link": recipe.likelihood.link.name,
            "penalty": fitted.penalty,
            "path": path_frames(fitted)[0].reset_index().to_dict("records")
            if fitted.shrinkage
            else None,
            "weights": None if recipe.extras.weights is None else recipe.weighting.kind,
            "errors": asdict(fitted.errors) | {"df": model.df},
            "classes": recipe.classes,
            **{key: dict(zip(names, x.tolist(), strict=True)) for key, x in columns.items()},
            **fitted.scalars(),
            "aliased": model.duplicates(),
            "infinite": {name: f"{x:+}" for name, x in infinite if math.isinf(x)},
            "omitted": asdict(fitted.omitted),
            "gradient_descent": fitted.run and asdict(fitted.run),
            "certificate": asdict(fitted.certificate),
        }
    )
    return result
