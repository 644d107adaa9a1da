"""Scoring one row from a dict, as a service does, without making columns of it.

It handles only what is plainly valid. Anything else is left to the general path, which says why.
"""

import math
from typing import Any

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.formula.functions import ARITHMETIC, ELEMENTWISE
from surefit.formula.syntax import Category, Learned, Name, Node, Operation, Prepared
from surefit.formula.terms import Levels
from surefit.io import Role
from surefit.io.numbers import is_missing, tidy
from surefit.io.spellings import positions_by_spelling
from surefit.model.model import Model


class NotPlain(Exception):
    """The row needs the general path."""


class RowScorer:
    def __init__(self, model: Model) -> None:
        self.spec, design = model.spec, model.spec.design
        self.link, self.domain = self.spec.likelihood.link, self.spec.likelihood.domain
        self.factors = [
            (text, x.expression.node, x.levels and positions_by_spelling(x.levels), x.transform)
            for text, x in design.factors.items()
        ]
        self.groups = {
            text: ([x.node for x in each.expressions], [*map(_positions, each.variables)], each)
            for text, each in design.groups.items()
        }
        self.cells = {
            text: {x: k for k, x in enumerate(each.cells or ())}
            for text, each in design.groups.items()
        }
        self.terms = [
            (span.group, [text for text, _ in span.piece], design.unfolded(span, model.finite))
            for span in design.spans
        ]

    @classmethod
    def of(cls, model: Model) -> "RowScorer | None":
        is_special = model.aliased or model.recession or model.absorbed
        return None if is_special or model.spec.likelihood.has_classes else cls(model)

    def predict(self, row: dict[Any, Any], on_link_scale: bool) -> Floats | None:
        try:
            with np.errstate(all="ignore"):
                for values in row.values():
                    if type(values) not in _PLAIN and not (
                        type(values) is list and len(values) == 1
                    ):
                        return None
                eta = np.array([self._eta(row)])
                mean = self.link.mean(eta)
        except (NotPlain, KeyError, TypeError, OverflowError):
            return None
        is_valid = (
            self.domain[0] < eta[0] < self.domain[1]
            and abs(mean[0]) + abs(eta[0]) < limits.PREDICTION
        )
        return (eta if on_link_scale else mean) if is_valid else None

    def _eta(self, row: dict[Any, Any]) -> float:
        values: dict[str, Any] = {}
        for text, node, positions, transform in self.factors:
            if positions:
                values[text] = positions[self._value(node, row)]
            elif transform:
                values[text] = transform.apply(np.array([self._number(node.operand, row)]))[0]  # type: ignore[union-attr]
            else:
                values[text] = self._number(node, row)
        eta: Any = 0.0
        for group, texts, coef in self.terms:
            if group:
                if (level := self._level(group, row)) is None:
                    continue
                coef = coef[level]
            for text in texts:
                if type(value := values[text]) is int:
                    coef = coef[value]
                else:
                    coef = coef[0] * value if type(value) is float else (coef.T @ value).T
            eta += coef
        extras = self.spec.extras
        offsets = [x.node for x in self.spec.offsets] + [Name(x) for x in [extras.offset] if x]
        eta += sum(self._number(node, row) for node in offsets)
        return eta + np.log(self._number(Name(extras.exposure), row)) if extras.exposure else eta

    def _level(self, group: str, row: dict[Any, Any]) -> int | None:
        nodes, positions, grouping = self.groups[group]
        cell = 0
        for node, known, size in zip(nodes, positions, grouping.shape, strict=True):
            if (value := self._value(node, row)) is None:
                raise NotPlain
            if value not in known:
                return None
            cell = cell * size + known[value]
        return cell if grouping.cells is None else self.cells[group].get(cell)

    def _number(self, node: Node, row: dict[Any, Any]) -> float:
        if type(value := self._value(node, row)) is not float or not abs(value) < limits.MAGNITUDE:
            raise NotPlain
        return value

    def _value(self, node: Node, row: dict[Any, Any]) -> Any:
        """Return a float, a text, or None for a gap."""
        design = self.spec.design
        if type(node) is Name:
            value = value[0] if type(value := row[node.name]) is list else value
            if value is None or value != value:
                return None
            if design.roles.get(node.name, Role.NUMBER).is_text:
                if type(value) is not str or tidy(value) != value or is_missing(value):
                    raise NotPlain
                return value
            if type(value) not in _PLAIN or type(value) is str or not abs(value) < 2**53:
                raise NotPlain
            return float(value)
        match node:
            case Category(operand):
                return self._value(operand, row)
            case Prepared(key, _, operand):
                return design.states[key].of_one(self._value(operand, row))
            case Learned(key, _, operand):
                return float(design.states[key].apply(self._number(operand, row)))
            case Operation(operator, operands):
                compute = (
                    ELEMENTWISE[operator].compute
                    if isinstance(operator, str)
                    else ARITHMETIC[operator]
                )
                if not math.isfinite(
                    value := float(compute(*(self._number(x, row) for x in operands)))
                ):
                    raise NotPlain
                return value
            case float():
                return node
        raise NotPlain


_PLAIN = {int, float, bool, str, type(None), np.float64, np.int64}


def _positions(levels: Levels) -> dict[Any, int]:
    return positions_by_spelling(levels.levels)
