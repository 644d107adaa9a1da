"""Predictions for new rows."""

import math
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.data import ArrayTable, Table
from surefit.errors import DataError, choose, count, listing, option, quote
from surefit.formula.frame import Frame
from surefit.model.model import Model
from surefit.passes.rows import Rows
from surefit.passes.sample import rows_of


class Scored:
    """The linear predictor of every row of a table: NaN where a row has none."""

    def __init__(self, model: Model, table: Table, unseen: str = "error") -> None:
        recipe = model.recipe
        self.model, self.table = model, table
        self.lenient = choose("value of unseen", unseen, ["error", "nan"]) == "nan"
        _check_columns(model, table)
        frame = Frame(table, recipe.predictor_roles(table), recipe.design.states)
        offset = frame.offset(recipe.extras, recipe.offsets)
        builder = frame.builder(recipe.design, skip_unseen=self.lenient)
        self.rows = rows_of(frame, recipe.design, builder, None, offset)
        self.eta = self.spread(
            self._linear_predictor(self.rows) if self.rows.height else np.empty(0)
        )

    def spread(self, values: Floats) -> Floats:
        """Place values for the rows that count among NaN for the others."""
        if self.rows.index is None:
            return values
        full = np.full(self.table.height, np.nan)
        full[self.rows.index] = values
        return full

    def means(self) -> Floats:
        """Return the predicted means."""
        means: Floats = self.model.recipe.likelihood.link.mean(self.eta)
        likelihood = self.model.recipe.likelihood
        low, high = likelihood.domain
        outside = np.isfinite(self.eta) & ((self.eta < low) | (self.eta > high))
        if outside.any() and not self.lenient:
            raise DataError(
                f"The model has no valid mean for {self.table.where(outside)}: under the "
                f"{likelihood.link.name} link its linear predictor, "
                f"{self.eta[np.argmax(outside)]:.6g}, is outside the {likelihood.family.name} "
                f"range. Pass {option('unseen', 'nan')} to leave such rows without a prediction."
            )
        return np.where(outside, np.nan, means)

    def _linear_predictor(self, rows: Rows) -> Floats:
        model = self.model
        eta: Floats = rows.collect(lambda block: block.predictor(model.finite))
        if runaway := model.runaway:
            sides = rows.collect(lambda b: runaway.cone.sides(runaway.free.coordinates(b.design)))
            eta = np.where(sides == 0, eta, sides * math.inf)
            self._undetermined(
                np.isnan(sides), "on how the infinite coefficients are approached", []
            )
        if aliased := model.aliased:
            reached = rows.collect(lambda block: aliased.reaches(block.design))
            if reached.any():
                first = rows.take(np.flatnonzero(reached)[:1])
                used = abs(first.collect(lambda block: aliased.coordinates(block.design))[0])
                columns = aliased.columns[used > 0] if used.any() else aliased.columns
                names = [model.recipe.design.names[j] for j in columns]
                why = f"on {listing(names)}, which the training rows left undetermined"
                self._undetermined(reached, why, columns.tolist())
                eta[reached] = np.nan
        return eta

    def _undetermined(self, flags: Any, why: str, columns: list[int]) -> None:
        if flags.any() and not self.lenient:
            design = self.model.recipe.design
            raise DataError(
                f"The prediction for {self.table.where(self.spread(flags) == 1)} depends {why}. "
                f"Refit with rows like it or with fewer terms, or pass {option('unseen', 'nan')} "
                "to leave such rows without a prediction.",
                [name for j in columns for name in design.variables_of(design.column_terms[j])],
            )


def _check_columns(model: Model, table: Table) -> None:
    recipe = model.recipe
    if isinstance(table, ArrayTable):
        wanted = list(recipe.design.roles)
        numbered = wanted == [f"x{j + 1}" for j in range(len(wanted))]
        if numbered and recipe.formula.endswith(".") and len(wanted) != len(table.predictors):
            raise DataError(
                f"X has {count(len(table.predictors), 'column')}, but the model has {len(wanted)}. "
                "For a single row, pass [row]."
            )
    for job in ("offset", "exposure"):
        name = getattr(recipe.extras, job)
        if name is not None and not table.has(name):
            how = f"Pass {job}= to predict" if isinstance(table, ArrayTable) else "Add that column"
            raise DataError(
                f"The model was fitted with the {job} {quote(name)}, so predictions need it too. "
                f"{how}; for a rate per unit, make it {int(job == 'exposure')} in every row.",
                [name],
            )
