"""A model, or a set of them, as SQL that gives the predicted mean."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from surefit.errors import FormulaError, choose, listing, option
from surefit.formula.expressions import shifted_named
from surefit.formula.syntax import Expression
from surefit.formula.terms.grouping import Grouping
from surefit.model.model import Model
from surefit.model.predict_segments import segment_roles
from surefit.model.withholding import withheld
from surefit.model_frame.spec import ModelSpec
from surefit.results.sql.absorbed import AbsorbedWriter
from surefit.results.sql.writer import Writer
from surefit.sql.arithmetic import Arithmetic


def to_sql(
    model: Model,
    dialect: str,
    unseen: str = "nan",
    all_levels: bool = False,
    exposure: float | None = None,
) -> str:
    """Write the expression. It is NULL wherever the saved model's `predict` gives NaN or refuses.

    With `all_levels`, no absorbed level is withheld.
    """
    model = _at_exposure(model, exposure)
    sql = _arithmetic(model.spec, dialect, [])
    return _select_list(model.spec, sql, _expressions(model, sql, unseen, all_levels))


def set_to_sql(
    by: Grouping,
    models: Mapping[int, Model],
    dialect: str,
    unseen: str,
    all_levels: bool,
    exposure: float | None,
) -> str:
    """Choose among the segments' expressions. A segment without a model gives NULL."""
    models = {k: _at_exposure(model, exposure) for k, model in models.items()}
    first = next(iter(models.values()))
    sql = _arithmetic(first.spec, dialect, by.columns)
    design = replace(first.spec.design, roles=segment_roles(by))
    keyed = replace(first, spec=replace(first.spec, design=design))
    key = Writer(keyed, sql).lookup(by, np.arange(float(by.size)))
    written = (_expressions(model.in_use, sql, unseen, all_levels) for model in models.values())
    by_outcome = (dict(zip(models, each, strict=True)) for each in zip(*written, strict=True))
    return _select_list(first.spec, sql, [sql.switch(key, each) for each in by_outcome])


def _at_exposure(model: Model, exposure: float | None) -> Model:
    """Put a constant offset in the place of the exposure's column."""
    spec = model.spec
    if exposure is None:
        return model
    if spec.extras.exposure is None:
        raise FormulaError(
            f"The model was fitted without an exposure, so omit {option('exposure')}."
        )
    if not (isinstance(exposure, Real) and 0 < exposure < math.inf):
        raise FormulaError(f"In SQL, {option('exposure')} takes a positive number.")
    constant = Expression("exposure", "exposure", math.log(exposure))
    extras = replace(spec.extras, exposure=None)
    return replace(model, spec=replace(spec, extras=extras, offsets=[*spec.offsets, constant]))


def _arithmetic(spec: ModelSpec, dialect: str, further: list[str]) -> Arithmetic:
    if spec.extras.panel and (shifted := list(filter(shifted_named, spec.design.roles))):
        raise FormulaError(
            f"SQL is not offered for a model of {listing(shifted)}, because one expression cannot "
            "reach another row, and LAG() goes by position across a gap. Add those values as "
            "columns, joined by unit and time, and fit the model to them."
        )
    added = [name for name in (spec.extras.offset, spec.extras.exposure) if name is not None]
    return Arithmetic(dialect, list(dict.fromkeys([*spec.design.roles, *added, *further])))


def _expressions(model: Model, sql: Arithmetic, unseen: str, all_levels: bool) -> list[str]:
    model = model if all_levels else withheld(model)
    takes_reference = choose("value of unseen", unseen, ["nan", "reference"]) == "reference"
    writer = (AbsorbedWriter if model.absorbed else Writer)(model, sql, takes_reference)
    with np.errstate(all="ignore"):
        return writer.expressions()


def _select_list(spec: ModelSpec, sql: Arithmetic, expressions: list[str]) -> str:
    """Name each class's probability. One mean needs no name."""
    if spec.likelihood.has_classes:
        names = [f"prediction_{x}" for x in spec.classes or ()]
        sql.require_distinct(names)
        expressions = [f"{x} AS {sql.alias(y)}" for x, y in zip(expressions, names, strict=True)]
    sql.require_runnable(text := ",\n".join(expressions))
    return text
