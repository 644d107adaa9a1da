"""The effects of one absorbed factor's levels."""

import numpy as np
import pandas as pd

from surefit.errors import FormulaError, choose, count, quote
from surefit.linalg.levels.sums import spans_of
from surefit.model.model import Model


def group_effects(model: Model, factor: str | None) -> pd.DataFrame:
    effects, absorbed = model.absorbed, model.spec.design.absorbed
    if not effects:
        raise FormulaError("This model has no absorbed effects. They are written y ~ x | group.")
    labels = [grouping.label for grouping in absorbed]
    name = labels[0] if factor is None else str(factor).replace("^", ":").replace("`", "")
    number = labels.index(choose("absorbed factor", name, labels))
    own = spans_of(model.spec.design.absorbed_sizes)[number]
    is_reference = np.zeros(len(effects.rows), bool)
    is_reference[effects.references] = True
    columns = {
        "effect": effects.reported()[own],
        "rows": effects.rows[own].astype(np.int64),
        "reference": is_reference[own],
    }
    table = pd.DataFrame(columns, absorbed[number].index())
    table.attrs["normalisation"] = normalisation(model)
    return table


def normalisation(model: Model) -> str:
    """Say how the effects were made unique."""
    assert model.absorbed
    first, fixed = model.spec.design.absorbed[0].label, len(model.absorbed.references)
    text = f"The effects of {quote(first)} include the constant."
    if not fixed:
        return text
    return (
        f"{text} Each later factor is 0 at the first level of each set that the rows link "
        f"({count(fixed, 'reference level')} in all). Effects compare only within such a set."
    )
