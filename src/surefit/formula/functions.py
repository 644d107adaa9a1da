"""Everything that an expression may compute. Nothing outside these tables can run."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

ELEMENTWISE: dict[str, tuple[Callable[..., Any], int]] = {
    "log": (np.log, 1),
    "log2": (np.log2, 1),
    "log10": (np.log10, 1),
    "log1p": (np.log1p, 1),
    "exp": (np.exp, 1),
    "exp2": (np.exp2, 1),
    "exp10": (lambda x: np.power(10.0, x), 1),
    "expm1": (np.expm1, 1),
    "sqrt": (np.sqrt, 1),
    "square": (np.square, 1),
    "abs": (np.abs, 1),
    "sign": (np.sign, 1),
    "floor": (np.floor, 1),
    "ceil": (np.ceil, 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tan": (np.tan, 1),
    "arcsin": (np.arcsin, 1),
    "arccos": (np.arccos, 1),
    "arctan": (np.arctan, 1),
    "tanh": (np.tanh, 1),
    "arcsinh": (np.arcsinh, 1),
    "power": (np.power, 2),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)), 3),
}
"""Each function with its number of arguments."""

SYNONYMS = {
    "absolute": "abs",
    "ceiling": "ceil",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "pmin": "minimum",
    "pmax": "maximum",
    "ifelse": "where",
    "factor": "C",
    "as.factor": "C",
    "standardize": "scale",
}

CONSTANTS = {"np.pi": np.pi, "np.e": np.e}

ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    # As in SQL, where 1 // 0.1 is 10. NumPy would give 9, because 0.1 is rounded up.
    ast.Mod: lambda a, b: a - b * np.floor(np.divide(a, b)),
    ast.FloorDiv: lambda a, b: np.floor(np.divide(a, b)),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}

TESTS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.And: np.logical_and,
    ast.BitAnd: np.logical_and,
    ast.Or: np.logical_or,
    ast.BitOr: np.logical_or,
    ast.Not: np.logical_not,
    ast.Invert: np.logical_not,
}
"""Operators whose result is true or false."""
