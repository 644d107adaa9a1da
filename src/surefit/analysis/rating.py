"""A model as a tariff: a base rate, and a table of relativities for each rating factor."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.rating_base import Axis, Cells, Listing, base_cell, rebase
from surefit.analysis.rating_levels import cell_names, round_quantiles
from surefit.analysis.scenarios import Representative, chosen_values, value_of
from surefit.arrays import Floats, Integers
from surefit.combinations import Feature, require_combination
from surefit.errors import DataError, FormulaError, option, quote
from surefit.formula.auto_inputs import input_of
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design, Factor, Span
from surefit.formula.frame import Frame
from surefit.formula.gaps import GapRules
from surefit.formula.syntax import Expression, coding_of
from surefit.formula.terms import Levels
from surefit.formula.terms.grid import Grid
from surefit.formula.terms.preparation import GapIndicator
from surefit.io import Role, as_table
from surefit.io.columns import Seen, whole_where_possible
from surefit.linalg.matrix import Matrix
from surefit.model.grid import Predictors, shown_column, with_predictors
from surefit.model.model import Model
from surefit.model_frame.exposure import exposure_of, total_of
from surefit.model_frame.frame import Part
from surefit.model_frame.labels import TIMES, Label, Labeller
from surefit.wording import Phrase, say, worded

MOST_VALUES = 200
"""A number with more distinct values than this is listed at some of its quantiles."""
FAR = math.log(10)
"""Fixed relativities that are all further than this from 1 are scaled like the estimated ones."""
MOST_CELLS = 1_000_000
BASE_NAMES = {"log": "Base rate", "logit": "Base odds"}
INDEX_NAMES = ["factor", "level"]
_KNOWN = Representative.of("not missing", 0.0)


@dataclass(frozen=True)
class Points:
    """The scale of a scorecard. A score falls as the event gets likelier."""

    base_score: float
    base_odds: float
    double_odds: float

    def __post_init__(self) -> None:
        is_finite = math.isfinite(self.base_score + self.base_odds + self.double_odds)
        if not (is_finite and self.base_odds > 0 and self.double_odds != 0):
            raise FormulaError(
                "A scorecard needs positive base_odds, and double_odds that is not 0."
            )

    def of(self, log_odds: Floats) -> Floats:
        """Turn the table's log odds into points. Its first row is the base."""
        points = -self.double_odds / math.log(2) * log_odds + 0.0  # adding 0 turns -0 into 0
        points[0] += self.base_score - self.double_odds * math.log2(self.base_odds)
        return points


def rating_table(with_data: FitWithData, at: Mapping[str, Any], points: Points) -> pd.DataFrame:
    """Return a row for the base, and then a block of rows for each rating factor."""
    require_combination(with_data.fitted.model.spec.design, Feature.RATING_TABLE)
    model = with_data.fitted.model.in_use
    _check_is_multiplicative(model)
    exposure_of(model.spec).require_known()
    link = model.spec.likelihood.link.name
    tariff = _Tariff(with_data, at)
    table = tariff.table(Phrase(BASE_NAMES[link]))
    eta = table.pop("eta").to_numpy()
    table["relativity"] = np.exp(eta)
    if link == "logit":
        table["points"] = points.of(eta)
    table.attrs |= {
        "notes": list(tariff.notes(link, points)),
        "titles": {"factor": ""},
        "levels": {("factor", str(x)): say(x) for x in tariff.own_names},
        "corner": say("Factor"),
        "decimals": {"relativity": 4, "points": 1},
        "significant": {"relativity": 4},
        "labels": tariff.labels,
    }
    return table


def _check_is_multiplicative(model: Model) -> None:
    """Refuse a model whose predictions are not products of finite relativities."""
    likelihood = model.spec.likelihood
    if likelihood.link.name not in BASE_NAMES or likelihood.has_classes:
        raise FormulaError(
            f"A rating table multiplies, so it needs {option('link', 'log')}, or for a scorecard "
            "the logit link and two classes."
        )
    if model.recession:
        raise FormulaError(
            "A rating table is not offered for a limiting fit. Write (1|group) or "
            "lump(group, 30), which give every level a finite relativity."
        )


def _spans_by_axes(design: Design) -> dict[tuple[Axis, ...], list[Span]]:
    """Gather the terms that read the same factors and numbers, in any order. Groups come last."""
    gathered: dict[tuple[Axis, ...], list[Span]] = {}
    for span in sorted(design.spans, key=lambda span: bool(span.group)):
        axes = tuple(dict.fromkeys(_axes(design, span)))
        as_first_seen = next((known for known in gathered if set(known) == set(axes)), axes)
        gathered.setdefault(as_first_seen, []).append(span)
    return gathered


def _axes(design: Design, span: Span) -> Iterator[Axis]:
    for text, _ in span.piece:
        factor = design.factors[text]
        if factor.levels:
            yield Axis("factor", text)
        elif factor.is_auto:
            yield Axis("grid", text)
        else:
            yield from (Axis("number", name) for name in factor.expression.variables)
    if span.group:
        yield Axis("group", span.group)


class _Tariff:
    """Makes the table's rows. Each has the training rows' totals, and `eta`, its log relativity."""

    def __init__(self, with_data: FitWithData, at: Mapping[str, Any]) -> None:
        self.sample = with_data.whole
        self.model = with_data.fitted.model.in_use
        self.design = self.model.spec.design
        self.labeller = Labeller(self.model.spec)
        self.experience = Experience.of(with_data.fitted.model, self.sample, "nan")
        self.fixed = self._fixed_by_axes()
        self.at_quantiles: list[str] = []
        """The numbers that had too many values to list them all."""
        self.labels: dict[Any, Label] = {}
        self.own_names: list[str] = []
        """The names of blocks that have words of ours, which the index keeps in English."""
        self.base: dict[Axis, int] = {}
        self.scaled: list[tuple[Axis, ...]] = []
        """The fixed relativities that are not listed as they were given."""
        predictors = Predictors(self.sample)
        only_fixed = {axis.key for axes in self.fixed for axis in axes} - set(predictors.names)
        self.given = {
            name: _fixed_values(name, values)
            if name in only_fixed
            else chosen_values(predictors, name, values)
            for name, values in at.items()
        }
        self.spans = _spans_by_axes(self.design)
        axes = dict.fromkeys(axis for axes in (*self.spans, *self.fixed) for axis in axes)
        self.listings = {axis: self._listing(axis) for axis in axes}

    def _fixed_by_axes(self) -> dict[tuple[Axis, ...], list[Expression]]:
        """Gather the offsets that are not exposure by the columns that they read."""
        gathered: dict[tuple[Axis, ...], list[Expression]] = {}
        for summand in self.experience.meaning.fixed:
            axes = tuple(Axis("number", name) for name in sorted(summand.variables))
            gathered.setdefault(axes, []).append(summand)
        return gathered

    def table(self, base_name: str) -> pd.DataFrame:
        """Return the base, the estimated factors and then the fixed ones."""
        estimated = {axes: self._estimated(axes, spans) for axes, spans in self.spans.items()}
        fixed = {axes: self._given(axes, summands) for axes, summands in self.fixed.items()}
        base = self._cells((), sum(x.pop(()).eta for x in (estimated, fixed) if () in x))
        # A random term's relativities are credibility's, against 1 for a new level.
        movable = [x for x in estimated.values() if all(axis.kind != "group" for axis in x.axes)]
        self.scaled = [axes for axes, block in fixed.items() if _is_far_from_one(block)]
        in_base = itertools.chain(*(block.axes for block in movable), *self.scaled)
        listings = {axis: self.listings[axis] for axis in sorted(in_base, key=self._rank)}
        self.base = base_cell(listings, self.experience.exposure)
        rebase(movable, self.base, base)
        for axes in self.scaled:
            rebase([fixed[axes]], self.base, base)
        blocks = [(base_name, base), *((self._name(x), own) for x, own in estimated.items())]
        for axes, block in fixed.items():
            name = self._name(axes)
            blocks.append((Phrase("{} (fixed)", name) if name in dict(blocks) else name, block))
        return pd.concat(itertools.starmap(self._rows, blocks))

    def _rank(self, axis: Axis) -> int:
        """A reference that the user chose is the first to stay in the base, and a number last."""
        if axis.kind != "factor":
            return 2
        return 0 if coding_of(self.design.factors[axis.key].expression.node).is_chosen else 1

    def _name(self, axes: tuple[Axis, ...]) -> str:
        return TIMES.join(self.listings[axis].name for axis in axes)

    def _shape(self, axes: tuple[Axis, ...]) -> tuple[int, ...]:
        shape = tuple(len(self.listings[axis].levels) for axis in axes)
        if math.prod(shape) > MOST_CELLS:
            raise DataError(
                f"{quote(self._name(axes))} has over {MOST_CELLS:,} cells. Band its numbers with "
                "cut()."
            )
        return shape

    def _positions(self, axes: tuple[Axis, ...]) -> dict[Axis, Integers]:
        """For each axis, return every cell's position among its levels."""
        return {x: k.ravel() for x, k in zip(axes, np.indices(self._shape(axes)), strict=True)}

    def _cells(self, axes: tuple[Axis, ...], eta: Any) -> Cells:
        """Total the rows in each cell, which is a combination of one level of each axis."""
        shape = self._shape(axes)
        cell_of_row = np.zeros(len(self.experience.actual), np.intp)
        for axis, size in zip(axes, shape, strict=True):
            cell_of_row = cell_of_row * size + self.listings[axis].codes
        totals = self.experience.totals(cell_of_row, math.prod(shape))
        totals = {name: values.reshape(shape) for name, values in totals.items()}
        return Cells(axes, totals, np.array(eta, float).reshape(shape), np.zeros(shape, bool))

    def _estimated(self, axes: tuple[Axis, ...], spans: list[Span]) -> Cells:
        if not axes:
            return self._cells(axes, self.model.finite[0])
        positions = self._positions(axes)
        matrix, columns = self._design_of(spans, positions)
        block = self._cells(axes, matrix.dot(self.model.finite[columns]))
        if aliased := self.model.aliased:
            # Whether a cell without rows is determined depends on the lower terms too.
            lower = [x for x in self.design.spans if set(_axes(self.design, x)) <= set(axes)]
            values, noise = aliased.probe(*self._design_of(lower, positions))
            is_reached = (abs(values) > noise).any(axis=1).reshape(block.eta.shape)
            block.undetermined = is_reached & (block.totals["exposure"] == 0)
        return block

    def _given(self, axes: tuple[Axis, ...], summands: list[Expression]) -> Cells:
        """Compute fixed relativities. A cell in which the offset has no value gets none."""
        if not axes:
            frames = self.sample.parts.only([0])
            return self._cells(axes, frames.run(lambda x: float(total_of(x.frame, summands)[0])))
        frame = self._frame_of(self._positions(axes))
        frame.lenient = True
        block = self._cells(axes, total_of(frame, summands))
        block.undetermined = ~np.isfinite(block.eta)
        return block

    def _rows(self, name: str, block: Cells) -> pd.DataFrame:
        if isinstance(name, Phrase):
            self.own_names.append(name)
        by_axis = [self.listings[x].levels for x in block.axes] or [[""]]
        names, labels = cell_names(by_axis, self.labeller.own_words)
        self.labels |= labels
        levels = [[str(name)] * len(names), pd.Index(names, dtype="object")]
        columns = block.totals | {"eta": np.where(block.undetermined, np.nan, block.eta)}
        index = pd.MultiIndex.from_arrays(levels, names=INDEX_NAMES)
        return pd.DataFrame({key: values.ravel() for key, values in columns.items()}, index)

    def _text_levels(self, axis: Axis) -> list[Any] | None:
        """Return the levels of text that a number is made of, as in I(region == "north")."""
        name, design = axis.key, self.design
        if axis.kind != "number" or not design.roles.get(name, Role.NUMBER).is_text:
            return None

        def seen(part: Part) -> Seen:
            column = shown_column(part, design, name)
            return column.as_labels().seen(part.frame.counted, name)

        return self.sample.parts.run(seen).ordered()

    def _listing(self, axis: Axis) -> Listing:
        design, labeller = self.design, self.labeller
        text_levels = self._text_levels(axis)
        by_row = self.sample.collect(partial(_by_row, axis=axis, design=design, levels=text_levels))
        if axis.kind == "factor":
            factor = design.factors[axis.key]
            # A column that several factors read must not give them all one heading.
            readers = design.factors_reading[factor.expression.variables[0]]
            with worded("en"):
                name = factor.expression.label if readers[1:] else labeller.factor(factor)
            if factor.is_auto:
                return Listing(labeller.factor(factor), list(factor.levels or ()), by_row)
            if factor.expression.column and readers[1:]:
                name = f"{labeller.factor(factor)} (levels)"
            return Listing(name, list(factor.levels or ()), by_row, factor.reference)
        if axis.kind == "grid":
            return self._grid_listing(design.factors[axis.key], by_row)
        if axis.kind == "group":
            grouping = design.groups[axis.key]
            name = TIMES.join(map(labeller.column, grouping.columns))
            levels = [
                ":".join(map(str, level)) if isinstance(level, tuple) else level
                for level in grouping.index()
            ]
            return Listing(name, [*levels, "(new)"], by_row)
        if text_levels is not None:
            return Listing(labeller.column(axis.key), text_levels, by_row)
        return self._number_listing(axis.key, by_row)

    def _number_listing(self, column: str, by_row: Floats) -> Listing:
        """Choose the values to list, and give each row to the nearest. None stands for missing."""
        is_missing = np.isnan(by_row)
        known = by_row[~is_missing]
        if self._only_its_gaps_count(column):
            return Listing(self.labeller.column(column), [_KNOWN, None], is_missing.astype(int))
        values = np.unique(np.array(self.given.get(column, known), float))
        if len(values) > MOST_VALUES and column not in self.given:
            values = round_quantiles(known)
            self.at_quantiles.append(column)
        takes_gaps = column in self.model.spec.gap_rules.optional
        return _nearest(self.labeller.column(column), values, by_row, takes_gaps)

    def _grid_listing(self, factor: Factor, by_row: Floats) -> Listing:
        """List the knots, between which the table is exact. A curve also has any few values."""
        grid, label = factor.encoding, factor.expression.label
        assert isinstance(grid, Grid)
        values = np.unique(by_row[~np.isnan(by_row)])
        is_curve = factor.expression.text == f"auto({input_of(factor).text})"
        values = np.union1d(grid.knots, values if is_curve and len(values) <= MOST_VALUES else [])
        values = np.unique(np.array(self.given.get(label, values), float))
        return _nearest(self.labeller.factor(factor), values, by_row, takes_gaps=True)

    def _only_its_gaps_count(self, column: str) -> bool:
        """Tell whether the only number that the model makes of a column is its gaps' indicator."""
        if any(Axis("number", column) in axes for axes in self.fixed):
            return False
        factors = (self.design.factors[text] for text in self.design.factors_reading[column])
        states = (self.design.states.get(x.expression.text) for x in factors if not x.levels)
        return all(isinstance(state, GapIndicator) for state in states)

    def _frame_of(self, cells: Mapping[Axis, Integers]) -> Frame:
        """Return a row for each cell, with the values of its numbers."""
        numbers: dict[str, Any] = {
            axis.key: [value_of(self.listings[axis].levels[code]) for code in codes]
            for axis, codes in cells.items()
            if axis.kind == "number"
        }
        roles = {name: self.design.roles.get(name, Role.NUMBER) for name in numbers}
        for name in (name for name, role in roles.items() if role.is_date):
            numbers[name] = np.array(numbers[name], float).astype("M8[D]")
        return Frame(as_table(numbers), roles, self.design.states, GapRules(frozenset(numbers)))

    def _design_of(
        self, spans: list[Span], cells: Mapping[Axis, Integers]
    ) -> tuple[Matrix, Integers]:
        """Return some spans' columns with a row for each cell, and which columns those are.

        For each axis, `cells` holds every cell's position among that axis's levels.
        """
        spans = sorted(spans, key=lambda span: span.start)
        design = self.design.part(spans)
        n_cells = len(next(iter(cells.values())))
        values: dict[str, Any] = {x.key: codes for x, codes in cells.items() if x.kind != "number"}
        for text, grouping in design.groups.items():  # the last level, "(new)", has no effect
            values[text] = np.where(values[text] < grouping.size, values[text], -1)
        for axis, codes in cells.items():
            if axis.kind == "grid":
                values[axis.key] = np.array(self.listings[axis].levels, float)[codes]
        if len(values) < len(cells):
            frame = self._frame_of(cells)
            texts = {text for span in spans for text, _ in span.piece} - values.keys()
            values |= {text: frame.numbers(design.factors[text].expression) for text in texts}
        values = {text: np.zeros(n_cells) for text in design.factors} | values
        matrix = formula_builder(design, values, n_cells).build(slice(0, n_cells))
        return matrix, np.concatenate([np.arange(span.start, span.stop) for span in spans])

    def notes(self, link: str, points: Points) -> Iterator[str]:
        """Say how to read the table. Call this after making it."""
        exposure = self.experience.meaning
        what = say("prediction") if link == "log" else say("odds of the event")
        more = say(" and its exposure") if exposure.name else ""
        yield say(
            "For a row's {}, multiply the base by one relativity from each factor{}.", what, more
        )
        if exposure.note:
            yield exposure.note
        for axes in filter(None, self.fixed):
            scale = say(", scaled to 1 at the base") if axes in self.scaled else ""
            yield say("The relativities of {} are fixed by the offset{}.", self._name(axes), scale)
        for axis, position in self.base.items():
            name, levels, _, reference = self.listings[axis]
            if reference not in (None, position):
                yield say(
                    "The base has {} at {}, because it would have no exposure at the reference "
                    "level.",
                    name,
                    levels[position],
                )
        if link == "logit":
            yield say(
                "Points add up. A score of {:g} means odds of {:g} to 1 against the event, and "
                "{:g} more doubles them.",
                points.base_score,
                points.base_odds,
                points.double_odds,
            )
        if any(axis.kind == "grid" for axis in self.listings):
            yield say(
                "Between the listed values of a number, interpolate the logarithm of the "
                "relativity. Beyond them it is flat."
            )
        for column in self.at_quantiles:
            name = self.labeller.column(column)
            yield say("{} is listed at some of its values, each with the rows nearest to it.", name)


def _nearest(name: str, values: Floats, by_row: Floats, takes_gaps: bool) -> Listing:
    """List some values of a number, and give each row to the nearest."""
    codes = np.searchsorted((values[1:] + values[:-1]) / 2, by_row)
    levels: list[Any] = [*whole_where_possible(values.tolist()), *[None] * takes_gaps]
    return Listing(name, levels, np.where(np.isnan(by_row), len(values), codes))


def _is_far_from_one(block: Cells) -> bool:
    occurring = block.eta[(block.totals["exposure"] > 0) & ~block.undetermined]
    return bool(occurring.size and (occurring.min() > FAR or occurring.max() < -FAR))


def _fixed_values(name: str, given: Any) -> list[Any]:
    """Check the values at which to list a column that only an offset reads."""
    values = np.ravel(np.array(given, object)).tolist()
    if not values or not all(isinstance(x, Real) and math.isfinite(x) for x in values):
        raise FormulaError(f"Give at least one value of {quote(name)}, and only finite numbers.")
    return list(values)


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
