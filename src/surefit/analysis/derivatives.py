"""Exact derivatives of a formula's factors, by giving a column a tiny imaginary part."""

import ast
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.formula.functions import ARITHMETIC, ELEMENTWISE, TESTS
from surefit.formula.interpreter import Interpreter
from surefit.formula.syntax import (
    Category,
    Expression,
    Learned,
    Membership,
    Name,
    Node,
    Operation,
    Prepared,
    roles,
)
from surefit.formula.terms import States
from surefit.io import Numbers

TINY = 1e-150
_STEPS = {
    *TESTS,
    ast.Mod,
    ast.FloorDiv,
    *(name for name, each in ELEMENTWISE.items() if each.has_steps),
}


def has_steps(node: Node, name: str, states: States) -> bool:
    """Tell whether an expression jumps as a column changes, so that a slope would miss it."""
    if name not in dict(roles(node)):
        return False
    if isinstance(node, Operation):
        return node.operator in _STEPS or any(has_steps(x, name, states) for x in node.operands)
    if isinstance(node, Learned):
        return states[node.key].has_steps or has_steps(node.operand, name, states)
    if isinstance(node, Prepared):  # a gap stays a gap as the number changes
        is_filled = node.function == "fill" and has_steps(node.operand, name, states)
        return bool(states[node.key].gives_levels or is_filled)
    return isinstance(node, Category | Membership)


def slope_of(node: Node, name: str, frame: Interpreter) -> Floats:
    """Differentiate an expression in a column. Where the slope is infinite, it is NaN."""
    if isinstance(node, Name):
        return np.ones(frame.table.height)
    slope, coarser = (_complex_step(node, name, frame, step) for step in (TINY, 1e20 * TINY))
    # A finite slope is the same for both steps. An infinite one grows as the step shrinks.
    return np.where(np.isfinite(slope) & (abs(slope) <= 1.000001 * abs(coarser)), slope, np.nan)


def _complex_step(node: Node, name: str, frame: Interpreter, step: float) -> Floats:
    """Nothing is subtracted, so nothing cancels."""

    def value(node: Node) -> Any:
        if name not in dict(roles(node)):
            column = node if isinstance(node, float) else frame.compute(Expression("", "", node))
            return column.values if isinstance(column, Numbers) else column
        if isinstance(node, Name):
            column = frame.columns[name]
            assert isinstance(column, Numbers)
            return np.asarray(column.values, np.float64) + step * 1j
        if isinstance(node, Learned):
            return frame.states[node.key].apply(value(node.operand))
        if isinstance(node, Prepared):
            own = value(node.operand) if node.function == "fill" else 0.0
            return np.where(frame.gaps(node.operand), frame.states[node.key].of_one(None), own)
        assert isinstance(node, Operation)
        operands = [value(operand) for operand in node.operands]
        operator = node.operator
        if isinstance(operator, str):
            return ELEMENTWISE[operator].compute(*operands)
        return ARITHMETIC[operator](*operands)

    return np.asarray(value(node).imag / step)
