"""A model as one SQL expression that gives the predicted mean."""

import numpy as np

from surefit.errors import choose
from surefit.model.model import Model
from surefit.model.withholding import withheld
from surefit.results.sql.absorbed import AbsorbedWriter
from surefit.results.sql.writer import Writer
from surefit.sql.arithmetic import Arithmetic


def to_sql(model: Model, dialect: str, unseen: str = "nan", all_levels: bool = False) -> str:
    """Write the expression. It is NULL wherever the saved model's `predict` gives NaN or refuses.

    With `all_levels`, no absorbed level is withheld.
    """
    model = model if all_levels else withheld(model)
    spec = model.spec
    added = [name for name in (spec.extras.offset, spec.extras.exposure) if name is not None]
    sql = Arithmetic(dialect, list(dict.fromkeys([*spec.design.roles, *added])))
    with np.errstate(all="ignore"):
        expression = (AbsorbedWriter if model.absorbed else Writer)(
            model, sql, choose("value of unseen", unseen, ["nan", "reference"]) == "reference"
        ).expression()
    sql.require_runnable(expression)
    return expression
