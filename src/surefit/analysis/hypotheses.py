"""Wald tests of linear hypotheses that are written as text."""

import ast
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from surefit.analysis.fit_with_data import require_optimum
from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, quote, unknown
from surefit.model.fitted import Fitted

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w)"


@dataclass(frozen=True)
class WaldTest:
    """A joint test: F where the dispersion is estimated, and otherwise chi-squared."""

    statistic: float
    df: int
    p_value: float
    distribution: str
    table: pd.DataFrame = field(repr=False)
    """Each equation's left side less its right, with its own error, test and interval."""


def wald_test(fitted: Fitted, hypotheses: str | Sequence[str], level: float) -> WaldTest:
    """Test all the equations at once, with the fit's own covariance."""
    require_optimum(fitted, "A Wald test")
    model, names = fitted.model, fitted.model.spec.names
    parts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if not (isinstance(parts, Sequence) and all(isinstance(part, str) for part in parts)):
        raise FormulaError('A hypothesis is text, such as "a = 0, b = c".')
    labels, forms = _equations(text := ", ".join(parts), names)
    weights, constants = forms[:, :-1], forms[:, -1]
    for label, row in zip(labels, weights, strict=True):
        if not model.is_estimable(row):
            raise DataError(f"{quote(label)} depends on an aliased or infinite coefficient.")
    if _rank(forms) > (rank := _rank(weights)):
        raise FormulaError(f"The equations in {quote(text)} contradict each other.")
    estimand = model.covariance.of_functions(
        weights @ model.finite[: len(names)] + constants, weights
    )
    statistic, p_value = estimand.joint_test(rank)
    table = pd.DataFrame(estimand.columns(level), labels)
    if np.isnan(statistic):
        advice = " Test fewer at once." if rank > 1 and table["se"].any() else ""
        raise DataError(
            f"The covariance, which is {model.covariance}, is singular or zero here.{advice}"
        )
    return WaldTest(statistic, rank, p_value, "chi2" if np.isinf(model.df) else "F", table)


def _rank(matrix: Floats) -> int:
    """Count the independent rows, whatever the units of the columns."""
    for axis in 0, 1:
        matrix = matrix / abs(matrix).max(axis=axis, keepdims=True).clip(1e-300)
    return int(np.linalg.matrix_rank(matrix))


def _equations(text: str, names: list[str]) -> tuple[list[str], Floats]:
    """Return each equation's text, and its weights on the coefficients with a constant last."""
    # Names hold brackets, commas and signs, so they are found first, the longest that fits.
    by_length = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    token = re.compile(rf"\s*(?:`?({by_length})`?(?![\w\[(:.])|({_NUMBER}|[-+*/()])|(==?|[,;]))")
    equations: list[list[tuple[str, str]]] = [[("", "")]]
    at, end = 0, len(text.rstrip())
    while at < end:
        if not (match := token.match(text, at)):
            word = re.split(r"[=,;+]| [-*/]", text[at:].strip())[0].strip() or text[at:].strip()
            raise FormulaError(unknown("coefficient", word, names))
        name, plain, mark = match.groups()
        if mark in (",", ";"):
            equations.append([("", "")])
        elif mark:
            equations[-1].append(("", ""))
        else:
            code, shown = equations[-1][-1]
            equations[-1][-1] = f"{code} {plain or f'b{names.index(name)}'}", shown + match[0]
        at = match.end()
    labels, forms = [], []
    for sides in equations:
        sides = sides if len(sides) > 1 else [*sides, ("0", "0")]
        for (left, left_text), (right, right_text) in itertools.pairwise(sides):
            labels.append(f"{left_text.strip()} = {right_text.strip()}")
            try:
                form = _linear(ast.parse(f"({left}) - ({right})", mode="eval").body, len(names))
            except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
                form = np.zeros(len(names) + 1)
            if not (form[:-1].any() and np.isfinite(form).all()):
                raise FormulaError(
                    f"{quote(labels[-1])} is not a linear equation in the coefficients, such as "
                    '"a = 0" or "a - 2*b = 1".'
                )
            forms.append(form)
    return labels, np.array(forms)


def _linear(node: ast.expr, size: int) -> Floats:
    form = np.zeros(size + 1)
    match node:
        case ast.Name(name):
            form[int(name[1:])] = 1.0
            return form
        case ast.Constant(int() | float() as value):
            form[-1] = value
            return form
        case ast.UnaryOp(sign, operand):
            return _linear(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _linear(first, size), _linear(second, size)
            if isinstance(operator, ast.Add | ast.Sub):
                return left + right if isinstance(operator, ast.Add) else left - right
            if isinstance(operator, ast.Mult) and not left[:-1].any():
                return left[-1] * right
            if isinstance(operator, ast.Mult | ast.Div) and not right[:-1].any():
                return left * right[-1] if isinstance(operator, ast.Mult) else left / right[-1]
    raise ValueError("not linear")
