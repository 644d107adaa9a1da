"""A model, or a set of them, as SQL that gives the predicted mean."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from surefit.errors import FormulaError, choose, option
from surefit.formula.terms.grouping import Grouping
from surefit.model.exposures import without_exposure
from surefit.model.model import Model
from surefit.model.predict_segments import segment_roles
from surefit.model.withholding import withheld
from surefit.model_frame.exposure import exposure_of
from surefit.model_frame.spec import ModelSpec
from surefit.results.sql.absorbed import AbsorbedWriter
from surefit.results.sql.expressions import arithmetic_for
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
    sql = arithmetic_for(model.spec, dialect, [])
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
    sql = arithmetic_for(first.spec, dialect, by.columns)
    design = replace(first.spec.design, roles=segment_roles(by))
    keyed = replace(first, spec=replace(first.spec, design=design))
    key = Writer(keyed, sql).lookup(by, np.arange(float(by.size)))
    written = (_expressions(model.in_use, sql, unseen, all_levels) for model in models.values())
    by_outcome = (dict(zip(models, each, strict=True)) for each in zip(*written, strict=True))
    return _select_list(first.spec, sql, [sql.switch(key, each) for each in by_outcome])


def product_to_sql(
    models: Sequence[Model], loading: float, dialect: str, unseen: str, exposure: float | None
) -> str:
    """Write a premium. The exposure is the first model's."""
    frequency, *others = models
    parts = [to_sql(frequency, dialect, unseen, exposure=exposure)]
    parts += [to_sql(model, dialect, unseen) for model in others]
    sql = Arithmetic(
        dialect, list(dict.fromkeys(x for own in models for x in own.spec.design.roles))
    )
    return sql.join("*", [sql.written(loading)] * (loading != 1) + parts, "\n")


def _at_exposure(model: Model, exposure: float | None) -> Model:
    """Put a constant offset in the place of the exposure's column."""
    if exposure is None:
        return model
    if model.spec.extras.exposure is None and not exposure_of(model.spec).offset:
        raise FormulaError(
            f"The model was fitted without an exposure, so omit {option('exposure')}."
        )
    if not (isinstance(exposure, Real) and 0 < exposure < math.inf):
        raise FormulaError(f"In SQL, {option('exposure')} takes a positive number.")
    return without_exposure(model, exposure)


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
