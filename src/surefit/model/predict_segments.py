"""Predictions of a set of models, each row by the model of its segment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefit.errors import DataError, FormulaError, option
from surefit.formula.frame import Frame, is_lenient
from surefit.formula.learning import text_role
from surefit.formula.terms.grouping import Grouping
from surefit.io import Role, Table
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.model.predict_classes import scorer
from surefit.model.scoring import PredictionRequest


@dataclass(frozen=True, kw_only=True)
class SegmentRequest(PredictionRequest):
    """`model` is any one of them. `models` gives a segment's, or None if it has none."""

    grouping: Grouping
    models: Callable[[int], Model | None]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval:
            raise FormulaError(
                "Intervals are not offered for a set of models. Ask one of them, as in fits[group]."
            )

    def _needed(self, table: Table) -> Model:
        return self.model

    def _further_columns(self) -> list[str]:
        return self.grouping.columns

    def _scored(self, table: Table) -> Scored:
        whole = scorer(self.model).of(self.model, table, self.unseen)
        pairs = zip(self.grouping.columns, self.grouping.variables, strict=True)
        roles = {
            name: text_role(x.levels) if isinstance(x.levels[0], str) else Role.NUMBER
            for name, x in pairs
        }
        frame = Frame(table, roles)
        codes: Any = self.grouping.codes([frame.columns[name] for name in roles])
        is_lacking = frame.flagged(codes < 0)
        positions = np.arange(table.height) if whole.rows.index is None else whole.rows.index
        order = np.argsort(codes[positions], kind="stable")
        numbers, starts = np.unique(codes[positions][order], return_index=True)
        likelihood = self.model.spec.likelihood
        eta = np.full(
            (table.height, likelihood.n_predictors) if likelihood.has_classes else table.height,
            np.nan,
        )
        for number, own in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
            if number >= 0 and (model := self.models(number)):
                model, rows = replace(model, spec=self.model.spec), whole.rows.take(own)
                eta[positions[own]] = type(whole)(
                    model, table, rows, whole.lenient
                ).linear_predictor(rows)
            elif number >= 0:
                is_lacking = (codes == number) | (False if is_lacking is None else is_lacking)
        if is_lacking is not None and not is_lenient(self.unseen):
            raise DataError(
                f"There is no model for {table.where(is_lacking)}: its segment is new, or could "
                "not be "
                f"fitted. Pass {option('unseen', 'nan')} to leave such rows without a prediction.",
                self.grouping.columns,
            )
        whole.eta = eta
        return whole
