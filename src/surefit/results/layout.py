"""Laying out any frame of results as a `Sheet`. Its `attrs` say what its rows and numbers mean."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Floats
from surefit.model_frame.labels import Label
from surefit.results.sheet import (
    Row,
    Sheet,
    decimals_by_row,
    decimals_for,
    estimate_decimals,
    fixed,
    interval_text,
    level_text,
    ratio_decimals,
    ratio_text,
    short_p,
)
from surefit.wording import in_lower_case, language, listed, say, worded

ESTIMATES = ("estimate", "se", "lower", "upper", "p_value")
REFERENCE = " (reference)"
_HEADINGS = {
    "se": "Std. error",
    "p_value": "p-value",
    "df": "df",
    "df_denominator": "Denominator df",
    "df_resid": "Resid. df",
    "auc": "AUC",
    "auc_lower": "AUC lower",
    "auc_upper": "AUC upper",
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
    "mean_deviance": "Mean deviance",
    "brier": "Brier score",
    "std_deviance": "Std. residual",
}


class _Column(NamedTuple):
    texts: list[str]
    numbers: list[Any] | None = None
    """The unrounded values, if each text is just one number."""


def own_sheet(frame: pd.DataFrame) -> Sheet | None:
    """Apply a frame's own layout, if it has one that still suits it."""
    if not (layout := frame.attrs.get("layout")):
        return None
    with worded(frame.attrs.get("language")):
        sheet = layout.sheet(frame)
    return sheet and replace(sheet, notes=_notes(frame))


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """Round and label a frame. One with all of `ESTIMATES` gets intervals and reference levels."""
    if sheet := own_sheet(frame):
        return sheet
    with worded(frame.attrs.get("language")):
        has_estimates = set(ESTIMATES) <= set(frame.columns)
        columns = estimate_columns(frame) if has_estimates else _plain_columns(frame)
        index_names = [str(name) for name in frame.index.names if name is not None]
        corner = frame.attrs.get("corner") or ", ".join(index_names)
        return Sheet([corner, *columns], list(_rows(frame, columns, has_estimates)), _notes(frame))


def _notes(frame: pd.DataFrame) -> list[str]:
    notes = list(frame.attrs.get("notes", ()))
    if "reason" in frame.columns:
        notes += filter(None, dict.fromkeys(frame["reason"]))
    return notes + [caution.text for caution in frame.attrs.get("cautions", ())]


def heading_of(name: Any) -> str:
    name = str(name)
    if name.startswith("held_out_"):
        measure = name.removeprefix("held_out_")
        is_named = measure in _HEADINGS
        return say(
            "Held-out {}", heading_of(measure) if is_named else in_lower_case(heading_of(measure))
        )
    if (slope := re.fullmatch(r"(effect|se)(\[.+\])", name)) and language() != "en":
        return heading_of(slope[1]) + slope[2]
    is_own = name.isascii() and name.islower()
    return say(_HEADINGS.get(name) or name.replace("_", " ").capitalize()) if is_own else name


def _plain_columns(frame: pd.DataFrame) -> dict[str, _Column]:
    headings = frame.attrs.get("headings", {})
    decimals = frame.attrs.get("decimals", {})
    level = frame.attrs.get("interval_level")
    columns: dict[str, _Column] = {}
    for name, series in frame.drop(columns="reason", errors="ignore").items():
        values = series.tolist()
        if mark := frame.attrs.get("marks", {}).get(name):
            column = _Column([mark if x else "" for x in values])
        elif not all(isinstance(x, Real) and not isinstance(x, bool) for x in values):
            column = _Column(["" if pd.isna(x) else _text(x, frame) for x in values])
        elif name == "p_value":
            column = _Column([short_p(x) for x in values])
        else:
            places = decimals[name] if name in decimals else _usual_decimals(name, values)
            digits = frame.attrs.get("significant", {}).get(name)
            texts = [_with_digits(x, places, digits) for x in values]
            column = _Column(texts, values)
        if (
            name == "upper" and level and heading_of("lower") in columns
        ):  # the two limits share a column
            lower = columns.pop(heading_of("lower"))
            texts = list(map(interval_text, lower.texts, column.texts))
            columns[say("{} interval", level_text(level))] = _Column(texts)
        else:
            columns[headings.get(name) or heading_of(name)] = column
    return columns


def _text(value: Any, frame: pd.DataFrame) -> str:
    if isinstance(value, bool):
        return say(str(value))
    return frame.attrs.get("texts", {}).get(str(value), str(value))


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


def needed_decimals(numbers: Floats, is_ratio: bool) -> int:
    """Take rows that begin with an estimate, its error and the two ends of its interval."""
    estimates, errors, lowers, uppers = np.reshape(numbers, (-1, np.shape(numbers)[-1])).T[:4]
    if is_ratio:
        return ratio_decimals(estimates, lowers, uppers)
    return estimate_decimals(estimates, errors)


def common_decimals(needed: list[int], is_ratio: bool) -> list[int]:
    return decimals_by_row(needed, 2, 2) if is_ratio else decimals_by_row(needed)


def estimate_texts(numbers: Sequence[float], is_ratio: bool, decimals: int) -> tuple[str, str]:
    """Write the estimate and the interval of one such row."""
    estimate, se, *ends = numbers[:4]
    value, lower, upper = (
        ratio_text(x, decimals) if is_ratio else fixed(x, decimals, se) for x in (estimate, *ends)
    )
    return value or "NA", interval_text(lower, upper)


def with_interval(numbers: Sequence[float], is_ratio: bool, decimals: int) -> str:
    """Write both in one cell."""
    estimate, interval = estimate_texts(numbers, is_ratio, decimals)
    return say("{} ({})", estimate, interval) if interval else estimate


def _numbers_and_decimals(frame: pd.DataFrame) -> tuple[Floats, list[int]]:
    numbers, is_ratio = frame[list(ESTIMATES)].to_numpy(float), bool(frame.attrs.get("ratio"))
    curves = {name for name, label in frame.attrs.get("labels", {}).items() if label.is_curve}
    pairs = zip(frame.index, numbers, strict=True)
    needed = [0 if name in curves else needed_decimals(row, is_ratio) for name, row in pairs]
    return numbers, common_decimals(needed, is_ratio)


def estimate_title(frame: pd.DataFrame) -> str:
    """Say what kind of number the estimates are."""
    return say(frame.attrs.get("ratio") or frame.attrs.get("estimate", "Estimate"))


def one_column(frame: pd.DataFrame) -> tuple[str, list[str]]:
    """Return the heading and the cells of the estimates with their intervals."""
    numbers, decimals = _numbers_and_decimals(frame)
    is_ratio, heading = bool(frame.attrs.get("ratio")), estimate_title(frame)
    cells = [
        with_interval(x, is_ratio, places) for x, places in zip(numbers, decimals, strict=True)
    ]
    if np.isnan(numbers[:, 2:4]).all():
        return heading, cells
    return say("{} ({} CI)", heading, level_text(frame.attrs.get("level", 0.95))), cells


def estimate_columns(frame: pd.DataFrame) -> dict[str, _Column]:
    attrs, (numbers, decimals) = frame.attrs, _numbers_and_decimals(frame)
    is_ratio, rows = bool(attrs.get("ratio")), list(zip(numbers, decimals, strict=True))
    texts = [estimate_texts(row, is_ratio, places) for row, places in rows]
    columns = {estimate_title(frame): _Column([x for x, _ in texts], list(numbers[:, 0]))}
    if attrs.get("bare"):
        return columns
    if not is_ratio:
        errors = [fixed(row[1], places) for row, places in rows]
        columns[say("Std. error")] = _Column(errors, list(numbers[:, 1]))
    level, is_profile = level_text(attrs.get("level", 0.95)), attrs.get("method") == "profile"
    heading = say("{} interval (profile)", level) if is_profile else say("{} interval", level)
    columns[heading] = _Column([x for _, x in texts])
    if attrs.get("has_tests", True):
        columns[say("p-value")] = _Column([short_p(x) for x in numbers[:, 4]])
    if "fmi" in frame.columns:
        columns[say("FMI")] = _Column([fixed(x, 2, 1) for x in frame["fmi"]], list(frame["fmi"]))
    return columns


def labels_of(frame: pd.DataFrame) -> list[Label]:
    """Label each row. The outer levels of an index become headings."""
    known = frame.attrs.get("labels", {})
    titles = [frame.attrs.get("titles", {}).get(name, name) for name in frame.index.names]
    labels, levels = [], frame.attrs.get("levels", {})
    for key in frame.index:
        *outer, name = key if isinstance(frame.index, pd.MultiIndex) else (key,)
        label = known.get(name) or Label(str(name))
        if outer and name == "":
            label = Label(str(levels.get((frame.index.names[0], outer[0]), outer[0])))
        elif outer:
            named = zip(frame.index.names, titles, outer, strict=False)
            titled = ((title, levels.get((name, x), x)) for name, title, x in named)
            parts = [
                say("{}: {}", title, level) if title else str(level) for title, level in titled
            ]
            label = Label(str(label), listed(parts))
        labels.append(label)
    return labels


def _rows(frame: pd.DataFrame, columns: dict[str, _Column], has_estimates: bool) -> Iterator[Row]:
    """Set levels beneath their heading. A spline or a smooth is one row, with only its test."""
    blank, previous = [""] * len(columns), Label("")
    tests = frame.attrs.get("curve_tests", {})

    def curve(text: str) -> Row:
        p_value = short_p(tests.get(text, math.nan))
        return Row([text, *(p_value * (heading == say("p-value")) for heading in columns)])

    for k, label in enumerate(labels_of(frame)):
        is_reference = str(frame.index[k]).endswith(REFERENCE) and label.reference is not None
        if label.heading and label.heading != previous.heading:
            yield Row([label.heading, *blank])
            if label.reference is not None and has_estimates:
                yield Row([label.reference, say("Reference"), *blank[1:]], True)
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
