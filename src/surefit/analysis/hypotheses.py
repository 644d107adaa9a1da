"""Wald tests of linear hypotheses that are written as text."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.linalg import qr

from surefit.analysis.fit_with_data import FitWithData, require_optimum
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, quote, unknown
from surefit.model.fitted import CHOSEN_BANDS, Fitted
from surefit.model_frame.labels import plain, spellings
from surefit.model_frame.spec import ModelSpec

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w)"


@dataclass(frozen=True)
class WaldTest:
    """A joint test: F where single tests use t, and otherwise chi-squared."""

    statistic: float
    df: int
    p_value: float
    distribution: str
    table: pd.DataFrame = field(repr=False)
    """Each equation's left side less its right, with its own error, test and interval."""
    df_denominator: float = math.inf


def wald_test(
    fitted: Fitted,
    with_data: Callable[[], FitWithData],
    hypotheses: str | Sequence[str],
    level: float,
) -> WaldTest:
    """Test all the equations at once, with the fit's own covariance."""
    require_optimum(fitted, "A Wald test")
    model, names = fitted.model, fitted.model.spec.names
    parts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if not (isinstance(parts, Sequence) and all(isinstance(part, str) for part in parts)):
        raise FormulaError('A hypothesis is text, such as "a = 0, b = c".')
    labels, forms = _equations(text := ", ".join(parts), model.spec)
    weights, constants = forms[:, :-1], forms[:, -1]
    for label, row in zip(labels, weights, strict=True):
        if not model.is_estimable(row):
            raise DataError(f"{quote(label)} depends on an aliased or infinite coefficient.")
    if _rank(forms) > (rank := _rank(weights)):
        raise FormulaError(f"The equations in {quote(text)} contradict each other.")
    columns, covariance = np.flatnonzero(weights.any(axis=0)), model.covariance
    if set(columns.tolist()) & set(model.spec.untestable):
        raise FormulaError(
            f"There is no test, because {CHOSEN_BANDS}. Give cut() those breaks, and fit it to "
            "other rows."
        )
    if covariance.needs_rows and len(columns) > 1:
        covariance = with_data().covariance
    estimand = covariance.of_functions(weights @ model.finite[: len(names)] + constants, weights)
    table = pd.DataFrame(estimand.columns(level), labels)
    independent = _independent(model.spec, weights, columns, rank)
    test = covariance.test(estimand.chi_squared(rank), rank, columns, independent)
    if test.reason:
        advice = " Test fewer at once." if rank > 1 and table["se"].any() else ""
        raise DataError(f"There is no test, because {test.reason}.{advice}")
    distribution = "chi2" if math.isinf(test.df_denominator) else "F"
    return WaldTest(test.statistic, rank, test.p_value, distribution, table, test.df_denominator)


def _independent(spec: ModelSpec, weights: Floats, columns: Integers, rank: int) -> Floats | None:
    """Return some independent equations in `columns`, or None if they fix all those of one term."""
    if rank == len(columns) and len({spec.column_terms[j] for j in columns}) == 1:
        return None
    chosen = qr(_unit_free(weights).T, mode="r", pivoting=True)[1][:rank]
    return weights[np.ix_(chosen, columns)]


def _unit_free(matrix: Floats) -> Floats:
    for axis in 0, 1:
        matrix = matrix / abs(matrix).max(axis=axis, keepdims=True).clip(1e-300)
    return matrix


def _rank(matrix: Floats) -> int:
    """Count the independent rows, whatever the units of the columns."""
    return int(np.linalg.matrix_rank(_unit_free(matrix)))


@dataclass
class _Side:
    """One side of an equation."""

    code: str = ""
    """As Python, in which the names are b0, b1 and so on."""
    text: str = ""
    """As it was typed."""


def _equations(text: str, spec: ModelSpec) -> tuple[list[str], Floats]:
    """Return each equation's text, and its weights on the coefficients with a constant last."""
    equations, terms = _split(text, spec)
    labels, forms = [], []
    for sides in equations:
        if len(sides) == 1:
            sides.append(_Side("0", "0"))
        for left, right in itertools.pairwise(sides):
            label = f"{left.text.strip()} = {right.text.strip()}"
            try:
                difference = ast.parse(f"({left.code}) - ({right.code})", mode="eval")
                form = _linear(difference.body, len(terms))
            except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
                form = np.zeros(len(terms) + 1)
            for own, row in _in_coefficients(label, form, terms, spec.names):
                labels.append(own)
                forms.append(row)
    return labels, np.array(forms)


def _split(text: str, spec: ModelSpec) -> tuple[list[list[_Side]], list[list[int]]]:
    """Return the sides of each equation, and the coefficients that b0, b1 and so on stand for."""
    typed = plain(text)
    known = {plain(name): columns for name, columns in spellings(spec).items()}
    exact = {name: [j] for j, name in enumerate(spec.names) if name in text}
    token = _token_pattern([name for name in known if name and name in typed])
    equations = [[_Side()]]
    terms: list[list[int]] = []
    at, end = 0, len(text.rstrip())
    while at < end:
        if not (match := token.match(text, at)):
            rest = text[at:].strip()
            word = re.split(r"[=,;+]| [-*/]", rest)[0].strip() or rest
            raise FormulaError(unknown("coefficient", word, spec.names))
        name, arithmetic, mark = match.groups()
        if mark in (",", ";"):
            equations.append([_Side()])
        elif mark:
            equations[-1].append(_Side())
        else:
            side = equations[-1][-1]
            side.code += f" b{len(terms)}" if name else f" {arithmetic}"
            side.text += match[0]
            if name:
                terms.append(exact.get(name) or known[plain(name)])
        at = match.end()
    return equations, terms


def _token_pattern(names: list[str]) -> re.Pattern[str]:
    """Match one of the names, or else a piece of arithmetic, or else a separating mark.

    Names hold brackets, commas and signs, so they are tried first, and the longest of them first.
    They may be typed with any spacing, backticks and kind of quotes.
    """

    def loosely(name: str) -> str:
        return r"[\s`]*".join("['\"]" if char == "'" else re.escape(char) for char in name)

    choices = "|".join(map(loosely, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"\s*(?:`?({choices})`?(?![\w\[(:.])|({_NUMBER}|[-+*/()])|(==?|[,;]))")


def _in_coefficients(
    label: str, form: Floats, terms: list[list[int]], names: list[str]
) -> Iterator[tuple[str, Floats]]:
    """`form` weighs the `terms`.

    A whole term that is set to zero gives an equation for each column.
    """
    used = [(weight, terms[k]) for k, weight in enumerate(form[:-1]) if weight]
    if len(used) == 1 and len(used[0][1]) > 1 and not form[-1]:
        for j in used[0][1]:
            yield f"{names[j]} = 0", 1.0 * (np.arange(len(names) + 1) == j)
        return
    row = np.append(np.zeros(len(names)), form[-1])
    for weight, columns in used:
        row[columns] += weight if len(columns) < 2 else np.nan
    if not (row[:-1].any() and np.isfinite(row).all()):
        raise FormulaError(
            f"{quote(label)} is not a linear equation in the coefficients, such as "
            '"a = 0" or "a - 2*b = 1".'
        )
    yield label, row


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
