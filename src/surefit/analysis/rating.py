"""A model as a tariff: a base rate, and a table of relativities for each rating factor."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.analysis.experience import Experience
from surefit.analysis.fit_with_data import FitWithData
from surefit.analysis.scenarios import chosen_values
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, option, quote
from surefit.formula.builder import formula_builder
from surefit.formula.design import Design, Span
from surefit.formula.frame import Frame
from surefit.formula.terms import Levels
from surefit.io import Role, as_table
from surefit.io.columns import whole_where_possible
from surefit.linalg.matrix import magnitudes
from surefit.model.grid import Predictors, with_predictors
from surefit.model_frame.frame import Part
from surefit.model_frame.labels import TIMES, Labeller

MOST_VALUES = 200
"""A number with more is listed at `GRID` quantiles."""
GRID = 41
MOST_CELLS = 1_000_000
BASES = {"log": "Base rate", "logit": "Base odds"}


class Axis(NamedTuple):
    """A factor or a group by its text, or a number by its column."""

    kind: str
    key: str


@dataclass(frozen=True)
class Points:
    """A score falls as the event gets likelier."""

    base_score: float
    base_odds: float
    double_odds: float

    def __post_init__(self) -> None:
        if not (
            self.base_odds > 0 and self.double_odds and math.isfinite(sum(vars(self).values()))
        ):
            raise FormulaError(
                "A scorecard needs positive base_odds, and double_odds that is not 0."
            )

    def of(self, log_odds: Floats) -> Floats:
        """The first is that of the base."""
        points = -self.double_odds / math.log(2) * log_odds + 0.0
        points[0] += self.base_score - self.double_odds * math.log2(self.base_odds)
        return points


def rating_table(with_data: FitWithData, at: Mapping[str, Any], points: Points) -> pd.DataFrame:
    """Terms that read the same factors and numbers share a block of rows."""
    model, design = with_data.fitted.model.in_use, with_data.fitted.model.in_use.spec.design
    link = model.spec.likelihood.link.name
    if link not in BASES or model.spec.likelihood.has_classes:
        raise FormulaError(
            f"A rating table multiplies, so it needs {option('link', 'log')}, or for a scorecard "
            "the logit link and two classes."
        )
    if model.absorbed or model.recession:
        raise FormulaError(
            "A rating table is not offered with absorbed effects, or for a limiting fit. Write "
            "(1|group) or lump(group, 30), which give every level a finite relativity."
        )
    tariff = _Tariff(with_data, at)
    blocks: dict[tuple[Axis, ...], list[Span]] = {}
    for span in sorted(design.spans, key=lambda span: bool(span.group)):
        axes = tuple(dict.fromkeys(_axes(design, span)))
        blocks.setdefault(next((x for x in blocks if set(x) == set(axes)), axes), []).append(span)
    base = float(model.finite[0]) if blocks.pop((), None) else 0.0
    tables = []
    for axes, spans in blocks.items():
        table = tariff.block(axes, spans)
        if len(axes) == 1 and axes[0].kind == "number":  # it is 1 at the value with most exposure
            base += (shift := table["eta"].iloc[np.argmax(table["exposure"])])
            table["eta"] -= shift
        tables.append(table)
    everything = tariff.experience.totals(np.zeros(len(tariff.experience.actual), np.intp), 1)
    index = pd.MultiIndex.from_tuples([(BASES[link], "")], names=["factor", "level"])
    table = pd.concat([pd.DataFrame(everything | {"eta": [base]}, index), *tables])
    eta = table.pop("eta").to_numpy()
    table["relativity"] = np.exp(eta)
    if link == "logit":
        table["points"] = points.of(eta)
    table.attrs |= {
        "notes": list(tariff.notes(link, points)),
        "titles": {"factor": ""},
        "corner": "Factor",
    }
    table.attrs["decimals"] = {"relativity": 4, "points": 1}
    return table


def _axes(design: Design, span: Span) -> Iterator[Axis]:
    for text, _ in span.piece:
        if (factor := design.factors[text]).levels:
            yield Axis("factor", text)
        else:
            yield from (Axis("number", name) for name in factor.expression.variables)
    if span.group:
        yield Axis("group", span.group)


class _Tariff:
    def __init__(self, with_data: FitWithData, at: Mapping[str, Any]) -> None:
        self.sample, self.model = with_data.whole, with_data.fitted.model.in_use
        self.design, self.labeller = self.model.spec.design, Labeller(self.model.spec, {})
        self.experience = Experience.of(with_data.fitted.model, self.sample, "nan")
        predictors = Predictors(self.sample)
        self.given = {name: chosen_values(predictors, name, values) for name, values in at.items()}
        self.texts = {
            name: x
            for name, x in predictors.levels.items()
            if self.design.roles.get(name, Role.NUMBER).is_text
        }
        self.sampled: dict[str, None] = {}

    def _listing(self, axis: Axis) -> tuple[str, list[Any], Integers]:
        """Return its name, its levels or values, and each row's position among them."""
        design, (kind, key) = self.design, axis
        codes = self.sample.collect(
            partial(_by_row, axis=axis, design=design, levels=self.texts.get(key))
        )
        if kind == "factor":
            return (
                self.labeller.factor(design.factors[key]),
                list(design.factors[key].levels or ()),
                codes,
            )
        if kind == "group":
            levels = [
                ":".join(map(str, x)) if isinstance(x, tuple) else x
                for x in design.groups[key].index()
            ]
            return (
                TIMES.join(map(self.labeller.column, design.groups[key].columns)),
                [*levels, "(new)"],
                codes,
            )
        if key in self.texts:
            return self.labeller.column(key), self.texts[key], codes
        known = codes[~np.isnan(codes)]
        values = np.unique(np.array(self.given.get(key, known), float))
        if len(values) > MOST_VALUES and key not in self.given:
            values = np.unique(np.quantile(known, np.linspace(0, 1, GRID), method="nearest"))
            self.sampled[key] = None
        nearest = np.where(
            np.isnan(codes), len(values), np.searchsorted((values[1:] + values[:-1]) / 2, codes)
        )
        gaps = [None] * (key in self.model.spec.optional)
        return self.labeller.column(key), [*whole_where_possible(values.tolist()), *gaps], nearest

    def block(self, axes: tuple[Axis, ...], spans: list[Span]) -> pd.DataFrame:
        names, levels, codes = zip(*map(self._listing, axes), strict=True)
        name, shape = TIMES.join(names), tuple(map(len, levels))
        if math.prod(shape) > MOST_CELLS:
            raise DataError(
                f"{quote(name)} has over {MOST_CELLS:,} cells. Band its numbers with cut()."
            )
        places = np.asarray(np.ravel_multi_index(codes, shape))
        totals = self.experience.totals(places, math.prod(shape))
        cells = dict(zip(axes, np.indices(shape).reshape(len(shape), -1), strict=True))
        eta = self._eta(spans, cells, dict(zip(axes, levels, strict=True)), totals["exposure"] > 0)
        shown = [["missing" if x is None else x for x in own] for own in levels]
        labels = (
            shown[0]
            if len(axes) == 1
            else [TIMES.join(map(str, x)) for x in itertools.product(*shown)]
        )
        index = pd.MultiIndex.from_arrays(
            [[name] * len(eta), pd.Index(labels, dtype="object")], names=["factor", "level"]
        )
        return pd.DataFrame(totals | {"eta": eta}, index)

    def _eta(
        self, spans: list[Span], cells: dict[Axis, Any], levels: dict[Axis, list[Any]], is_seen: Any
    ) -> Floats:
        """Return what some spans add to the linear predictor in each cell."""
        spans = sorted(spans, key=lambda span: span.start)
        part, height = self.design.part(spans), len(is_seen)
        columns = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        numbers = {
            x.key: [levels[x][k] for k in own] for x, own in cells.items() if x.kind == "number"
        }
        values = {x.key: own for x, own in cells.items() if x.kind != "number"}
        values |= {
            key: np.where(values[key] < x.size, values[key], -1) for key, x in part.groups.items()
        }
        if numbers:
            roles = {name: self.design.roles[name] for name in numbers}
            frame = Frame(as_table(numbers), roles, self.design.states, numbers)
            texts = {text for span in spans for text, _ in span.piece} - values.keys()
            values |= {text: frame.numbers(part.factors[text].expression) for text in texts}
        values = {text: np.zeros(height) for text in part.factors} | values
        matrix = formula_builder(part, values, height).build(slice(0, height))
        eta = np.array(matrix.dot(self.model.finite[columns]))
        if aliased := self.model.aliased:  # a cell without rows that depends on what was left out
            left_out = np.isin(columns, aliased.columns).astype(np.float64)
            eta[~is_seen & (magnitudes(matrix).dot(left_out) > 0)] = np.nan
        return eta

    def notes(self, link: str, points: Points) -> Iterator[str]:
        spec = self.model.spec
        what = "prediction" if link == "log" else "odds of the event"
        more = " and its exposure" if spec.extras.exposure else ""
        more += " and the exponential of its offset" if spec.offsets or spec.extras.offset else ""
        yield f"For a row's {what}, multiply the base by one relativity from each factor{more}."
        if link == "logit":
            yield (
                f"Points add up. A score of {points.base_score:g} means odds of "
                f"{points.base_odds:g} to 1 "
                f"against the event, and {points.double_odds:g} more doubles them."
            )
        for name in self.sampled:
            yield (
                f"{self.labeller.column(name)} is listed at some of its values, each with the rows "
                "nearest to it."
            )


def _by_row(part: Part, axis: Axis, design: Design, levels: list[Any] | None) -> Any:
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
