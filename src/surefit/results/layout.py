"""Laying out any frame of results as a `Sheet`. Its `attrs` say what its rows and numbers mean."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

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


def sheet_of(frame: pd.DataFrame) -> Sheet:
    has_estimates = set(ESTIMATES) <= set(frame.columns)
    columns = _estimate_columns(frame) if has_estimates else _plain_columns(frame)
    notes = list(frame.attrs.get("notes", ()))
    if "reason" in frame.columns:
        notes += filter(None, dict.fromkeys(frame["reason"]))
    corner = frame.attrs.get("corner") or ", ".join(
        str(x) for x in frame.index.names if x is not None
    )
    return Sheet([corner, *columns], list(_rows(frame, columns, has_estimates)), notes)


Column = tuple[list[str], list[Any] | None]
"""Its texts, and its numbers if each text is just one."""


def _heading(name: Any) -> str:
    name = str(name)
    if name.startswith("held_out_"):
        return f"Held-out {_HEADINGS.get(name[9:], name[9:].replace('_', ' '))}"
    is_own = name.isascii() and name.islower()
    return _HEADINGS.get(name) or (name.replace("_", " ").capitalize() if is_own else name)


def _plain_columns(frame: pd.DataFrame) -> dict[str, Column]:
    columns, headings = dict[str, Column](), frame.attrs.get("headings", {})
    for name, series in frame.items():
        values = series.tolist()
        if not all(isinstance(x, Real) and not isinstance(x, bool) for x in values):
            columns[headings.get(name) or _heading(name)] = (
                ["" if pd.isna(x) else str(x) for x in values],
                None,
            )
        elif name == "p_value":
            columns[headings.get(name) or _heading(name)] = [*map(short_p, values)], None
        else:
            finite = [abs(x) for x in values if math.isfinite(x) and x]
            decimals = decimals_for(
                [np.median(finite)] if finite else [], 3, 1 + (name in ("statistic", "df"))
            )
            decimals = frame.attrs.get("decimals", {}).get(
                name, decimals * any(x % 1 for x in finite)
            )
            columns[headings.get(name) or _heading(name)] = (
                [fixed(x, decimals, math.inf) for x in values],
                values,
            )
    return columns


def _estimate_columns(frame: pd.DataFrame) -> dict[str, Column]:
    attrs, labels = frame.attrs, frame.attrs.get("labels", {})
    estimate, se, lower, upper, p = (frame[name].to_numpy(float) for name in ESTIMATES)
    shown = np.array(
        [not getattr(labels.get(name), "is_curve", False) for name in frame.index], bool
    )
    if ratio := attrs.get("ratio"):
        decimals = attrs.get("digits", ratio_decimals(estimate[shown], lower[shown], upper[shown]))
        texts = [[ratio_text(x, decimals) for x in own] for own in (estimate, lower, upper)]
    else:
        decimals = attrs.get("digits", estimate_decimals(estimate[shown], se[shown]))
        texts = [[*map(fixed, own, [decimals] * len(se), se)] for own in (estimate, lower, upper)]
    columns: dict[str, Column] = {
        ratio or attrs.get("estimate", "Estimate"): ([x or "NA" for x in texts[0]], list(estimate))
    }
    if attrs.get("bare"):
        return columns
    if not ratio:
        columns["Std. error"] = [fixed(x, decimals) for x in se], list(se)
    kind = " (profile)" if attrs.get("method") == "profile" else ""
    intervals = [f"{a} to {b}" if a and b else "" for a, b in zip(*texts[1:], strict=True)]
    columns[f"{100 * attrs.get('level', 0.95):g}% interval{kind}"] = intervals, None
    if attrs.get("has_tests", True):
        columns["p-value"] = [*map(short_p, p)], None
    return columns


def labels_of(frame: pd.DataFrame) -> list[Label]:
    """Label each row. The outer levels of an index become headings."""
    known, titles, labels = frame.attrs.get("labels", {}), frame.attrs.get("titles", {}), []
    for key in frame.index:
        *outer, name = key if isinstance(frame.index, pd.MultiIndex) else (key,)
        label = known.get(name) or Label(str(name))
        if outer and name == "":
            label = Label(str(outer[0]))
        elif outer:
            names = (titles.get(x, x) for x in frame.index.names)
            parts = (
                f"{title}: {x}" if title else str(x) for title, x in zip(names, outer, strict=False)
            )
            label = Label(str(label), ", ".join(parts))
        labels.append(label)
    return labels


def _rows(frame: pd.DataFrame, columns: dict[str, Column], has_estimates: bool) -> Iterator[Row]:
    blank, previous = [""] * len(columns), Label("")
    tests = frame.attrs.get("curve_tests", {})

    def curve(text: str) -> Row:
        has_test = "p-value" in columns
        return Row([text, *blank[has_test:], *[short_p(tests.get(text, math.nan))] * has_test])

    for k, label in enumerate(labels_of(frame)):
        is_reference = str(frame.index[k]).endswith(REFERENCE) and label.reference is not None
        if label.heading and label.heading != previous.heading:
            yield Row([label.heading, *blank])
            if label.reference is not None and has_estimates:
                yield Row([label.reference, "Reference", *blank[1:]], True)
        if label.is_curve and has_estimates:
            yield from [curve(label.text)] * (label != previous)
        elif not is_reference:
            numbers = {j: own[k] for j, (_, own) in enumerate(columns.values(), 1) if own}
            cells = [label.text, *(texts[k] for texts, _ in columns.values())]
            yield Row(cells, bool(label.heading), numbers=numbers)
        previous = label
    yield from map(curve, frame.attrs.get("smooths", ()) if has_estimates else ())
