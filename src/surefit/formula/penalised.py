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

    @property
    def term(self) -> tuple[str, ...]:
        return (self.curve,) if self.by is None else (self.curve, self.by)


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
    line = parse_factor(f"center({node.operand_text})")
    by = parse_factor(node.options["by"]) if "by" in node.options else None
    term = SmoothTerm(expression.text, line.text, by.text if by else None)
    return term, [expression, line, *filter(None, [by])]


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
