"""Several models in one table, as a journal or an economist sets it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from surefit.errors import FormulaError, choose, quote
from surefit.formula.design import Design
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Label, Labeller
from surefit.model_frame.selection import named_coefficients
from surefit.model_frame.spec import ModelSpec
from surefit.results import cautions, table_footer
from surefit.results.coefficients import (
    coefficient_table,
    has_elasticity,
    outcome_name,
    ratio_name,
    scale_notes,
)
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
    """The options of `surefit.table`."""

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

    @property
    def named(self) -> list[str]:
        """Every name in `keep` or `drop`."""
        return [*(self.keep or ()), *self.drop]

    @property
    def cells_per_model(self) -> int:
        return 2 if self.kind == "journal" else 1


class Entry(NamedTuple):
    """One model's numbers in one row. A curve has only its test, and a reference level nothing."""

    estimate: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_value: float = math.nan
    word: str = ""


class Key(NamedTuple):
    """What identifies a row in every model: any heading that it stands under, and its own text."""

    heading: str
    text: str


class Column:
    """One model, or the crude fits of all its variables, which have no footer."""

    def __init__(
        self, name: str, fits: Sequence[Fitted], style: Style, is_crude: bool = False
    ) -> None:
        self.name, self.fits, self.fitted = name, fits, fits[0]
        self.is_crude = is_crude
        self.ratio: str | None = None
        self.entries: dict[Key, Entry] = {}
        self.keys_by_name: dict[str, list[Key]] = {name: [] for name in style.named}
        """The rows that go by each of the names in `keep` and `drop`."""

    def fill(self, style: Style, exponentiate: bool) -> None:
        """Work out the entries."""
        self.ratio = ratio_name(self.fitted) if exponentiate else None
        for fitted in self.fits:
            table = coefficient_table(fitted, style.level, exponentiate, None, style.labels)
            self._add_coefficients(fitted.model.spec, table, style)
            self._add_smooths(fitted.model.spec.design, table)

    def _add_coefficients(self, spec: ModelSpec, table: pd.DataFrame, style: Style) -> None:
        labels: dict[str, Label] = table.attrs["labels"]
        numbers = dict(zip(table.index, table[list(ESTIMATES)].to_numpy().tolist(), strict=True))
        # A ratio's intercept is a baseline and no ratio, and a crude one belongs to no model.
        hides_constants = self.is_crude or (self.ratio and style.keep is None)
        keys_by_position: dict[int, list[Key]] = {}
        for j, (name, term) in enumerate(zip(spec.names, spec.column_terms, strict=True)):
            if name not in numbers or (hides_constants and not term):
                continue
            label = labels[name]
            key = Key(label.heading, label.text)
            keys_by_position[j] = [key]
            if label.reference is not None:
                reference = Key(label.heading, label.reference)
                keys_by_position[j] = [reference, key]
                self.entries[reference] = Entry(word=REFERENCE)
            if label.is_curve:
                p_value = table.attrs["curve_tests"][label.text]
                self.entries[key] = Entry(p_value=p_value, word="Spline")
            else:
                self.entries[key] = Entry(*numbers[name])
        for name, keys in self.keys_by_name.items():
            for j in named_coefficients(spec, name):
                keys += keys_by_position.get(j, [])

    def _add_smooths(self, design: Design, table: pd.DataFrame) -> None:
        texts = iter(table.attrs["smooths"])
        for smooth in design.smooths:
            n_curves = design.factors[smooth.by].size if smooth.by else 1
            for text in itertools.islice(texts, n_curves):
                key = Key("", text)
                self.entries[key] = Entry(p_value=table.attrs["curve_tests"][text], word="Smooth")
                own_names = {smooth.curve, text, *design.variables_of(smooth.term)}
                for name in own_names & self.keys_by_name.keys():
                    self.keys_by_name[name].append(key)

    def scale_notes(self, style: Style) -> Iterator[str]:
        labeller = Labeller(self.fitted.model.spec, style.labels)
        return scale_notes(self.fitted, labeller, bool(self.ratio))

    def decimals(self, keys: list[Key]) -> int:
        """Return the decimals that these rows need."""
        shown = [self.entries.get(key, Entry())[:4] for key in keys]
        estimates, errors, lowers, uppers = np.array(shown).reshape(-1, 4).T
        if self.ratio:
            return ratio_decimals(estimates, lowers, uppers)
        return estimate_decimals(estimates, errors)


def _row_keys(columns: list[Column], style: Style) -> list[Key]:
    """Choose the rows, in the order in which they first appear, with each factor's together."""
    for name in style.named:
        if not any(column.keys_by_name[name] for column in columns):
            raise FormulaError(f"No model has a coefficient, term or column {quote(name)}.")
    crude_last = sorted(columns, key=lambda column: column.is_crude)

    def keys_named(names: Sequence[str]) -> list[Key]:
        return [key for name in names for column in crude_last for key in column.keys_by_name[name]]

    every_key = [key for column in crude_last for key in column.entries]
    kept = every_key if style.keep is None else keys_named(style.keep)
    dropped = set(keys_named(style.drop))
    groups: dict[str | Key, list[Key]] = {}  # a row without a heading is a group by itself
    for key in dict.fromkeys(kept):
        if key not in dropped:
            groups.setdefault(key.heading or key, []).append(key)
    if style.kind == "journal":
        # A reference level is shown for as long as some level is compared with it.
        for key in dict.fromkeys(reversed(every_key)):
            is_reference = any(x.entries.get(key, Entry()).word == REFERENCE for x in columns)
            if is_reference and key in dropped and key.heading in groups:
                groups[key.heading].insert(0, key)
    intercept = Key("", "Intercept")
    if style.keep is None and intercept in groups:
        groups[intercept] = groups.pop(intercept)  # move it to the end
    return [key for group in groups.values() for key in group]


def _journal_cells(entry: Entry | None, is_ratio: bool, decimals: int) -> list[list[str]]:
    """Return one line of two cells: the estimate with its interval, and the p-value."""
    if entry is None:
        return [["", ""]]
    if entry.word:
        return [[REFERENCE if entry.word == REFERENCE else "", short_p(entry.p_value)]]
    estimate, lower, upper = (
        ratio_text(x, decimals) if is_ratio else fixed(x, decimals, entry.se)
        for x in (entry.estimate, entry.lower, entry.upper)
    )
    interval = f" ({lower} to {upper})" if lower and upper else ""
    return [[(estimate or "NA") + interval, short_p(entry.p_value)]]


def _economics_cells(entry: Entry | None, is_ratio: bool, decimals: int) -> list[list[str]]:
    """Return two lines of one cell: the estimate with its stars, over the standard error."""
    if entry is None:
        return [[""], [""]]
    stars = next((mark for mark, limit in STARS.items() if entry.p_value < limit), "")
    if entry.word:
        return [[entry.word + stars], [""]]
    estimate = fixed(entry.estimate, decimals, entry.se) or "NA"
    error = fixed(entry.se, decimals)
    return [[estimate + stars], [f"({error})" if error else ""]]


def _footer(columns: list[Column], style: Style, with_aic: bool) -> Iterator[Row]:
    facts: list[dict[str, str]] = []
    for column in columns:
        labeller = Labeller(column.fitted.model.spec, style.labels)
        found = () if column.is_crude else table_footer.facts(column.fitted, labeller, with_aic)
        facts.append(dict(found))

    def place(name: str) -> int:
        return next(k for k, start in enumerate(table_footer.ORDER) if name.startswith(start))

    names = dict.fromkeys(name for own in facts for name, text in own.items() if text)
    padding = [""] * (style.cells_per_model - 1)
    for number, name in enumerate(sorted(names, key=place)):
        cells = [name]
        for column, own in zip(columns, facts, strict=True):
            absent = "No" if name.startswith("Fixed effects") and not column.is_crude else ""
            cells += [own.get(name, absent), *padding]
        yield Row(cells, has_rule=number == 0)


def _decimals(columns: list[Column], keys: list[Key], style: Style) -> list[int]:
    """Choose each model's decimals. Those that show the same kind of number share them."""
    if style.digits is not None:
        return [style.digits] * len(columns)
    needed = [column.decimals(keys) for column in columns]
    if style.kind == "economics":
        return [max(3, *needed)] * len(columns)
    if len({column.ratio for column in columns}) == 1:
        return [max(needed)] * len(columns)
    return needed


def _body(columns: list[Column], style: Style) -> Iterator[Row]:
    keys = _row_keys(columns, style)
    decimals = _decimals(columns, keys, style)
    cells_of = _journal_cells if style.kind == "journal" else _economics_cells
    blank = [""] * (style.cells_per_model * len(columns))
    heading = ""
    for key in keys:
        if key.heading and key.heading != heading:
            yield Row([key.heading, *blank])
        heading = key.heading
        by_model = [
            cells_of(column.entries.get(key), bool(column.ratio), places)
            for column, places in zip(columns, decimals, strict=True)
        ]
        first, *further = (list(itertools.chain(*line)) for line in zip(*by_model, strict=True))
        yield Row([key.text, *first], is_indented=bool(heading))
        yield from (Row(["", *cells], is_indented=bool(heading)) for cells in further if any(cells))


def _exponentiates(column: Column, columns: list[Column], style: Style) -> bool:
    """By default, one model's elasticity keeps the models like it on the log scale too."""
    if style.exponentiate is not None:
        return style.exponentiate
    link = column.fitted.model.spec.likelihood.link.name
    alike = (x.fitted for x in columns if link in ("log", "identity"))
    has_ratios = style.kind == "journal" and bool(ratio_name(column.fitted))
    return has_ratios and not any(map(has_elasticity, alike))


def side_by_side(columns: list[Column], style: Style) -> pd.DataFrame:
    """Return a frame of the table's texts. Its `attrs` hold the layout."""
    for column in columns:
        column.fill(style, _exponentiates(column, columns, style))
    why_no_aic = table_footer.why_aics_differ([x.fitted for x in columns if not x.is_crude])
    rows = [*_body(columns, style), *_footer(columns, style, not why_no_aic)]
    outcomes = [outcome_name(Labeller(x.fitted.model.spec, style.labels)) for x in columns]
    sheet = Sheet([""], rows, list(_notes(columns, outcomes, style)))
    if why_no_aic:
        sheet.notes.append(f"AIC is not shown: {why_no_aic}.")
    sheet.notes += cautions.of_each([(x.name, cautions.caution_texts(*x.fits)) for x in columns])
    if style.kind == "journal":
        for column in columns:
            estimate = f"{column.ratio or 'Estimate'} ({100 * style.level:g}% CI)"
            sheet.heading += [estimate, "p-value"]
    else:
        sheet.heading += outcomes
    if style.kind == "economics" or len(columns) > 1:
        sheet.spanners = [("", 1), *((column.name, style.cells_per_model) for column in columns)]
    heading, *body = sheet.cells("")
    frame = pd.DataFrame([row[1:] for row in body], [row[0] for row in body], heading[1:])
    frame.attrs["sheet"] = sheet
    return frame


def _notes(columns: list[Column], outcomes: list[str], style: Style) -> Iterator[str]:
    if style.kind == "economics":
        if ratios := dict.fromkeys(f"{column.ratio}s." for column in columns if column.ratio):
            yield " ".join(ratios)
        yield "Standard errors are in parentheses."
        yield "* p < 0.1, ** p < 0.05, *** p < 0.01."
    elif len(set(outcomes)) == 1:
        yield f"Outcome: {outcomes[0]}."
    else:
        named = (f"{x} ({column.name})" for x, column in zip(outcomes, columns, strict=True))
        yield f"Outcome: {', '.join(named)}."
    models = [column for column in columns if not column.is_crude]
    if style.kind == "journal" or any(column.ratio for column in models):
        yield from cautions.of_each([(x.name, x.scale_notes(style)) for x in models])
    if any(column.is_crude for column in columns):
        yield "Crude estimates are from each variable alone, on the same rows."
    if any(not column.fitted.model.spec.likelihood.is_least_squares for column in columns):
        yield "Pseudo-R² is the share of the deviance explained."
    yield from cautions.of_each(
        [(x.name, table_footer.notes_on_measures(x.fitted)) for x in models]
    )
