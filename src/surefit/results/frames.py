"""The DataFrames that analyses return, as rounded text."""

import math
from typing import Any

import pandas as pd

from surefit.errors import FormulaError
from surefit.model.fitted import Fitted
from surefit.results.text import number, p_value

_HEADINGS = {
    "se": "Std. error",
    "p_value": "p-value",
    "df": "df",
    "df_resid": "Resid. df",
    "auc": "AUC",
}
_HEADINGS |= {"aic": "AIC", "bic": "BIC", "gvif": "GVIF", "loglik": "Log-lik.", "rmse": "RMSE"}
_HEADINGS |= {"nobs": "Rows", "adjusted": "GVIF^(1/2df)", "hat": "Leverage", "cooks": "Cook's D"}
_HEADINGS |= {"brier": "Brier score", "std_deviance": "Std. residual"}


def frame_cells(frame: pd.DataFrame, corner: str = "") -> list[list[str]]:
    """Return a heading row, and then one row of text for each of the frame's."""

    def cell(name: Any, value: Any) -> str:
        if isinstance(value, str):
            return value
        if math.isnan(value):
            return ""
        return p_value(value) if name == "p_value" else number(value, 6 if name in _LONG else 4)

    head = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in frame.columns]
    body = [[str(label), *map(cell, frame.columns, row)] for label, *row in frame.itertuples()]
    return [[corner, *head], *body]


_LONG = ("deviance", "loglik", "aic", "bic")


def confusion_cells(confusion: pd.DataFrame) -> list[list[str]]:
    """Label the two axes of a confusion matrix."""
    body = [[f"actual {label}", *map(number, row)] for label, *row in confusion.itertuples()]
    return [["", *(f"predicted {label}" for label in confusion.columns)], *body]


def path_frames(fitted: Fitted) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return an elastic net's measures and its coefficients, by alpha."""
    if not (net := fitted.shrinkage):
        raise NoPath("Only a fit with an elastic net has a path.")
    columns: dict[str, Any] = {"nonzero": net.nonzero, "deviance": net.deviances}
    if net.validation:
        columns |= {"cv_deviance": net.validation.deviances, "cv_se": net.validation.errors}
    index = pd.Index(net.alphas, name="alpha")
    return pd.DataFrame(columns, index), pd.DataFrame(net.paths, index)


class NoPath(FormulaError, AttributeError):
    """Also an AttributeError, so that tools which list a fit's attributes pass over it."""
