"""Predictions of a set of models, each row by the model of its segment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Flags, Integers
from surefit.errors import DataError, FormulaError, option
from surefit.formula.frame import Frame, is_lenient
from surefit.formula.learning import text_role
from surefit.formula.own_knots import placed_by_rows
from surefit.formula.terms.grouping import Grouping
from surefit.io import Role, Table
from surefit.io.subset import Subset
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.model.predict_classes import scorer
from surefit.model.scoring import PredictionRequest


@dataclass(frozen=True, kw_only=True)
class SegmentRequest(PredictionRequest):
    """What is wanted of a set of models. `model` only supplies the terms that they share."""

    grouping: Grouping
    model_of: Callable[[int], Model | None]
    """Gives a segment's model by its number, or None if it could not be fitted."""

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
        """Build the design once, and fill in the linear predictor one segment at a time."""
        scored = scorer(self.model).of(self.model, table, self.unseen)
        segment_of_row, lacks_model = self._segments(table)
        rows = scored.rows  # those with all their predictors
        in_table = np.arange(table.height) if rows.index is None else rows.index
        spec = self.model.spec
        likelihood = spec.likelihood
        has_own_knots = bool(placed_by_rows(spec.design))
        columns = table.read(spec.predictor_roles(table)) if has_own_knots else {}
        shape = (table.height, likelihood.n_predictors) if likelihood.has_classes else table.height
        eta = np.full(shape, np.nan)
        for number, positions in _positions_by_segment(segment_of_row[in_table]):
            model = self.model_of(number)
            if model is None:
                lacks_model |= segment_of_row == number
                continue
            at = in_table[positions]
            model = replace(model, spec=replace(spec, design=model.spec.design))
            if has_own_knots:
                eta[at] = type(scored).of(model, Subset(table, at, columns), self.unseen).eta
            else:
                own_rows = rows.take(positions)
                own = type(scored)(model, table, own_rows, scored.lenient)
                eta[at] = own.linear_predictor(own_rows)
        if lacks_model.any() and not is_lenient(self.unseen):
            raise DataError(
                f"There is no model for {table.where(lacks_model)}: its segment is new, or could "
                f"not be fitted. Pass {option('unseen', 'nan')} to leave such rows without a "
                "prediction.",
                self.grouping.columns,
            )
        scored.eta = eta
        return scored

    def _segments(self, table: Table) -> tuple[Integers, Flags]:
        """Return each row's segment number or -1, and flag the rows whose segment is new."""
        roles = {}
        for name, variable in zip(self.grouping.columns, self.grouping.variables, strict=True):
            is_text = isinstance(variable.levels[0], str)
            roles[name] = text_role(variable.levels) if is_text else Role.NUMBER
        frame = Frame(table, roles, self.model.spec.design.states)
        numbers = self.grouping.codes([frame.columns[name] for name in roles])
        is_new = frame.flagged(numbers < 0)
        return numbers, np.zeros(table.height, bool) if is_new is None else is_new


def _positions_by_segment(segment_of_row: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each segment that occurs, with the positions of its rows."""
    order = np.argsort(segment_of_row, kind="stable")
    numbers, starts = np.unique(segment_of_row[order], return_index=True)
    for number, positions in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
        if number >= 0:
            yield number, positions
