"""The table of coefficients or ratios."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from surefit.analysis.anova import wald_of
from surefit.arrays import Floats
from surefit.errors import FormulaError, option
from surefit.formula.design import Factor
from surefit.formula.syntax import Node, Operation, walk
from surefit.model.findings import NOT_LISTED
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Label, Labeller, is_curve
from surefit.model_frame.spec import ModelSpec
from surefit.results.instruments import notes_on_instruments, summary_lines
from surefit.results.layout import REFERENCE
from surefit.results.result_table import ResultTable
from surefit.results.text import as_sentence
from surefit.wording import listed, say

OF_ROWS = "Any count is of rows, of which a subject may have several."
Bounds: TypeAlias = tuple[Floats, Floats] | None
"""Profile intervals, or None for Wald's."""
AMOUNTS = 25.0
"""Whole numbers whose deviance is this many times that of Poisson counts are called amounts."""


def counts_events(fitted: Fitted) -> bool:
    """Tell whether the response counts something, and is no amount such as a sum of money."""
    spec, s = fitted.model.spec, fitted.statistics
    if s.events is None or spec.fractional:
        return False
    is_bounded = s.is_binary or spec.likelihood.family.takes_trials
    return is_bounded or s.deviance <= AMOUNTS * max(s.df_resid, 1)


def counts_heading(has_events: bool, by_time: bool = False) -> str:
    if by_time:
        return say("Events/time at risk")
    return say("Events/N") if has_events else say("N")


def counts_text(rows: float, events: float, has_events: bool) -> str:
    return f"{events:,.0f}/{total_text(rows)}" if has_events else f"{rows:,.0f}"


def total_text(total: float) -> str:
    """Write a count of rows, or a time at risk, which in long units needs its decimals."""
    return f"{total:,.0f}" if total >= 100 else f"{total:.3g}"


def _is_log(node: Node, functions: tuple[str, ...] = ("log",)) -> bool:
    return isinstance(node, Operation) and node.operator in functions


def ratio_name(fitted: Fitted) -> str | None:
    """Say what an exponentiated coefficient is, if it is anything."""
    spec = fitted.model.spec
    likelihood, link = spec.likelihood, spec.likelihood.link.name
    if spec.risk:
        return likelihood.ratio_name
    if link == "identity" and _is_log(spec.response.node):
        return "Ratio of geometric means"
    if link == "log" and fitted.statistics.is_binary and not spec.has_offset:
        return "Risk ratio"
    if link == "log" and not (likelihood.family.takes_trials or counts_events(fitted)):
        return "Ratio of means"
    return likelihood.ratio_name


def logged_predictors(spec: ModelSpec) -> list[Factor]:
    """Return the natural logarithms that have a slope. Their ratio is for a factor of e."""
    texts = dict.fromkeys(text for term in spec.column_terms for text in term)
    numbers = (x for text in texts if not ((x := spec.design.factors[text]).levels or is_curve(x)))
    return [
        x for x in numbers if any(_is_log(y, ("log", "log1p")) for y in walk(x.expression.node))
    ]


def has_elasticity(fitted: Fitted) -> bool:
    """Tell whether the logarithm of the response, or of its mean, has a slope in a logarithm."""
    spec = fitted.model.spec
    is_on_log_scale = spec.likelihood.link.name in ("log", "identity") and ratio_name(fitted)
    return bool(is_on_log_scale and logged_predictors(spec) and not spec.risk)


def shows_ratios(fitted: Fitted) -> bool:
    """Choose ratios where there are any, unless that would exponentiate an elasticity."""
    return bool(ratio_name(fitted)) and not has_elasticity(fitted)


def scale_notes(fitted: Fitted, labeller: Labeller, exponentiate: bool) -> Iterator[str]:
    """Say how to read the estimates of a model with logged predictors."""
    names = listed(map(labeller.factor, logged_predictors(fitted.model.spec)))
    if names and exponentiate:
        yield say("A ratio for a logarithm ({}) is for e = 2.72 times the value.", names)
    elif has_elasticity(fitted):
        yield say(
            "Estimates are on the log scale. A slope in a logarithm ({}) is an elasticity.", names
        )


def required_ratio_name(fitted: Fitted) -> str:
    """Name the ratio, or say why there is none."""
    if ratio := ratio_name(fitted):
        return ratio
    likelihood = fitted.model.spec.likelihood
    link = likelihood.link.name
    if not likelihood.has_classes:
        advice = "It is for the logit, log and cloglog links, and for log(y) as the response."
    elif link == "cloglog":
        raise FormulaError(
            f"In an ordinal model under the cloglog link, {option('exponentiate')} would give the "
            "reciprocal of a hazard ratio, since a positive coefficient favours the higher "
            "classes. The hazard ratio for stopping at a class is exp(-coefficient)."
        )
    else:
        advice = f"For odds ratios, fit with {option('link', 'logit')}."
    raise FormulaError(
        f"Under the {link} link, {option('exponentiate')} would give no ratio. {advice}"
    )


def outcome_name(labeller: Labeller) -> str:
    """Name the response, and its event if it has one."""
    spec = labeller.spec
    if spec.classes and not spec.likelihood.has_classes and spec.classes[1] != 1:
        return f"{labeller.response} = {labeller.level(spec.response, spec.classes[1])}"
    return labeller.response


def condition_text(labeller: Labeller) -> str:
    """Write the condition that chose the rows, or nothing if there was none."""
    condition = labeller.spec.extras.condition
    return labeller.with_titles(condition.text, condition.variables) if condition else ""


def notes_on_rows(fitted: Fitted, labeller: Labeller) -> Iterator[str]:
    """Say which rows a result is of, where they are not simply the data's."""
    if condition := condition_text(labeller):
        yield say("Rows where {}.", condition)
    if fitted.model.spec.follow_up[1:]:
        yield say(OF_ROWS)
    if fitted.statistics.risk and (idle := fitted.statistics.risk.idle_sets):
        yield say("{:,} of the sets have no case or no control, and tell nothing.", idle)
    if fitted.copies:
        yield say("Pooled over {} imputations by Rubin's rules.", len(fitted.copies))


def curve_tests(
    fitted: Fitted, labeller: Labeller, labels: Mapping[str, Label]
) -> dict[str, float]:
    """Return the p-value of each spline and smooth, by the text of its row."""
    model, columns = fitted.model, dict[str, list[int]]()
    for j, name in enumerate(model.spec.names):
        if labels[name].is_curve:
            columns.setdefault(labels[name].text, []).append(j)
    tests = {
        text: wald_of(fitted, np.array(own), np.arange(0)).p_value
        if fitted.has_errors
        else math.nan
        for text, own in columns.items()
    }
    curves = model.components.curves if model.components else ()
    return tests | {text: x.p_value for text, x in zip(labeller.curves(), curves, strict=True)}


def coefficient_table(
    fitted: Fitted,
    level: float,
    exponentiate: bool,
    bounds: Bounds,
) -> ResultTable:
    """Build the table. `bounds` replace Wald's intervals."""
    spec = fitted.model.spec
    columns = fitted.coefficient_columns(level)
    table = pd.DataFrame(columns, spec.names)
    if fitted.copies:
        table["fmi"] = fitted.missing_information
    if bounds:
        table["lower"], table["upper"] = bounds
    ratio = required_ratio_name(fitted) if exponentiate else None
    if ratio:
        table = _with_references(as_ratios(table), spec)
        if (spec.layout.signs < 0).any():  # a threshold is no ratio
            table = table.iloc[spec.likelihood.n_predictors :]
    labeller = Labeller(spec)
    known = labeller.coefficients()
    tests = curve_tests(fitted, labeller, known)
    for name, following in itertools.pairwise(table.index):
        known.setdefault(name, known.get(following, Label(name)))  # a reference level
    result = ResultTable(table)
    result.attrs = {
        "ratio": ratio,
        "level": level,
        "method": "profile" if bounds else "wald",
        "bare": not fitted.has_errors,
        "corner": say("Term"),
        "has_terms": True,
        "labels": known,
        "curve_tests": tests,
        "smooths": labeller.curves(),
        "outcome": outcome_name(labeller),
        "notes": [
            say("Outcome: {}.", outcome_name(labeller)),
            *notes_on_rows(fitted, labeller),
            *scale_notes(fitted, labeller, exponentiate),
            *notes_on_instruments(fitted),
            *[say(NOT_LISTED)] * bool(fitted.model.findings),
            *map(as_sentence, summary_lines(fitted)),
        ],
    }
    return result


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate the estimates and their bounds. The errors follow by the delta method."""
    ratios = {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
    return table.assign(**ratios, se=table["se"] * ratios["estimate"])


def _with_references(table: pd.DataFrame, spec: ModelSpec) -> pd.DataFrame:
    """Add a row with a ratio of 1 before each factor that has a reference level."""
    design, names = spec.design, list(table.index)
    starts = {span.start: span for span in design.spans}
    for j in reversed(range(len(names))):
        span = starts.get(int(spec.layout.columns[j]))
        if span is None or len(span.piece) != 1:
            continue
        text, has_reference = span.piece[0]
        factor = design.factors[text]
        if has_reference and factor.levels:
            prefix = names[j].removesuffix(design.names[span.start])  # the class, if it has one
            names.insert(j, prefix + factor.name(factor.reference, False) + REFERENCE)
    full = table.reindex(names)
    full.loc[~full.index.isin(table.index), "estimate"] = 1.0
    return full
