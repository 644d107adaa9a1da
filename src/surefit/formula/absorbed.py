"""Parsing the part of a formula after `|`, which lists the absorbed factors."""

from surefit.errors import FormulaError, quote
from surefit.formula.expressions import column_expression, parse_expression
from surefit.formula.syntax import Expression, Learned, walk
from surefit.formula.tokens import Token, written

MOST_FACTORS = 20


def split_absorbed(tokens: list[Token]) -> tuple[list[Token], tuple[tuple[Expression, ...], ...]]:
    """Return the tokens before any bar, with an end, and the factors after it."""
    *body, end = tokens
    before, *after = _split(body, "|")
    if len(_split(body, "~")) > 1 or len(after) > 1:
        if after:
            raise FormulaError(
                "Instrumental variables are not offered. A formula has one ~, and at most one | "
                "before its absorbed effects: y ~ x | unit + year."
            )
        return tokens, ()
    if not after:
        return tokens, ()
    if not before:
        raise FormulaError("For absorbed effects alone, write y ~ 1 | group.")
    factors: dict[frozenset[str], tuple[Expression, ...]] = {}
    for term in _split(after[0], "+"):
        variables = {(x := _variable(each)).text: x for each in _split(term, ":", "^")}
        factors.setdefault(frozenset(variables), tuple(variables.values()))
    if len(factors) > MOST_FACTORS:
        raise FormulaError(f"At most {MOST_FACTORS} factors can be absorbed.")
    return [*before, end], tuple(factors.values())


def _split(tokens: list[Token], *operators: str) -> list[list[Token]]:
    """Cut at these operators, where they are outside all brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += token.is_operator(*"([{") - token.is_operator(*")]}")
        if not depth and token.is_operator(*operators):
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _variable(tokens: list[Token]) -> Expression:
    if len(tokens) == 1 and tokens[0].kind in ("name", "quoted") and tokens[0][:2] != ("name", "."):
        return column_expression(tokens[0].text)
    if len(_split(tokens, "-", "*", "/", "**")) > 1 or len(tokens) < 4:
        raise FormulaError(
            "After |, name the variables whose levels are absorbed, with + between them. For the "
            "combinations of two, write a:b. Put a name that holds spaces in backticks."
        )
    if tokens[1].is_operator("["):
        group, slope = written(tokens[0].text), written(tokens[2].text)
        raise FormulaError(
            "Absorbed slopes are not offered. For a slope in each of up to a few thousand groups, "
            f"write C({group}):{slope} before the |."
        )
    expression = parse_expression(tokens)
    if expression.is_offset or any(isinstance(node, Learned) for node in walk(expression.node)):
        raise FormulaError(
            f"{quote(expression.label)} has no levels to absorb. Put it before the |."
        )
    # These variables are levels anyway.
    return column_expression(expression.column) if expression.column else expression
