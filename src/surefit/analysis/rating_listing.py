"""The levels and values at which a rating table lists each of a model's factors and numbers."""

import math
from collections.abc import Callable, Container, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from surefit.analysis.rating_base import Axis, Listing
from surefit.analysis.rating_levels import MOST_VALUES, refined, round_quantiles, round_steps
from surefit.analysis.rating_lookup import Lookup
from surefit.analysis.scenarios import Representative, chosen_values
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose, quote
from surefit.formula.auto_inputs import input_of
from surefit.formula.design import Design, Factor
from surefit.formula.terms import Levels
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.preparation import GapIndicator
from surefit.io import Role
from surefit.io.columns import Seen, whole_where_possible
from surefit.model.grid import Predictors, shown_column, with_predictors
from surefit.model.sketch import Sketch
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.labels import TIMES, Labeller
from surefit.model_frame.spec import ModelSpec
from surefit.wording import worded

_KNOWN = Representative.of("not missing", 0.0)


class Lister:
    """Lists a model's axes by its `sample`, or without that by the `sketch` of its rows."""

    def __init__(
        self,
        spec: ModelSpec,
        sample: ModelFrame | None,
        sketch: Sketch | None,
        at: Mapping[str, Any],
        in_offsets: Container[str],
        curves: Callable[[str, Floats], Floats],
    ) -> None:
        """`curves` gives what a number adds at some values, in a column for each of its terms."""
        self.curves = curves
        self.spec, self.design, self.labeller = spec, spec.design, Labeller(spec)
        self.sample, self.in_offsets = sample, in_offsets
        self.sketch = sketch or Sketch(0, {})
        self.at_quantiles: list[str] = []
        """The numbers that had too many values to list them all."""
        predictors = Predictors(sample) if sample and at else None
        self.given = {name: self._checked(predictors, name, values) for name, values in at.items()}

    def _checked(self, predictors: Predictors | None, name: str, given: Any) -> list[Any]:
        if predictors and (name in predictors.names or name not in self.in_offsets):
            return chosen_values(predictors, name, given)
        if name not in self.in_offsets:
            choose("predictor", name, self.design.predictors)
        values = np.ravel(np.array(given, object)).tolist()
        if not values or not all(isinstance(x, Real) and math.isfinite(x) for x in values):
            raise FormulaError(
                f"Give at least one value of {quote(name)}, and only finite numbers."
            )
        return list(values)

    def listing(self, axis: Axis) -> Listing:
        design, text_levels, by_row = self.design, self._text_levels(axis), None
        if self.sample:
            task = partial(_by_row, axis=axis, design=design, levels=text_levels)
            by_row = self.sample.collect(task)
        if axis.kind == "factor":
            return self._of_factor(design.factors[axis.key], by_row)
        if axis.kind == "grid":
            return self._of_grid(design.factors[axis.key], by_row)
        if axis.kind == "group":
            return self._of_group(axis.key, by_row)
        if text_levels is None:
            return self._of_number(axis.key, by_row)
        name = self.labeller.column(axis.key)
        lookup = Lookup(name, "levels", text_levels, range(len(text_levels)))
        return Listing(name, text_levels, lookup, by_row)

    def _text_levels(self, axis: Axis) -> list[Any] | None:
        """Return the levels of text that a number is made of, as in I(region == "north")."""
        name, design = axis.key, self.design
        if axis.kind != "number" or not design.roles.get(name, Role.NUMBER).is_text:
            return None
        if not self.sample:
            if not ((shares := self.sketch.variables.get(name)) and shares.levels):
                raise _needs_rows(name)
            return list(shares.levels)

        def seen(part: Part) -> Seen:
            column = shown_column(part, design, name)
            return column.as_labels().seen(part.frame.counted, name)

        return self.sample.parts.run(seen).ordered()

    def _of_factor(self, factor: Factor, by_row: Any) -> Listing:
        labeller, levels = self.labeller, list(factor.levels or ())
        lookup = Lookup.of_levels(factor.expression, levels, labeller)
        if factor.is_auto:
            return Listing(labeller.factor(factor), levels, lookup, by_row)
        # A column that several factors read must not give them all one heading.
        readers = self.design.factors_reading[factor.expression.variables[0]]
        with worded("en"):
            name = factor.expression.label if readers[1:] else labeller.factor(factor)
        if factor.expression.column and readers[1:]:
            name = f"{labeller.factor(factor)} (levels)"
        return Listing(name, levels, lookup, by_row, factor.reference)

    def _of_group(self, text: str, by_row: Any) -> Listing:
        grouping = self.design.groups[text]
        name = TIMES.join(map(self.labeller.column, grouping.columns))
        levels = [":".join(map(str, x)) if isinstance(x, tuple) else x for x in grouping.index()]
        lookup = Lookup(name, "levels", levels, range(len(levels)))
        if len(grouping.expressions) == 1:
            lookup = Lookup.of_levels(grouping.expressions[0], levels, self.labeller)
        lookup = lookup._replace(new=len(levels) if lookup.new is None else lookup.new)
        by_row = None if by_row is None else np.where(by_row < 0, len(levels), by_row)
        return Listing(name, [*levels, "(new)"], lookup, by_row)

    def _of_number(self, column: str, by_row: Floats | None) -> Listing:
        """Choose the values to list, and give each row to the nearest. None stands for missing."""
        name = self.labeller.column(column)
        if self._only_its_gaps_count(column):
            codes = None if by_row is None else np.isnan(by_row).astype(int)
            return Listing(name, [_KNOWN, None], Lookup(name, "levels", [], [], 0, 1), codes)
        if column in self.given:
            values = np.unique(np.array(self.given[column], float))
        elif by_row is None:
            values = self._sketched_values(column)
        elif len(values := np.unique(known := by_row[~np.isnan(by_row)])) > MOST_VALUES:
            values = round_quantiles(known)
            self.at_quantiles.append(column)
        takes_gaps = column in self.spec.gap_rules.optional
        if column in self.at_quantiles or (by_row is None and column not in self.given):
            shares = self.sketch.variables.get(column)
            is_whole = bool(shares and shares.is_whole) if by_row is None else not (known % 1).any()
            values = refined(values, partial(self.curves, column), is_whole)
        return _nearest(name, values, by_row, takes_gaps, False)

    def _sketched_values(self, column: str) -> Floats:
        """Return round values over the range that the rows had, and that of the base."""
        shares = self.sketch.variables.get(column)
        if not (ends := (shares and shares.bulk) or self.design.ranges.get(column)):
            if not (shares and (shares.levels or shares.breaks)):
                raise _needs_rows(column)
            return np.unique(np.array(shares.levels or shares.breaks, float))
        low, high = self.design.ranges.get(column, ends)
        if (is_whole := bool(shares and shares.is_whole)) and high - low < MOST_VALUES:
            return np.arange(math.ceil(low), high + 0.5, dtype=float)
        steps, deciles = round_steps(*ends, is_whole), (shares and shares.breaks) or []
        is_skewed = np.diff(deciles).min(initial=math.inf) < np.diff(steps).min(initial=math.inf)
        more = [low, high, *ends, *deciles * bool(is_skewed), self.sketch.base.get(column, low)]
        return np.union1d(steps, [x for x in more if not math.isnan(x)])

    def _of_grid(self, factor: Factor, by_row: Floats | None) -> Listing:
        """List the knots, between which the table is exact. A curve also has any few values."""
        grid, label = factor.encoding, factor.expression.label
        assert isinstance(grid, Grid)
        is_curve = factor.expression.text == f"auto({input_of(factor).text})"
        values = np.array([self.sketch.base.get(factor.expression.text, grid.knots[0])])
        values = values if by_row is None else np.unique(by_row)
        values = values[~np.isnan(values)]
        values = np.union1d(grid.knots, values if is_curve and len(values) <= MOST_VALUES else [])
        values = np.unique(np.array(self.given.get(label, values), float))
        return _nearest(self.labeller.factor(factor), values, by_row, True, label not in self.given)

    def _only_its_gaps_count(self, column: str) -> bool:
        """Tell whether the only number that the model makes of a column is its gaps' indicator."""
        if column in self.in_offsets:
            return False
        factors = (self.design.factors[text] for text in self.design.factors_reading[column])
        states = (self.design.states.get(x.expression.text) for x in factors if not x.levels)
        return all(isinstance(state, GapIndicator) for state in states)


def _needs_rows(column: str) -> DataError:
    return DataError(
        f"The saved model does not tell which values {quote(column)} had. Pass the training rows "
        "as data=.",
        [column],
    )


def _nearest(
    name: str, values: Floats, by_row: Floats | None, takes_gaps: bool, is_flat: bool
) -> Listing:
    """List some values of a number, and give each row to the nearest."""
    levels: list[Any] = [*whole_where_possible(values.tolist()), *[None] * takes_gaps]
    codes = None
    if by_row is not None:
        codes = np.searchsorted((values[1:] + values[:-1]) / 2, by_row)
        codes = np.where(np.isnan(by_row), len(values), codes)
    return Listing(name, levels, Lookup.of_numbers(name, levels, is_flat), codes)


def _by_row(part: Part, axis: Axis, design: Design, levels: list[Any] | None) -> Any:
    """Return each row's position among the axis's levels, or for a number its value."""
    frame = with_predictors(part, design, design.variables)
    found: Any
    if axis.kind == "group":
        grouping = design.groups[axis.key]
        found = frame.levels_of(grouping)
    elif axis.kind == "factor":
        factor = design.factors[axis.key]
        found = Levels(factor.levels or ()).codes(frame.evaluate(factor.expression).as_labels())
    elif axis.kind == "grid":
        found = frame.numbers(design.factors[axis.key].expression)
    elif levels:
        found = Levels(tuple(levels)).codes(shown_column(part, design, axis.key).as_labels())
    else:
        found = frame.numbers(axis.key)
    return found[part.positions]
