"""Laying out any frame of results as a `Sheet`. Its `attrs` say what its rows and numbers mean."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Floats
from surefit.model_frame.labels import Label
from surefit.results.sheet import (
    Row,
    Sheet,
    decimals_for,
    estimate_decimals,
    fixed,
    ratio_decimals,
    ratio_text,
    short_p,
)

ESTIMATES = ("estimate", "se", "lower", "upper", "p_value")
REFERENCE = " (reference)"
_HEADINGS = {
    "se": "Std. error",
    "p_value": "p-value",
    "df": "df",
    "df_denominator": "Denominator df",
    "df_resid": "Resid. df",
    "auc": "AUC",
    "ks": "KS",
    "aic": "AIC",
    "bic": "BIC",
    "edf": "EDF",
    "gvif": "GVIF",
    "loglik": "Log-lik.",
    "rmse": "RMSE",
    "nobs": "Rows",
    "adjusted": "GVIF^(1/2df)",
    "hat": "Leverage",
    "cooks": "Cook's D",
    "brier": "Brier score",
    "std_deviance": "Std. residual",
}


class _Column(NamedTuple):
    texts: list[str]
    numbers: list[Any] | None = None
    """The unrounded values, if each text is just one number."""


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """Round and label a frame. One with all of `ESTIMATES` gets intervals and reference levels."""
    has_estimates = set(ESTIMATES) <= set(frame.columns)
    columns = _estimate_columns(frame) if has_estimates else _plain_columns(frame)
    notes = list(frame.attrs.get("notes", ()))
    if "reason" in frame.columns:
        notes += filter(None, dict.fromkeys(frame["reason"]))
    notes += (caution.text for caution in frame.attrs.get("cautions", ()))
    index_names = [str(name) for name in frame.index.names if name is not None]
    corner = frame.attrs.get("corner") or ", ".join(index_names)
    return Sheet([corner, *columns], list(_rows(frame, columns, has_estimates)), notes)


def _heading(name: Any) -> str:
    name = str(name)
    if name.startswith("held_out_"):
        measure = name.removeprefix("held_out_")
        return f"Held-out {_HEADINGS.get(measure, measure.replace('_', ' '))}"
    is_own = name.isascii() and name.islower()
    return _HEADINGS.get(name) or (name.replace("_", " ").capitalize() if is_own else name)


def _plain_columns(frame: pd.DataFrame) -> dict[str, _Column]:
    headings = frame.attrs.get("headings", {})
    decimals = frame.attrs.get("decimals", {})
    columns = {}
    for name, series in frame.drop(columns="reason", errors="ignore").items():
        values = series.tolist()
        if not all(isinstance(x, Real) and not isinstance(x, bool) for x in values):
            column = _Column(["" if pd.isna(x) else str(x) for x in values])
        elif name == "p_value":
            column = _Column([short_p(x) for x in values])
        else:
            places = decimals[name] if name in decimals else _usual_decimals(name, values)
            digits = frame.attrs.get("significant", {}).get(name)
            texts = [_with_digits(x, places, digits) for x in values]
            column = _Column(texts, values)
        columns[headings.get(name) or _heading(name)] = column
    return columns


def _with_digits(value: float, decimals: int, digits: int | None) -> str:
    """Write with these decimals, or with as many more as it takes to show some digits."""
    if not (digits and value and math.isfinite(value)):
        return fixed(value, decimals, math.inf)
    if not 1e-9 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(decimals, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def _usual_decimals(name: Any, values: list[Any]) -> int:
    """Show three digits of the median size, or no decimals if every value is whole."""
    sizes = [abs(x) for x in values if math.isfinite(x) and x]
    if not any(x % 1 for x in sizes):
        return 0
    return decimals_for([np.median(sizes)], digits=3, least=2 if name in ("statistic", "df") else 1)


def _estimate_columns(frame: pd.DataFrame) -> dict[str, _Column]:
    attrs = frame.attrs
    estimate, se, lower, upper, p = (frame[name].to_numpy(float) for name in ESTIMATES)
    curves = {name for name, label in attrs.get("labels", {}).items() if label.is_curve}
    shown = np.array([name not in curves for name in frame.index], bool)
    ratio = attrs.get("ratio")
    if ratio:
        decimals = attrs.get("digits", ratio_decimals(estimate[shown], lower[shown], upper[shown]))
    else:
        decimals = attrs.get("digits", estimate_decimals(estimate[shown], se[shown]))

    def texts(values: Floats) -> list[str]:
        if ratio:
            return [ratio_text(x, decimals) for x in values]
        return [fixed(x, decimals, error) for x, error in zip(values, se, strict=True)]

    title = ratio or attrs.get("estimate", "Estimate")
    columns = {title: _Column([text or "NA" for text in texts(estimate)], list(estimate))}
    if attrs.get("bare"):
        return columns
    if not ratio:
        columns["Std. error"] = _Column([fixed(x, decimals) for x in se], list(se))
    kind = " (profile)" if attrs.get("method") == "profile" else ""
    ends = zip(texts(lower), texts(upper), strict=True)
    intervals = [f"{low} to {high}" if low and high else "" for low, high in ends]
    columns[f"{100 * attrs.get('level', 0.95):g}% interval{kind}"] = _Column(intervals)
    if attrs.get("has_tests", True):
        columns["p-value"] = _Column([short_p(x) for x in p])
    return columns


def labels_of(frame: pd.DataFrame) -> list[Label]:
    """Label each row. The outer levels of an index become headings."""
    known = frame.attrs.get("labels", {})
    titles = [frame.attrs.get("titles", {}).get(name, name) for name in frame.index.names]
    labels = []
    for key in frame.index:
        *outer, name = key if isinstance(frame.index, pd.MultiIndex) else (key,)
        label = known.get(name) or Label(str(name))
        if outer and name == "":
            label = Label(str(outer[0]))
        elif outer:
            titled = zip(titles, outer, strict=False)
            parts = [f"{title}: {level}" if title else str(level) for title, level in titled]
            label = Label(str(label), ", ".join(parts))
        labels.append(label)
    return labels


def _rows(frame: pd.DataFrame, columns: dict[str, _Column], has_estimates: bool) -> Iterator[Row]:
    """Set levels beneath their heading. A spline or a smooth is one row, with only its test."""
    blank, previous = [""] * len(columns), Label("")
    tests = frame.attrs.get("curve_tests", {})

    def curve(text: str) -> Row:
        if "p-value" in columns:
            return Row([text, *blank[:-1], short_p(tests.get(text, math.nan))])
        return Row([text, *blank])

    for k, label in enumerate(labels_of(frame)):
        is_reference = str(frame.index[k]).endswith(REFERENCE) and label.reference is not None
        if label.heading and label.heading != previous.heading:
            yield Row([label.heading, *blank])
            if label.reference is not None and has_estimates:
                yield Row([label.reference, "Reference", *blank[1:]], True)
        if label.is_curve and has_estimates:
            if label != previous:
                yield curve(label.text)
        elif not is_reference:
            numbers = {j: own[k] for j, (_, own) in enumerate(columns.values(), 1) if own}
            cells = [label.text, *(texts[k] for texts, _ in columns.values())]
            yield Row(cells, bool(label.heading), numbers=numbers)
        previous = label
    if has_estimates:
        yield from map(curve, frame.attrs.get("smooths", ()))
