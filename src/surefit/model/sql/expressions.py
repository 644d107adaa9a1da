"""A formula's expressions and transforms, in SQL. NULL in any operand gives NULL."""

import ast
import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from surefit.arrays import Floats
from surefit.errors import DataError, quote
from surefit.formula.design import Design, Factor
from surefit.formula.syntax import Category, Learned, Membership, Name, Node, Operation
from surefit.formula.transforms import Affine, Orthogonal, Powers, Spline, Transform
from surefit.io import Level, Role
from surefit.io.spellings import number_in, positions_by_spelling
from surefit.model.sql.arithmetic import Arithmetic
from surefit.model.sql.dialect import Operand

_UNPORTABLE = re.compile(
    r"(?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d(?:\.\d{6,9}|(?:\.\d+)?[+-]\d\d:\d\d)"
    r"|1 days|-?\d+ days?,? \+?\d+:\d\d:\d\d.*"
)
"""Times with a zone or a fraction, and durations, which each database writes in its own way."""

_COMPARISONS = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_EVERYWHERE = {"abs": "ABS", "floor": "FLOOR", "ceil": "CEIL", "sign": "SIGN"}
_EVERYWHERE |= {"arctan": "ATAN", "tanh": "TANH", "arcsinh": "ASINH"}
"""Functions that are defined for every number, and for infinity."""

_TINY = 1e-150


class Translator:
    """Writes the values that a design reads and computes."""

    def __init__(self, design: Design, sql: Arithmetic) -> None:
        self.design, self.sql = design, sql

    def value(self, node: Node) -> str:
        """Write a number. For a transform with several columns, write its operand."""
        return self.sql.written(self._operand(node))

    def labels(self, factor: Factor) -> str:
        """Write what a categorical factor's levels are compared with."""
        node, name = factor.expression.node, factor.expression.column
        if name and (role := self.design.roles[name]).is_text:
            return self.sql.text_column(name, trimmed=role is not Role.VERBATIM)
        return self.value(node)

    def spellings(self, levels: Sequence[Level], name: str) -> list[tuple[str, int]]:
        """Write each spelling of some levels, with its level's position."""
        sql, found = self.sql, positions_by_spelling(levels)
        if odd := next(filter(_UNPORTABLE.fullmatch, map(str, levels)), None):
            raise DataError(
                f"{quote(name)} has the level {quote(odd)}, which each database writes in its own "
                "way. Make it a number, a date, or a time in whole seconds without a zone, and fit "
                "again.",
                [name],
            )
        return [(sql.text(x) if isinstance(x, str) else sql.number(x), k) for x, k in found.items()]

    def _operand(self, node: Node) -> Operand:
        sql = self.sql
        match node:
            case Name(name):
                return sql.numeric_column(name, self.design.roles.get(name) is Role.FLAG)
            case Category(operand):
                return self._operand(operand)
            case Membership():
                return self._membership(node)
            case Learned(key, _, operand):
                x, state = self._operand(operand), self.design.states[key]
                if isinstance(state, Affine):
                    return sql.divide(sql.add([x, -state.center]), state.scale)
                return x
            case Operation(ast.Add | ast.Sub):
                return sql.add(self._addends(node))
            case Operation(str() as function, operands):
                return self._function(function, [self._operand(x) for x in operands])
            case Operation(operator, operands):
                return self._operator(operator, [self._operand(x) for x in operands])
        return node

    def _addends(self, node: Node) -> list[Operand]:
        """Flatten a sum, whose depth would otherwise grow with every operand."""
        if not (isinstance(node, Operation) and node.operator in (ast.Add, ast.Sub)):
            return [self._operand(node)]
        last = self._operand(node.operands[1])
        last = last if node.operator is ast.Add else self.sql.negative(last)
        return [*self._addends(node.operands[0]), last]

    def _membership(self, node: Membership) -> str:
        name, sql = node.column.name, self.sql
        levels: Sequence[Level] = node.texts
        if (role := self.design.roles[name]).is_text:
            value = sql.text_column(name, trimmed=True)
            value = f"NULLIF({value}, '')" if role is not Role.VERBATIM else value
        else:
            value = self.value(node.column)
            levels = [number for text in node.texts if (number := number_in(text)) is not None]
        listed = ", ".join(text for text, _ in self.spellings(levels, name))
        return sql.flag(f"{value} IN ({listed})")

    def _operator(self, operator: type | str, values: list[Operand]) -> Operand:
        sql, texts = self.sql, [self.sql.written(value) for value in values]
        if operator in _COMPARISONS:
            return sql.flag(f" {_COMPARISONS[operator]} ".join(texts))
        match operator:
            case ast.And | ast.BitAnd | ast.Or | ast.BitOr:  # SQL's own would absorb a NULL
                flags = [sql.flag(f"{x} <> 0") for x in texts]
                both = operator in (ast.And, ast.BitAnd)
                return sql.flag(f"{sql.join('*' if both else '+', flags)} > 0")
            case ast.Not | ast.Invert:
                return sql.flag(f"{texts[0]} = 0")
            case ast.UAdd:
                return values[0]
            case ast.USub:
                return sql.negative(values[0])
            case ast.Mult:
                return sql.multiply(values[0], values[1])
            case ast.Pow:
                return sql.power(*values)
            case ast.Div:
                return sql.divide(*values)
            case ast.FloorDiv:
                return self._floor(sql.divide(*values))
        return sql.using(values, partial(self._remainder, divisor=values[1]))

    def _floor(self, value: str) -> str:
        return self.sql.real(f"FLOOR({value})")

    def _remainder(self, a: str, b: str, divisor: Operand) -> str:
        sql, by = self.sql, b if isinstance(divisor, str) else divisor
        return sql.add([a, sql.negative(sql.multiply(by, self._floor(sql.divide(a, by))))])

    def _function(self, name: str, values: list[Operand]) -> str:
        sql = self.sql
        if name in _EVERYWHERE:
            return sql.real(f"{_EVERYWHERE[name]}({sql.written(values[0])})")
        match name:
            case "power":
                return sql.power(*values)
            case "square" | "sqrt":
                return sql.power(values[0], 2.0 if name == "square" else 0.5)
            case "exp":
                return sql.exp(values[0])
            case "exp2" | "exp10":
                return sql.power(float(name[3:]), values[0])
        return sql.using(values, partial(self._by_cases, name))

    def _by_cases(self, name: str, x: str, *others: str) -> str:
        sql = self.sql
        known = " AND ".join(f"{value} IS NOT NULL" for value in (x, *others))
        match name:
            case "log":
                return sql.log(x)
            case "log2" | "log10":
                ratio = f"({sql.log(x)} / {sql.number(math.log(int(name[3:])))})"
                return sql.using([ratio], self._snapped)
            case "log1p":
                return sql.log1p(x)
            case "expm1":
                return sql.expm1(x)
            case "sin" | "cos" | "tan":
                return sql.when(sql.below(x, math.inf), f"{name.upper()}({x})")
            case "arcsin" | "arccos":
                return sql.when(f"ABS({x}) <= 1", f"A{name[3:].upper()}({x})")
            case "minimum" | "maximum":
                return sql.when(known, sql.extreme(name == "maximum", x, *others))
            case "clip":
                low, high = others
                return sql.when(known, sql.extreme(False, sql.extreme(True, x, low), high))
        return sql.case([(f"{x} <> 0", others[0]), (f"{x} = 0", others[1])])

    def _snapped(self, log: str) -> str:
        """Undo the rounding that would make floor(log10(1000)) come out as 2."""
        near = f"ABS({log} - ROUND({log})) < 4e-16 * ABS({log})"
        return self.sql.when(near, f"ROUND({log})", log)

    def combination(self, transform: Transform, x: str, coef: Floats) -> str:
        """Write a linear combination of a transform's columns."""
        sql = self.sql
        at_zero = sql.number(float(transform.apply(np.zeros(1))[0] @ coef))

        def guarded(x: str) -> str:
            usual = sql.below(x, _reach(transform, coef)), self._combination(transform, coef, x)
            return sql.case([(sql.below(x, _TINY), at_zero), usual])

        return sql.using([x], guarded)

    def _combination(self, transform: Transform, coef: Floats, x: str) -> str:
        sql = self.sql
        if isinstance(transform, Powers):
            return sql.polynomial(x, [*coef[::-1], 0.0])
        if isinstance(transform, Orthogonal):
            return sql.join(
                "+",
                [
                    self._orthogonal(transform, x, k + 1, coef[k])
                    for k in range(len(coef))
                    if coef[k]
                ],
            )
        assert isinstance(transform, Spline)
        curve, knots = transform.curve(coef), transform.breaks
        degree, branches = getattr(transform, "degree", 3), []
        for start, stop in zip(knots, [*knots[1:-1], None], strict=False):
            taylor = [float(curve(start, k)) / math.factorial(k) for k in range(degree, -1, -1)]
            piece = sql.polynomial(f"({x} - {sql.number(start)})", taylor)
            test = f"{x} IS NOT NULL" if stop is None else f"{x} < {sql.number(stop)}"
            branches.append(f"WHEN {test} THEN {piece}")
        return sql.real(f"CASE {' '.join(branches)} END")

    def _orthogonal(self, state: Orthogonal, x: str, degree: int, coef: float) -> str:
        # As a product over its roots, which stays accurate where plain powers of x would cancel.
        centre, norms = state.shifts[0], state.norms[1 : degree + 1]
        jacobi = np.diag(np.subtract(state.shifts[:degree], centre)) + np.diag(norms[:-1], -1)
        number = self.sql.number
        factors = [
            f"(({x} - {number(centre)} - {number(root)}) / {number(norm)})"
            for root, norm in zip(np.linalg.eigvalsh(jacobi), norms, strict=True)
        ]
        return self.sql.join("*", [number(coef / state.norms[0]), *factors])


def _reach(transform: Transform, coef: Floats) -> float:
    """Find how large the operand may be before the combination is sure to count as an overflow."""
    low, high = -100.0, 308.0
    for _ in range(16):
        middle = (low + high) / 2
        columns = abs(transform.apply(np.array([-1, 1]) * 10**middle))
        fits = (columns < 1e304).all() and (columns @ abs(coef) < 1e302).all()
        low, high = (middle, high) if fits else (low, middle)
    return float(10**low)
