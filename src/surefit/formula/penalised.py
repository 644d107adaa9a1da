"""The terms whose coefficients are shrunk by an estimated amount: smooths and random effects."""

from dataclasses import dataclass

from surefit.errors import FormulaError, quote
from surefit.formula.absorbed import grouping_variable
from surefit.formula.expressions import parse_factor
from surefit.formula.syntax import Expression, Learned
from surefit.formula.tokens import Token, split_at


@dataclass(frozen=True)
class SmoothTerm:
    """A term `s(x)`. Its parts are factors of the design, named by their texts."""

    curve: str
    line: str
    """The straight part, which is not penalised."""
    by: str | None
    across: str | None = None
    """For what a surface adds to its two numbers' own curves, the second axis."""

    @property
    def term(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.curve, self.by, self.across)))

    @property
    def straight(self) -> tuple[str, ...]:
        """The factors of its unpenalised columns."""
        return (self.line,) if self.by is None else (self.line, self.by)


@dataclass(frozen=True)
class RandomTerm:
    """`(terms | group)`. Each level has a coefficient for each column, and those are correlated."""

    group: str
    terms: tuple[tuple[str, ...], ...]
    centred: tuple[str, ...] = ()
    """Slopes that were centred for accuracy. The results are given as if they were not."""


def smooth_term(expression: Expression) -> tuple[SmoothTerm, list[Expression]] | None:
    """If this is a call of `s`, return the term and its factors."""
    node = expression.node
    if not (isinstance(node, Learned) and node.function == "s"):
        return None
    if other := node.options.get("z"):
        if other == node.operand_text:
            raise FormulaError(f"{quote(expression.text)} needs two different numbers.")
        size = f", k={k}" if isinstance(k := node.options["k"], int) else ""
        across = parse_factor(f"s({other}, {node.operand_text}{size})")
        line = parse_factor(f"center({node.operand_text}) * center({other})")
        return SmoothTerm(expression.text, line.text, None, across.text), [expression, across, line]
    line = parse_factor(f"center({node.operand_text})")
    by = parse_factor(node.options["by"]) if "by" in node.options else None
    term = SmoothTerm(expression.text, line.text, by.text if by else None)
    return term, [expression, line, *filter(None, [by])]


def margins_of(expression: Expression) -> list[Expression]:
    """If this is a surface, return the smooth of each of its two numbers."""
    node = expression.node
    if not (isinstance(node, Learned) and node.options.get("z")):
        return []
    return [parse_factor(f"s({text})") for text in (node.operand_text, node.options["z"])]


def groups_of(tokens: list[Token]) -> list[tuple[Expression, ...]]:
    """Parse what follows the bar. `a/b` stands for the groups `a` and `a:b`."""
    if not tokens or len(split_at(tokens, "+", "*", "-", "|")) > 1:
        shown = quote(" ".join(token.text for token in tokens))
        raise FormulaError(
            f"A random term has one group after its bar, and not {shown}. Write (1|a) + (1|b) for "
            "crossed groups, and (1|a/b) for nested ones."
        )
    groups: list[tuple[Expression, ...]] = [()]
    for nested in split_at(tokens, "/"):
        groups.append((*groups[-1], *map(grouping_variable, split_at(nested, ":"))))
    return [tuple({x.text: x for x in group}.values()) for group in groups[1:]]
