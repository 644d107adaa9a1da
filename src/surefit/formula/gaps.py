"""Which missing values cost a row, and which the formula handles.

`fill`, `missing` and `auto` handle every gap. `where`, `and` and `or` handle those in an operand
that does not decide the result, as R's `ifelse`, `&` and `|` do.
"""

import ast
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeGuard

from surefit.formula.syntax import (
    Category,
    Expression,
    Learned,
    Membership,
    Name,
    Node,
    Operation,
    Prepared,
    walk,
)

CONJUNCTIONS, DISJUNCTIONS = (ast.And, ast.BitAnd), (ast.Or, ast.BitOr)


def is_gap_test(node: Node) -> TypeGuard[Prepared]:
    """Tell whether this is `missing` of something for which nothing is learned."""
    if not (isinstance(node, Prepared) and node.function == "missing"):
        return False
    return not any(isinstance(x, Learned | Prepared) for x in walk(node.operand))


def is_choice(node: Node) -> TypeGuard[Operation]:
    """Tell whether some of this node's operands decide if the others are needed.

    They must do so unaided, since nothing can be learned until it is known which rows count.
    """
    if not isinstance(node, Operation):
        return False
    if node.operator not in ("where", *CONJUNCTIONS, *DISJUNCTIONS):
        return False
    tests = node.operands[:1] if node.operator == "where" else node.operands
    inner = (each for test in tests for each in walk(test))
    return all(is_gap_test(x) for x in inner if isinstance(x, Learned | Prepared))


def has_choice(node: Node) -> bool:
    """Tell whether it depends on the row which columns this needs."""
    return any(map(is_choice, walk(node)))


def passing_gaps_on(node: Node) -> tuple[Node, ...]:
    """Return the operands whose gaps may leave this node without a value."""
    if isinstance(node, Membership):
        return (node.column,)
    if isinstance(node, Operation):
        return node.operands
    if isinstance(node, Learned) and node.function == "auto":
        return ()
    if isinstance(node, Learned | Category) or (isinstance(node, Prepared) and not node.takes_gaps):
        return (node.operand,)
    return ()


def needed_columns(node: Node, always: bool = True) -> Iterator[str]:
    """Yield the columns in which a gap always leaves it without a value, or else may."""
    if isinstance(node, Name):
        yield node.name
    operands = passing_gaps_on(node)
    if always and is_choice(node):
        operands = operands[:1] if node.operator == "where" else ()
    for operand in operands:
        yield from needed_columns(operand, always)


@dataclass(frozen=True)
class GapRules:
    """A gap in any column costs its row, but for these."""

    optional: frozenset[str] = frozenset()
    conditional: tuple[Node, ...] = ()
    """The expressions that need an optional column in some rows."""

    @classmethod
    def of(cls, expressions: Iterable[Expression], needed: Iterable[str]) -> "GapRules":
        """Find what some expressions handle. The `needed` columns have other jobs too."""
        expressions = list(expressions)
        computed = [x for x in expressions if not x.column]
        if not (read := {name for each in computed for name in each.variables}):
            return cls()
        needed = [*needed, *(name for each in expressions for name in needed_columns(each.node))]
        optional = frozenset(read).difference(needed)
        nodes = (x.node for x in computed)
        return cls(optional, tuple(x for x in nodes if optional & {*needed_columns(x, False)}))

    def choosing(self, condition: Expression | None, read: Container[str]) -> "GapRules":
        """Return the rules under which a row is also lost if a condition cannot be decided.

        The columns that are `read` anyway keep their own rules.
        """
        if condition is None:
            return self
        optional = self.optional.union(x for x in condition.variables if x not in read)
        return GapRules(optional, (*self.conditional, condition.node))

    def allowing(self, names: Iterable[str]) -> "GapRules":
        """Return the rules with further columns, which have no say in which rows count."""
        return replace(self, optional=self.optional.union(names))
