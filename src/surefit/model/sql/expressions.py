"""A formula's expressions and transforms, in SQL. NULL in any operand gives NULL."""

import ast
import math
import re

import numpy as np

from surefit.arrays import Floats
from surefit.data import Role
from surefit.formula.design import Design
from surefit.formula.syntax import Category, Learned, Membership, Name, Node, Operation
from surefit.formula.transforms import Affine, Orthogonal, Powers, Spline, Transform
from surefit.model.sql.dialect import Dialect

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_INFIX = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_COMPARISONS = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_SAME = {"abs": "ABS", "floor": "FLOOR", "ceil": "CEIL", "sin": "SIN", "cos": "COS", "tan": "TAN"}
_SAME |= {"arctan": "ATAN", "tanh": "TANH", "arcsinh": "ASINH", "sign": "SIGN"}
_BASES = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_BASES |= {name.replace("log", "exp"): base for name, base in _BASES.items()}


class Translator:
    """Writes the values that a design reads and computes."""

    def __init__(self, design: Design, sql: Dialect) -> None:
        self.design, self.sql = design, sql

    def value(self, node: Node) -> str:
        sql = self.sql
        match node:
            case Name(name) if self.design.roles.get(name) is Role.TEXT:
                factors = (f for f in self.design.factors.values() if f.expression.column == name)
                levels = [str(level) for factor in factors for level in factor.levels or ()]
                return sql.text_column(name, any(map(_DATE.fullmatch, levels)))
            case Name(name):
                return sql.numeric_column(name, self.design.roles.get(name) is Role.FLAG)
            case Category(operand):
                return self.value(operand)
            case Membership(column, texts):
                return sql.flag(
                    f"NULLIF({self.value(column)}, '') IN ({', '.join(map(sql.text, texts))})"
                )
            case Learned(key, _, operand):
                x, state = self.value(operand), self.design.states[key]
                if isinstance(state, Affine):
                    return f"(({x} - {sql.number(state.center)}) / {sql.number(state.scale)})"
                return x
            case Operation(ast.Pow | "power", (base, float() as power)) if power.is_integer():
                x = self.value(base)
                return f"POWER({x if power >= 0 else f'NULLIF({x}, 0)'}, {sql.number(power)})"
            case Operation(operator, operands):
                values = [
                    sql.real(sql.number(x)) if isinstance(x, float) else self.value(x)
                    for x in operands
                ]
                return (
                    self._function(operator, values)
                    if isinstance(operator, str)
                    else self._operator(operator, values)
                )
        return sql.real(sql.number(node))

    def _operator(self, operator: type, values: list[str]) -> str:
        sql, (a, *rest) = self.sql, values
        if operator in _INFIX:
            return sql.join(_INFIX[operator], values)
        if operator in _COMPARISONS:
            return sql.flag(f"{a} {_COMPARISONS[operator]} {rest[0]}")
        if operator in (ast.And, ast.BitAnd, ast.Or, ast.BitOr):  # SQL's own would absorb a NULL
            flags = [sql.flag(f"{x} <> 0") for x in values]
            return sql.flag(
                f"{sql.join('*' if operator in (ast.And, ast.BitAnd) else '+', flags)} > 0"
            )
        if not rest:
            signs: dict[type, str] = {ast.UAdd: a, ast.USub: f"(- {a})"}
            return signs.get(operator, sql.flag(f"{a} = 0"))
        if operator is ast.Pow:
            return self._function("power", values)
        ratio = f"({a} / NULLIF({rest[0]}, 0))"
        if operator is ast.Mod:
            return f"({a} - {rest[0]} * FLOOR({ratio}))"
        return ratio if operator is ast.Div else f"FLOOR({ratio})"

    def _function(self, name: str, values: list[str]) -> str:
        sql, x = self.sql, values[0]
        known = " AND ".join(f"{value} IS NOT NULL" for value in values)
        if name in _SAME:
            return sql.real(f"{_SAME[name]}({x})")
        if name.startswith("log") and name in _BASES:
            log = sql.when(f"{x} > 0", f"LN({x})")
            return log if name == "log" else f"({log} / {sql.number(_BASES[name])})"
        if name in _BASES:
            return sql.when(known, sql.exp(f"{x} * {sql.number(_BASES[name])}"))
        match name:
            case "log1p":
                far = sql.when(f"{x} > -1", f"LN(1 + {x})")
                return sql.when(f"ABS({x}) < 1e-4", f"{x} * (1 - {x} * (0.5e0 - {x} / 3))", far)
            case "expm1":
                return sql.when(known, sql.expm1(x))
            case "sqrt":
                return sql.when(f"{x} >= 0", f"SQRT({x})")
            case "square":
                return f"POWER({x}, 2)"
            case "arcsin" | "arccos":
                return sql.when(f"ABS({x}) <= 1", f"A{name[3:].upper()}({x})")
            case "power":
                y = values[1]
                defined = f"{x} > 0 OR ({x} = 0 AND {y} >= 0) OR ({x} < 0 AND {y} = FLOOR({y}))"
                return sql.when(defined, f"POWER({x}, {y})")
            case "minimum" | "maximum":
                return sql.when(known, sql.extreme(name == "maximum", *values))
            case "clip":
                return sql.when(
                    known, sql.extreme(False, sql.extreme(True, *values[:2]), values[2])
                )
        return sql.when(f"{x} <> 0", values[1], sql.when(f"{x} = 0", values[2]))

    def combination(self, transform: Transform, x: str, coef: Floats) -> str:
        """Write a linear combination of a transform's columns."""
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
