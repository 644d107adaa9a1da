"""Several models in one table, as a journal or an economist sets it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.errors import FormulaError, choose, quote
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Label, Labeller
from surefit.model_frame.selection import named_coefficients
from surefit.results.coefficients import coefficient_table, outcome_name, ratio_name
from surefit.results.components import standard_deviations
from surefit.results.layout import ESTIMATES
from surefit.results.sheet import (
    Row,
    Sheet,
    estimate_decimals,
    fixed,
    ratio_decimals,
    ratio_text,
    short_p,
)

STARS = {"***": 0.01, "**": 0.05, "*": 0.1}
REFERENCE = "Reference"


@dataclass(frozen=True)
class Style:
    kind: str
    keep: Sequence[str] | None
    drop: Sequence[str]
    labels: Mapping[str, str]
    digits: int | None
    level: float
    exponentiate: bool | None

    def __post_init__(self) -> None:
        choose("style", self.kind, ["journal", "economics"])
        if self.digits is not None and self.digits not in range(13):
            raise FormulaError("digits must be a whole number from 0 to 12.")


class Entry(NamedTuple):
    """One model's numbers in one row. A curve has only its test, and a reference level nothing."""

    estimate: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_value: float = math.nan
    word: str = ""


Key = tuple[str, str]
"""A row's heading, and its text."""


class Column:
    """One model, or the crude fits of all its variables, which have no `statistics`."""

    def __init__(
        self, name: str, fits: Sequence[Fitted], style: Style, is_crude: bool = False
    ) -> None:
        self.name, self.fitted, self.is_crude = name, fits[0], is_crude
        wants_ratios = style.kind == "journal" and bool(ratio_name(self.fitted))
        self.exponentiate = wants_ratios if style.exponentiate is None else style.exponentiate
        self.ratio = ratio_name(self.fitted) if self.exponentiate else None
        self.entries: dict[Key, Entry] = {}
        self.names: dict[str, list[Key]] = {}
        """The rows that go by each of the names in `keep` and `drop`."""
        for fitted in fits:
            self._add(fitted, style)

    def _add(self, fitted: Fitted, style: Style) -> None:
        spec = fitted.model.spec
        table = coefficient_table(fitted, style.level, self.exponentiate, None, style.labels)
        labels: dict[str, Label] = table.attrs["labels"]
        numbers = dict(zip(table.index, table[list(ESTIMATES)].to_numpy().tolist(), strict=True))
        # A ratio's intercept is a baseline and no ratio, and a crude one belongs to no model.
        hides_constants = self.is_crude or (self.ratio and style.keep is None)
        keys: dict[int, list[Key]] = {}
        for j, (name, term) in enumerate(zip(spec.names, spec.column_terms, strict=True)):
            if name not in numbers or (hides_constants and not term):
                continue
            label = labels[name]
            keys[j] = [(label.heading, label.text)]
            if label.reference is not None:
                keys[j].insert(0, (label.heading, label.reference))
                self.entries[keys[j][0]] = Entry(word=REFERENCE)
            test = table.attrs["curve_tests"].get(label.text)
            self.entries[keys[j][-1]] = (
                Entry(p_value=test, word="Spline") if label.is_curve else Entry(*numbers[name])
            )
        curves = iter(table.attrs["smooths"])
        for name in (*(style.keep or ()), *style.drop):
            own = (key for j in named_coefficients(spec, name) for key in keys.get(j, ()))
            self.names.setdefault(name, []).extend(own)
        for smooth in spec.design.smooths:
            for _ in range(spec.design.factors[smooth.by].size if smooth.by else 1):
                key = "", next(curves)
                self.entries[key] = Entry(p_value=table.attrs["curve_tests"][key[1]], word="Smooth")
                for name in self.names.keys() & {
                    smooth.curve,
                    key[1],
                    *spec.design.variables_of(smooth.term),
                }:
                    self.names[name].append(key)

    def decimals(self, keys: list[Key]) -> int:
        shown = np.array([self.entries.get(key, Entry())[:4] for key in keys]).reshape(-1, 4).T
        return ratio_decimals(*shown[[0, 2, 3]]) if self.ratio else estimate_decimals(*shown[:2])


def _row_keys(columns: list[Column], style: Style) -> list[Key]:
    """Levels stay together beneath their heading, in the order in which they first appear."""
    ordered = sorted(columns, key=lambda column: column.is_crude)
    for name in (*(style.keep or ()), *style.drop):
        if not any(column.names[name] for column in columns):
            raise FormulaError(f"No model has a coefficient, term or column {quote(name)}.")
    keys = [key for column in ordered for key in column.entries]
    if style.keep is not None:
        keys = [key for name in style.keep for column in ordered for key in column.names[name]]
    dropped = {key for name in style.drop for column in columns for key in column.names[name]}
    groups: dict[str, dict[Key, None]] = {}
    for key in (key for key in keys if key not in dropped):
        groups.setdefault(key[0] or f"\0{key[1]}", {})[key] = None
    # A reference level is shown for as long as some level is compared with it.
    references = {
        key: None for x in ordered for key, entry in x.entries.items() if entry.word == REFERENCE
    }
    if style.kind == "journal":
        for key in references.keys() & dropped:
            if key[0] in groups:
                groups[key[0]] = {key: None} | groups[key[0]]
    if style.keep is None and (constant := groups.pop("\0Intercept", None)):
        groups["\0Intercept"] = constant
    return [key for group in groups.values() for key in group]


def _journal_cells(entry: Entry | None, is_ratio: bool, decimals: int) -> list[list[str]]:
    if entry is None or entry.word:
        return [
            [
                REFERENCE if entry and entry.word == REFERENCE else "",
                short_p((entry or Entry()).p_value),
            ]
        ]
    estimate, lower, upper = (
        ratio_text(x, decimals) if is_ratio else fixed(x, decimals, entry.se)
        for x in (entry.estimate, entry.lower, entry.upper)
    )
    interval = f" ({lower} to {upper})" if lower and upper else ""
    return [[(estimate or "NA") + interval, short_p(entry.p_value)]]


def _economics_cells(entry: Entry | None, is_ratio: bool, decimals: int) -> list[list[str]]:
    if entry is None:
        return [[""], [""]]
    stars = next((mark for mark, limit in STARS.items() if entry.p_value < limit), "")
    if entry.word:
        return [[entry.word + stars], [""]]
    error = fixed(entry.se, decimals)
    return [[(fixed(entry.estimate, decimals, entry.se) or "NA") + stars], [error and f"({error})"]]


def _facts(fitted: Fitted, labeller: Labeller) -> Iterator[tuple[str, str]]:
    s, model, scalars = fitted.statistics, fitted.model, fitted.scalars()
    design, likelihood = model.spec.design, model.spec.likelihood
    for grouping in design.absorbed:
        yield f"Fixed effects: {' × '.join(map(labeller.column, grouping.columns))}", "Yes"
    for name, sd in standard_deviations(model).items():
        yield f"SD of {name.replace('|', ' by ')}", f"{sd:#.3g}" if sd else "0"
    yield "N", f"{s.nobs:,}"
    if s.events is not None and not model.spec.fractional:
        yield "Events", f"{s.events:,.0f}"
    if likelihood.is_least_squares:
        yield "R²", fixed(s.r_squared, 3, 1)
        yield "Adjusted R²", fixed(scalars["adj_r_squared"], 3, 1)
        yield "Within R²", fixed(scalars.get("within_r_squared", math.nan), 3, 1)
    else:
        yield "Pseudo-R²", fixed(s.r_squared, 3, 1)
    yield "AIC", fixed(scalars["aic"], 1, 1)
    yield "Standard errors", model.covariance.brief(labeller.column)


def _footer(columns: list[Column], style: Style, width: int) -> Iterator[Row]:
    facts = [
        {} if x.is_crude else dict(_facts(x.fitted, Labeller(x.fitted.model.spec, style.labels)))
        for x in columns
    ]
    order = [
        "Fixed",
        "SD of",
        "N",
        "Events",
        "R²",
        "Adjusted",
        "Within",
        "Pseudo",
        "AIC",
        "Standard",
    ]
    names = dict.fromkeys(name for own in facts for name, text in own.items() if text)
    for k, name in enumerate(sorted(names, key=lambda x: [*map(x.startswith, order)].index(True))):
        absent = "No" if name.startswith("Fixed") else ""
        cells = (own.get(name, absent if own else "") for own in facts)
        yield Row([name, *(x for cell in cells for x in (cell, "")[:width])], has_rule=not k)


def side_by_side(columns: list[Column], style: Style) -> pd.DataFrame:
    """Return a frame of the table's texts. Its `attrs` hold the layout."""
    is_journal, keys = style.kind == "journal", _row_keys(columns, style)
    write, width = (_journal_cells, 2) if is_journal else (_economics_cells, 1)
    decimals = [
        column.decimals(keys) if style.digits is None else style.digits for column in columns
    ]
    if style.digits is None and not is_journal:
        decimals = [max(3, *decimals)] * len(columns)
    elif len({column.ratio for column in columns}) == 1:
        decimals = [max(decimals)] * len(columns)
    rows, previous = [], ""
    for key in keys:
        if key[0] and key[0] != previous:
            rows.append(Row([key[0], *[""] * width * len(columns)]))
        previous = key[0]
        own = [
            write(x.entries.get(key), bool(x.ratio), n)
            for x, n in zip(columns, decimals, strict=True)
        ]
        for k, line in enumerate(zip(*own, strict=True)):
            if any(cells := [cell for part in line for cell in part]) or not k:
                rows.append(Row(["" if k else key[1], *cells], bool(key[0])))
    sheet = Sheet([""], [*rows, *_footer(columns, style, width)], _notes(columns, style))
    outcomes = [outcome_name(Labeller(x.fitted.model.spec, style.labels)) for x in columns]
    for column, outcome in zip(columns, outcomes, strict=True):
        interval = f"{column.ratio or 'Estimate'} ({100 * style.level:g}% CI)"
        sheet.heading += [interval, "p-value"] if is_journal else [outcome]
        sheet.spanners.append((column.name, width))
    sheet.spanners.insert(0, ("", 1))
    if is_journal:
        named = (f"{x} ({column.name})" for x, column in zip(outcomes, columns, strict=True))
        sheet.notes.insert(
            0, f"Outcome: {outcomes[0] if len(set(outcomes)) == 1 else ', '.join(named)}."
        )
        sheet.spanners *= len(columns) > 1
    heading, *body = sheet.cells("")
    frame = pd.DataFrame([row[1:] for row in body], [row[0] for row in body], heading[1:])
    frame.attrs["sheet"] = sheet
    return frame


def _notes(columns: list[Column], style: Style) -> list[str]:
    notes: list[Any] = []
    if style.kind == "economics":
        ratios = " ".join(dict.fromkeys(f"{x.ratio}s." for x in columns if x.ratio))
        notes += [
            ratios,
            "Standard errors are in parentheses.",
            "* p < 0.1, ** p < 0.05, *** p < 0.01.",
        ]
    if any(column.is_crude for column in columns):
        notes.append("Crude estimates are from each variable alone, on the same rows.")
    if any(not column.fitted.model.spec.likelihood.is_least_squares for column in columns):
        notes.append("Pseudo-R² is the share of the deviance explained.")
    return list(filter(None, notes))
