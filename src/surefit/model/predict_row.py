"""Scoring one row from a dict, as a service does, without making columns of it.

Only plainly valid rows are scored here. Others go to `scoring.py`, which says what is wrong.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.formula.functions import ARITHMETIC, ELEMENTWISE
from surefit.formula.syntax import Category, Event, Learned, Name, Node, Operation, Prepared
from surefit.formula.terms.codebook import codebook_of
from surefit.formula.terms.grouping import Grouping
from surefit.io import Role
from surefit.io.numbers import is_missing, tidy
from surefit.io.spellings import positions_by_spelling
from surefit.model.model import Model

_PLAIN_TYPES = {int, float, bool, str, type(None), np.float64, np.int64}


class NotPlain(Exception):
    """The row needs the general path."""


class _Factor(NamedTuple):
    text: str
    node: Any
    positions: dict[Any, int] | None
    """For a categorical factor, each level's position by any of its spellings."""
    transform: Any


class _Term(NamedTuple):
    group: str | None
    factors: list[str]
    coef: Floats
    """With an axis for any random group, and then one for each factor."""


class _Group(NamedTuple):
    """A random group, which may be a combination of several variables."""

    variables: list[tuple[Node, dict[Any, int], int]]
    """For each, its expression, its levels' positions and their number."""
    level_of_cell: dict[int, int] | None
    """For a combination, the position of each cell that occurred in training."""

    @classmethod
    def of(cls, grouping: Grouping) -> "_Group":
        variables = [
            (expression.node, positions_by_spelling(levels.levels), levels.size)
            for expression, levels in zip(grouping.expressions, grouping.variables, strict=True)
        ]
        if grouping.cells is None:
            return cls(variables, None)
        return cls(variables, {cell: level for level, cell in enumerate(grouping.cells)})


class RowScorer:
    """A model laid out as lookup tables, so that one row takes microseconds."""

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        self.link = model.spec.likelihood.link
        self.domain = model.spec.likelihood.domain
        design = model.spec.design
        self.factors = []
        for text, factor in design.factors.items():
            positions = positions_by_spelling(factor.levels) if factor.levels else None
            self.factors.append(_Factor(text, factor.expression.node, positions, factor.transform))
        self.groups = {text: _Group.of(grouping) for text, grouping in design.groups.items()}
        self.terms = [
            _Term(span.group, [text for text, _ in span.piece], design.unfolded(span, model.finite))
            for span in design.spans
        ]
        extras = model.spec.extras
        self.offsets = [offset.node for offset in model.spec.offsets]
        if extras.offset:
            self.offsets.append(Name(extras.offset))
        self.exposure = Name(extras.exposure) if extras.exposure else None

    @classmethod
    def of(cls, model: Model) -> "RowScorer | None":
        """Return None for a model whose every row needs the general path."""
        is_special = model.aliased or model.recession or model.absorbed
        return None if is_special or model.spec.likelihood.has_classes else cls(model)

    def predict(self, row: dict[Any, Any], on_link_scale: bool) -> Floats | None:
        """Return an array of one prediction, or None if the row needs the general path."""
        for value in row.values():
            is_single = type(value) in _PLAIN_TYPES or (type(value) is list and len(value) == 1)
            if not is_single:
                return None
        try:
            with np.errstate(all="ignore"):
                eta = np.array([self._eta(row)])
                mean = self.link.mean(eta)
        except (NotPlain, KeyError, TypeError, OverflowError):
            return None
        low, high = self.domain
        if low < eta[0] < high and abs(mean[0]) + abs(eta[0]) < limits.PREDICTION:
            return eta if on_link_scale else mean
        return None

    def _eta(self, row: dict[Any, Any]) -> float:
        values = self._factor_values(row)
        eta: Any = 0.0
        for group, factors, coef in self.terms:
            if group:
                level = self._level(self.groups[group], row)
                if level is None:  # a new level has no effect
                    continue
                coef = coef[level]
            for text in factors:  # each takes away the first axis that is left
                value = values[text]
                if type(value) is int:
                    coef = coef[value]
                elif type(value) is float:
                    coef = coef[0] * value
                else:
                    coef = (coef.T @ value).T
            eta += coef
        eta += sum(self._number(node, row) for node in self.offsets)
        if self.exposure:
            eta += np.log(self._number(self.exposure, row))
        return eta

    def _factor_values(self, row: dict[Any, Any]) -> dict[str, Any]:
        """Give each factor a level's position (int), a number (float), or a row of its basis."""
        values: dict[str, Any] = {}
        for text, node, positions, transform in self.factors:
            if positions:
                values[text] = positions[self._value(node, row)]
            elif transform:
                is_gap = node.function == "auto" and self._value(node.operand, row) is None
                x = math.nan if is_gap else self._number(node.operand, row)
                values[text] = transform.apply(np.array([x]))[0]
            else:
                values[text] = self._number(node, row)
        return values

    def _level(self, group: _Group, row: dict[Any, Any]) -> int | None:
        """Return the position of the row's level in a random group, or None if it is new."""
        cell = 0
        for node, positions, size in group.variables:
            value = self._value(node, row)
            if value is None:
                raise NotPlain
            if value not in positions:
                return None
            cell = cell * size + positions[value]
        return cell if group.level_of_cell is None else group.level_of_cell.get(cell)

    def _number(self, node: Node, row: dict[Any, Any]) -> float:
        value = self._value(node, row)
        if type(value) is float and abs(value) < limits.MAGNITUDE:
            return value
        raise NotPlain

    def _value(self, node: Node, row: dict[Any, Any]) -> Any:
        """Evaluate an expression, to a float, a text, or None for a missing value."""
        if type(node) is Name:
            return self._cell(node.name, row)
        states = self.spec.design.states
        match node:
            case Category(operand):
                return self._value(operand, row)
            case Event():
                raise NotPlain
            case Prepared(key, _, operand):
                return states[key].of_one(self._value(operand, row))
            case Learned(key, _, operand):
                return float(states[key].apply(self._number(operand, row)))
            case Operation(operator, operands):
                if isinstance(operator, str):
                    compute = ELEMENTWISE[operator].compute
                else:
                    compute = ARITHMETIC[operator]
                result = float(compute(*(self._number(each, row) for each in operands)))
                if math.isfinite(result):
                    return result
            case float():
                return node
        raise NotPlain

    def _cell(self, column: str, row: dict[Any, Any]) -> Any:
        """Read a column's value, provided that the general path would read it just as it is."""
        value = row[column]
        if type(value) is list:
            value = value[0]
        if value is None or value != value:  # NaN differs from itself
            return None
        codebook = codebook_of(self.spec.design.states, column)
        role = self.spec.design.roles.get(column, Role.NUMBER)
        if role.is_date:
            raise NotPlain
        if role.is_text:
            is_tidy = type(value) is str and tidy(value) == value and not is_missing(value)
            if is_tidy and value not in codebook.label_of and value not in codebook.absent_texts:
                return value
        elif type(value) in _PLAIN_TYPES and type(value) is not str and abs(value) < 2**53:
            return None if value in codebook.absent else float(value)
        raise NotPlain
