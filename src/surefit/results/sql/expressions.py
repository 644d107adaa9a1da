"""A formula's expressions and transforms, in SQL. A gap is NULL."""

import ast
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from surefit.errors import DataError, FormulaError, listing, quote
from surefit.formula.design import Design
from surefit.formula.expressions import shifted_named
from surefit.formula.functions import ELEMENTWISE
from surefit.formula.gaps import CONJUNCTIONS, has_choice, needed_columns
from surefit.formula.syntax import (
    Category,
    Event,
    Expression,
    Learned,
    Membership,
    Name,
    Node,
    Operation,
    Prepared,
)
from surefit.formula.terms.bands import Bands
from surefit.formula.terms.codebook import codebook_of
from surefit.formula.terms.preparation import Regrouping
from surefit.io import Level, Role
from surefit.io.spellings import number_in, positions_by_spelling
from surefit.io.text import NEVER_LEVELS
from surefit.model_frame.spec import ModelSpec
from surefit.sql.arithmetic import Arithmetic
from surefit.sql.dialect import LISTED, Operand
from surefit.sql.functions import days_of

_UNPORTABLE = re.compile(
    r"(?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d(?:\.\d{6,9}|(?:\.\d+)?[+-]\d\d:\d\d)"
    r"|1 days|-?\d+ days?,? \+?\d+:\d\d:\d\d.*"
)
"""Times with a zone or a fraction, and durations, which each database writes in its own way."""

NULL = "NULL"
_CONSTANT = re.compile(r"(CAST\()?\(?[-+.e\d]+\)?( AS FLOAT8\))?")

_COMPARISONS = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class Translator:
    """Writes the values that a design reads and computes."""

    def __init__(self, design: Design, sql: Arithmetic) -> None:
        self.design, self.sql = design, sql
        self.names: dict[int, str] = {}
        """By a node's `id`, the name that its value has in the text which is being written."""

    def value(self, node: Node) -> str:
        """Write a number. For a transform with several columns, write its operand."""
        return self.names.get(id(node)) or self.sql.written(self._operand(node))

    def labels(self, expression: Expression) -> str:
        """Write what a categorical variable's levels are compared with."""
        return self.names.get(id(expression.node)) or self._label(expression.node)

    def _label(self, node: Node) -> str:
        node = node.operand if isinstance(node, Category) else node
        if isinstance(node, Name) and (role := self.design.roles[node.name]).is_text:
            return self._text(node.name, trimmed=role is not Role.VERBATIM)
        return self._prepared(node) if isinstance(node, Prepared) else self.value(node)

    def by_level(self, node: Node, table: Mapping[Level, str], new: str, gap: str) -> str:
        """Write a table's entry for a categorical value, or else that for a new level or a gap.

        Bands and regroupings are applied to the table, so that the database makes no labels.
        """
        sql = self.sql
        if name := self.names.get(id(node)):
            return self._entry(name, table, new)
        if isinstance(node, Category):
            return self.by_level(node.operand, table, new, gap)
        state = self.design.states[node.key] if isinstance(node, Prepared) else None
        if isinstance(node, Prepared) and isinstance(state, Regrouping):
            inner = {x: table.get(target, new) for x, target in state.by_spelling.items()}
            gap = gap if state.missing is None else table.get(state.missing, new)
            new = new if state.other is None else table.get(state.other, new)
            return self.by_level(node.operand, inner, new, gap)
        if isinstance(node, Prepared) and isinstance(state, Bands):
            return self._by_band(node.operand, state, [table.get(x, new) for x in state.names], gap)
        key = self._label(node)
        if gap == new:
            return self._entry(key, table, new)
        role = self.design.roles[node.name] if isinstance(node, Name) else None
        if role in (Role.TEXT, Role.MARKED) and len(table) <= LISTED:
            gaps: dict[Level, str] = dict.fromkeys(NEVER_LEVELS, gap)
            return self._entry(f"COALESCE({key}, '')", {**table, **gaps}, new)
        return sql.when(self.is_present(node), self._entry(key, table, new), gap)

    def _entry(self, key: str, table: Mapping[Level, str], otherwise: str) -> str:
        sql, cases = self.sql, {x: entry for x, entry in table.items() if entry != otherwise}
        if len(cases) > LISTED and all(map(_CONSTANT.fullmatch, cases.values())):
            found = sql.lookup(key, cases)
            return found if otherwise == NULL else f"COALESCE({found}, {otherwise})"
        if not cases:
            return otherwise
        return sql.switch(key, cases, None if otherwise == NULL else otherwise)

    def _by_band(self, node: Node, bands: Bands, by_band: list[str], gap: str) -> str:
        sql, is_plain = self.sql, False
        if isinstance(node, Name) and self.design.roles[node.name].is_number:
            is_plain = not codebook_of(self.design.states, node.name).absent

        def written(x: str) -> str:
            # Once it is known to be finite, a column needs none of its checks.
            known = sql.real(sql.identifier(getattr(node, "name", ""))) if is_plain else x
            cases = [(sql.below(x, math.inf), bands.pick(sql, known, by_band))]
            return sql.case(cases + [(f"NOT ({self.is_present(node)})", gap)] * (gap != NULL))

        return sql.using([self.value(node)], written)

    def _text(self, name: str, trimmed: bool) -> str:
        """Read a column of text, with labels in the place of any codes."""
        sql, text = self.sql, self.sql.text_column(name, trimmed)
        codebook = codebook_of(self.design.states, name)
        if codebook.unclear:
            raise codebook.ambiguity(name, " in a database")
        if codebook.absent_texts:
            text = sql.when(sql.is_among(text, codebook.absent_texts), "NULL", text)
        if not codebook.codes:
            return text
        labels = {code: sql.text(label) for code, label in codebook.label_of.items()}
        return f"COALESCE({sql.lookup(self.sql.text_column(name, trimmed), labels)}, {text})"

    def _number(self, name: str) -> str:
        """Read a column of numbers, which may be the codes of some labels."""
        sql, role = self.sql, self.design.roles.get(name, Role.NUMBER)
        if role.is_date:
            return days_of(sql, name)
        codebook = codebook_of(self.design.states, name)
        if role.is_text and codebook.code_of:
            text = self._text(name, trimmed=True)
            codes = {label: sql.written(code) for label, code in codebook.code_of.items()}
            return f"COALESCE({sql.lookup(text, codes)}, {sql.number_in(text)})"
        value = sql.numeric_column(name, role is Role.FLAG)
        for code in codebook.absent:
            value = f"NULLIF({value}, {sql.number(code)})"
        return value

    def is_present(self, node: Node) -> str:
        """Test that a row has every column which this needs."""

        def test(name: str) -> str:
            role, label = self.design.roles[name], self._label(Name(name))
            if not role.is_text or role is Role.VERBATIM:
                return f"{label} IS NOT NULL"
            return "NOT " + self.sql.is_among(f"COALESCE({label}, '')", list(NEVER_LEVELS))

        if has_choice(node):
            return f"{self._label(node)} IS NOT NULL"
        return self.sql.join("AND", [*map(test, dict.fromkeys(needed_columns(node)))] or ["1 = 1"])

    def positions(self, levels: Sequence[Level], name: str) -> dict[Level, int]:
        """Return each spelling of some levels, with its level's position."""
        if odd := next(filter(_UNPORTABLE.fullmatch, map(str, levels)), None):
            raise DataError(
                f"{quote(name)} has the level {quote(odd)}, which each database writes in its own "
                "way. Make it a number, a date, or a time in whole seconds without a zone, and fit "
                "again.",
                [name],
            )
        return positions_by_spelling(levels)

    def _operand(self, node: Node) -> Operand:
        sql = self.sql
        match node:
            case Name(name):
                return self._number(name)
            case Category(operand):
                return self._operand(operand)
            case Prepared(function="recode"):
                return self._scores(node)
            case Prepared():
                return self._prepared(node)
            case Membership():
                return self._membership(node)
            case Learned(key, _, operand):
                x, state = self._operand(operand), self.design.states[key]
                return x if state.fields else state.sql(sql, sql.written(x), np.ones(1))
            case Operation(Role(), (Name(name),)):
                return days_of(sql, name)
            case Operation(ast.Add | ast.Sub):
                return sql.add(self._addends(node))
            case Operation(str() as function, operands):
                return ELEMENTWISE[function].sql(sql, *map(self._operand, operands))
            case Operation(operator, operands):
                return self._operator(operator, [self._operand(x) for x in operands])
        return node

    def _prepared(self, node: Prepared) -> str:
        """Nested regroupings become one, since a database would repeat the inner for each level."""
        if isinstance(node, Event):
            return self._cell(node)
        state, operand = self.design.states[node.key], node.operand
        while isinstance(state, Regrouping) and isinstance(operand, Prepared):
            if not isinstance(inner := self.design.states[operand.key], Regrouping):
                break
            state, operand = state.after(inner), operand.operand
        given = self._label(operand) if state.takes_levels else self.value(operand)
        return str(state.sql(self.sql, given, f"NOT ({self.is_present(operand)})"))

    def _cell(self, event: Event) -> str:
        """Number a row's cohort and period as one, and look up the level of that pair."""
        sql, cells = self.sql, self.design.states[event.key]

        def position(column: Name, levels: Sequence[Level], step: int) -> str:
            known = self.positions(levels, column.name).items()
            table = {level: str(k * step) for level, k in known if level != math.inf}
            return sql.lookup(self._label(column), table)

        width = len(cells.periods)
        treated, never = position(event.cohort, cells.cohorts, width), len(cells.cohorts) * width
        row = sql.when(self.is_present(event.cohort), treated, str(never))
        entries = enumerate(itertools.chain(*cells.table))
        names = {pair: sql.text(cells.names[k]) for pair, k in entries if k >= 0}
        return sql.lookup(sql.join("+", [row, position(event.operand, cells.periods, 1)]), names)

    def _scores(self, node: Prepared) -> str:
        """Write a recoding as numbers. A number that it does not list stays as it is."""
        scores = self.sql.real(self._prepared(node))
        if not isinstance(operand := node.operand, Name):
            return scores
        given = self._label(operand)
        given = self.sql.number_in(given) if self.design.roles[operand.name].is_text else given
        return f"COALESCE({scores}, {given})"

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
            value = self._text(name, trimmed=True)
            value = f"NULLIF({value}, '')" if role is not Role.VERBATIM else value
        else:
            value = self.value(node.column)
            levels = [number for text in node.texts if (number := number_in(text)) is not None]
        return sql.flag(sql.is_among(value, list(self.positions(levels, name))))

    def _operator(self, operator: type | str | Role, values: list[Operand]) -> Operand:
        sql, texts = self.sql, [self.sql.written(value) for value in values]
        if operator in _COMPARISONS:
            return sql.flag(f" {_COMPARISONS[operator]} ".join(texts))
        match operator:
            case ast.And | ast.BitAnd | ast.Or | ast.BitOr:
                word = "AND" if operator in CONJUNCTIONS else "OR"
                return sql.flag(sql.join(word, [f"({x} <> 0)" for x in texts]))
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


def arithmetic_for(spec: ModelSpec, dialect: str, further: list[str]) -> Arithmetic:
    if spec.extras.panel and (shifted := list(filter(shifted_named, spec.design.roles))):
        raise FormulaError(
            f"SQL is not offered for a model of {listing(shifted)}, because one expression cannot "
            "reach another row, and LAG() goes by position across a gap. Add those values as "
            "columns, joined by unit and time, and fit the model to them."
        )
    added = [name for name in (spec.extras.offset, spec.extras.exposure) if name is not None]
    return Arithmetic(dialect, list(dict.fromkeys([*spec.design.roles, *added, *further])))
