"""A model as a tariff: a base rate, and a table of relativities for each rating factor."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.scenarios import Representative, chosen_values, value_of
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, option, quote
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design, Span
from surefit.formula.frame import Frame
from surefit.formula.terms import Levels
from surefit.formula.terms.preparation import GapIndicator
from surefit.io import Role, as_table
from surefit.io.columns import whole_where_possible
from surefit.linalg.matrix import Matrix
from surefit.model.grid import Predictors, with_predictors
from surefit.model.model import Model
from surefit.model_frame.frame import Part
from surefit.model_frame.labels import TIMES, Labeller

MOST_VALUES = 200
"""A number with more distinct values than this is listed at `N_QUANTILES` of them."""
N_QUANTILES = 41
MOST_CELLS = 1_000_000
BASE_NAMES = {"log": "Base rate", "logit": "Base odds"}
INDEX_NAMES = ["factor", "level"]
_KNOWN = Representative.of("not missing", 0.0)


class Axis(NamedTuple):
    """One of the things by which a block of the table is looked up."""

    kind: Literal["factor", "group", "number"]
    key: str
    """A factor's or a random group's text in the formula, or a number's column."""


class _Listing(NamedTuple):
    """An axis as the table lists it."""

    name: str
    levels: list[Any]
    codes: Integers
    """Each training row's position among `levels`."""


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
    model = with_data.fitted.model.in_use
    _check_is_multiplicative(model)
    link = model.spec.likelihood.link.name
    tariff = _Tariff(with_data, at)
    spans_by_axes = _spans_by_axes(model.spec.design)
    intercept_spans = spans_by_axes.pop((), None)
    base = float(model.finite[0]) if intercept_spans else 0.0
    blocks = []
    for axes, spans in spans_by_axes.items():
        block = tariff.block(axes, spans)
        if len(axes) == 1 and axes[0].kind == "number":
            # A number has no reference level, so the value with the most exposure serves as one.
            shift = block["eta"].iloc[np.argmax(block["exposure"])]
            block["eta"] -= shift
            base += shift
        blocks.append(block)
    table = pd.concat([tariff.base_row(BASE_NAMES[link], base), *blocks])
    eta = table.pop("eta").to_numpy()
    table["relativity"] = np.exp(eta)
    if link == "logit":
        table["points"] = points.of(eta)
    table.attrs |= {
        "notes": list(tariff.notes(link, points)),
        "titles": {"factor": ""},
        "corner": "Factor",
        "decimals": {"relativity": 4, "points": 1},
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
    if model.absorbed or model.recession:
        raise FormulaError(
            "A rating table is not offered with absorbed effects, or for a limiting fit. Write "
            "(1|group) or lump(group, 30), which give every level a finite relativity."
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
        self.labeller = Labeller(self.model.spec, {})
        self.experience = Experience.of(with_data.fitted.model, self.sample, "nan")
        predictors = Predictors(self.sample)
        self.given = {name: chosen_values(predictors, name, values) for name, values in at.items()}
        self.text_levels = {
            name: levels
            for name, levels in predictors.levels.items()
            if self.design.roles.get(name, Role.NUMBER).is_text
        }
        self.at_quantiles: list[str] = []
        """The numbers so far that had too many values to list them all."""

    def base_row(self, name: str, eta: float) -> pd.DataFrame:
        one_group = np.zeros(len(self.experience.actual), np.intp)
        totals = self.experience.totals(one_group, 1)
        index = pd.MultiIndex.from_tuples([(name, "")], names=INDEX_NAMES)
        return pd.DataFrame(totals | {"eta": [eta]}, index)

    def block(self, axes: tuple[Axis, ...], spans: list[Span]) -> pd.DataFrame:
        """Return a row for each cell, which is a combination of one level of each axis."""
        names, levels, codes = zip(*map(self._listing, axes), strict=True)
        name = TIMES.join(names)
        shape = tuple(map(len, levels))
        n_cells = math.prod(shape)
        if n_cells > MOST_CELLS:
            raise DataError(
                f"{quote(name)} has over {MOST_CELLS:,} cells. Band its numbers with cut()."
            )
        cell_of_row = np.asarray(np.ravel_multi_index(codes, shape))
        totals = self.experience.totals(cell_of_row, n_cells)
        cells = dict(zip(axes, np.indices(shape).reshape(len(shape), -1), strict=True))
        by_axis = dict(zip(axes, levels, strict=True))
        matrix, columns = self._design_of(spans, cells, by_axis)
        eta = np.array(matrix.dot(self.model.finite[columns]))
        if aliased := self.model.aliased:
            # Whether a cell without rows is determined depends on the lower terms too.
            lower = [x for x in self.design.spans if set(_axes(self.design, x)) <= set(axes)]
            values, noise = aliased.probe(*self._design_of(lower, cells, by_axis))
            eta[(totals["exposure"] == 0) & (abs(values) > noise).any(axis=1)] = np.nan
        labels = pd.Index(_cell_labels(levels), dtype="object")
        index = pd.MultiIndex.from_arrays([[name] * n_cells, labels], names=INDEX_NAMES)
        return pd.DataFrame(totals | {"eta": eta}, index)

    def _listing(self, axis: Axis) -> _Listing:
        design, labeller = self.design, self.labeller
        text_levels = self.text_levels.get(axis.key)
        by_row = self.sample.collect(partial(_by_row, axis=axis, design=design, levels=text_levels))
        if axis.kind == "factor":
            factor = design.factors[axis.key]
            # A column that several factors read must not give them all one heading.
            readers = design.factors_reading[factor.expression.variables[0]]
            name = factor.expression.label if readers[1:] else labeller.factor(factor)
            if factor.expression.column and readers[1:]:
                name = f"{labeller.factor(factor)} (levels)"
            return _Listing(name, list(factor.levels or ()), by_row)
        if axis.kind == "group":
            grouping = design.groups[axis.key]
            name = TIMES.join(map(labeller.column, grouping.columns))
            levels = [
                ":".join(map(str, level)) if isinstance(level, tuple) else level
                for level in grouping.index()
            ]
            return _Listing(name, [*levels, "(new)"], by_row)
        if text_levels is not None:  # text that a numeric term reads, as in I(region == "north")
            return _Listing(labeller.column(axis.key), text_levels, by_row)
        return self._number_listing(axis.key, by_row)

    def _number_listing(self, column: str, by_row: Floats) -> _Listing:
        """Choose the values to list, and give each row to the nearest. None stands for missing."""
        is_missing = np.isnan(by_row)
        known = by_row[~is_missing]
        if self._only_its_gaps_count(column):
            return _Listing(self.labeller.column(column), [_KNOWN, None], is_missing.astype(int))
        values = np.unique(np.array(self.given.get(column, known), float))
        if len(values) > MOST_VALUES and column not in self.given:
            values = np.unique(np.quantile(known, np.linspace(0, 1, N_QUANTILES), method="nearest"))
            if column not in self.at_quantiles:
                self.at_quantiles.append(column)
        midpoints = (values[1:] + values[:-1]) / 2
        codes = np.where(is_missing, len(values), np.searchsorted(midpoints, by_row))
        levels: list[Any] = list(whole_where_possible(values.tolist()))
        if column in self.model.spec.optional:
            levels.append(None)
        return _Listing(self.labeller.column(column), levels, codes)

    def _only_its_gaps_count(self, column: str) -> bool:
        """Tell whether the only number that the model makes of a column is its gaps' indicator."""
        factors = (self.design.factors[text] for text in self.design.factors_reading[column])
        states = (self.design.states.get(x.expression.text) for x in factors if not x.levels)
        return all(isinstance(state, GapIndicator) for state in states)

    def _design_of(
        self, spans: list[Span], cells: Mapping[Axis, Integers], levels: Mapping[Axis, list[Any]]
    ) -> tuple[Matrix, Integers]:
        """Return some spans' columns with a row for each cell, and which columns those are.

        For each axis, `cells` holds every cell's position among that axis's `levels`.
        """
        spans = sorted(spans, key=lambda span: span.start)
        design = self.design.part(spans)
        n_cells = len(next(iter(cells.values())))
        values: dict[str, Any] = {}
        numbers: dict[str, list[Any]] = {}
        for axis, codes in cells.items():
            if axis.kind == "number":
                numbers[axis.key] = [value_of(levels[axis][code]) for code in codes]
            else:
                values[axis.key] = codes
        for text, grouping in design.groups.items():  # the last level, "(new)", has no effect
            values[text] = np.where(values[text] < grouping.size, values[text], -1)
        if numbers:
            roles = {name: self.design.roles[name] for name in numbers}
            frame = Frame(as_table(numbers), roles, self.design.states, numbers)
            texts = {text for span in spans for text, _ in span.piece} - values.keys()
            values |= {text: frame.numbers(design.factors[text].expression) for text in texts}
        values = {text: np.zeros(n_cells) for text in design.factors} | values
        matrix = formula_builder(design, values, n_cells).build(slice(0, n_cells))
        return matrix, np.concatenate([np.arange(span.start, span.stop) for span in spans])

    def notes(self, link: str, points: Points) -> Iterator[str]:
        """Say how to read the table. Call this after making its blocks."""
        spec = self.model.spec
        what = "prediction" if link == "log" else "odds of the event"
        more = " and its exposure" if spec.extras.exposure else ""
        if spec.offsets or spec.extras.offset:
            more += " and the exponential of its offset"
        yield f"For a row's {what}, multiply the base by one relativity from each factor{more}."
        if link == "logit":
            yield (
                f"Points add up. A score of {points.base_score:g} means odds of "
                f"{points.base_odds:g} to 1 against the event, and {points.double_odds:g} more "
                "doubles them."
            )
        for column in self.at_quantiles:
            name = self.labeller.column(column)
            yield f"{name} is listed at some of its values, each with the rows nearest to it."


def _cell_labels(levels_by_axis: Sequence[list[Any]]) -> list[Any]:
    """Name each cell. The levels of a single axis keep their own type."""
    shown = [["missing" if x is None else x for x in levels] for levels in levels_by_axis]
    if len(shown) == 1:
        return shown[0]
    return [TIMES.join(map(str, cell)) for cell in itertools.product(*shown)]


def _by_row(part: Part, axis: Axis, design: Design, levels: list[Any] | None) -> Any:
    """Return each row's position among the axis's levels, or for a number its value."""
    frame = with_predictors(part, design, design.variables)
    found: Any
    if axis.kind == "group":
        grouping = design.groups[axis.key]
        found = grouping.codes([frame.evaluate(each) for each in grouping.expressions])
    elif axis.kind == "factor":
        factor = design.factors[axis.key]
        found = Levels(factor.levels or ()).codes(frame.evaluate(factor.expression).as_labels())
    elif levels:
        found = Levels(tuple(levels)).codes(frame.columns[axis.key].as_labels())
    else:
        found = frame.numbers(axis.key)
    return found[part.positions]
