"""The table of coefficients or ratios."""

import itertools
import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from surefit.analysis.anova import wald_of
from surefit.arrays import Floats
from surefit.errors import FormulaError, option
from surefit.formula.syntax import Operation
from surefit.inference.distributions import wald_columns
from surefit.model.fitted import Fitted
from surefit.model_frame.labels import Label, Labeller
from surefit.model_frame.spec import ModelSpec
from surefit.results.layout import REFERENCE
from surefit.results.result_table import ResultTable

Bounds: TypeAlias = tuple[Floats, Floats] | None
"""Profile intervals, or None for Wald's."""


def ratio_name(fitted: Fitted) -> str | None:
    """Say what an exponentiated coefficient is, if it is anything."""
    spec = fitted.model.spec
    node, link = spec.response.node, spec.likelihood.link.name
    if link == "identity" and isinstance(node, Operation) and node.operator == "log":
        return "Ratio of geometric means"
    if link == "log" and fitted.statistics.is_binary and not spec.has_offset:
        return "Risk ratio"
    return spec.likelihood.ratio_name


def required_ratio_name(fitted: Fitted) -> str:
    ratio = ratio_name(fitted)
    if not ratio:
        link = fitted.model.spec.likelihood.link.name
        raise FormulaError(
            f"Under the {link} link, {option('exponentiate')} would give no ratio. It is for the "
            "logit, log and cloglog links, and for log(y) as the response."
        )
    return ratio


def outcome_name(labeller: Labeller) -> str:
    """Name the response, and its event if it has one."""
    spec = labeller.spec
    if spec.classes and not spec.likelihood.has_classes and spec.classes[1] != 1:
        return f"{labeller.response} = {spec.classes[1]}"
    return labeller.response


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
    labels: Mapping[str, str] | None = None,
) -> ResultTable:
    """Build the table. `bounds` replace Wald's intervals."""
    model, spec = fitted.model, fitted.model.spec
    columns = wald_columns(model.coef, model.se, model.covariance.coefficient_df(), level)
    table = pd.DataFrame(columns, spec.names)
    if bounds:
        table["lower"], table["upper"] = bounds
    ratio = required_ratio_name(fitted) if exponentiate else None
    if ratio:
        table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        table["se"] *= table["estimate"]
        table = _with_references(table, spec)
        if (spec.layout.signs < 0).any():  # a threshold is no ratio
            table = table.iloc[spec.likelihood.n_predictors :]
    labeller = Labeller(spec, labels or {})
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
        "corner": "Term",
        "labels": known,
        "curve_tests": tests,
        "smooths": labeller.curves(),
        "outcome": outcome_name(labeller),
        "notes": [f"Outcome: {outcome_name(labeller)}."],
    }
    return result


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
