"""Cutting a formula into names, numbers, text and operators."""

import re
from functools import lru_cache
from typing import NamedTuple

from surefit import limits
from surefit.errors import FormulaError, quote

# A name is any run without spaces or ASCII punctuation (but for . and _), so names in every
# script need no backticks. A Chinese keyboard's wide tilde and plus are taken as the operators.
NAME_CHARACTER = r"[^\s\x00-\x2d/:-@\[-^`{-\x7f\uff5e\uff0b]"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!{NAME_CHARACTER}))
    | (?P<name>{NAME_CHARACTER}+)
    | `(?P<quoted>(?:[^`]|``)+)`
    | (?P<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    | (?P<operator>\*\*|//|[<>=!]=|[-+*/:^~()\[\]{{}},<>=%&|!#\uff5e\uff0b])
    )""",
    re.VERBOSE,
)
_NARROW = {"\uff5e": "~", "\uff0b": "+"}
_RESERVED = ("and", "or", "not", "in", "True", "False", "None", ".")


class Token(NamedTuple):
    """`kind` is number, name, quoted (a name in backticks), text, operator or end."""

    kind: str
    text: str
    position: int

    def is_operator(self, *texts: str) -> bool:
        """Tell whether this is one of the given operators."""
        return self.kind == "operator" and self.text in texts


def tokenize(formula: str) -> list[Token]:
    """Return the tokens, the last of kind `end`."""
    if len(formula) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(formula):,} characters; the limit is "
            f"{limits.FORMULA_LENGTH:,}. Write `.` for all the other columns."
        )
    tokens, position, depth, end = [], 0, 0, len(formula.rstrip())
    while position < end:
        if not (match := _TOKEN.match(formula, position)):
            rest = formula[position:].lstrip()
            if rest[0] in "`'\"":
                raise FormulaError(f"The quote that opens {quote(rest)} is never closed.")
            raise FormulaError(
                f"A formula cannot hold {quote(rest[0])}, at {quote(rest)}. If that is part of a "
                "column's name, put the name in backticks."
            )
        kind = str(match.lastgroup)
        text = match[kind].replace("``", "`") if kind == "quoted" else match[kind]
        token = Token(kind, _NARROW.get(text, text) if kind == "operator" else text, position)
        depth += token.is_operator(*"([{") - token.is_operator(*")]}")
        if depth > limits.NESTING:
            raise FormulaError(f"The formula nests parentheses more than {limits.NESTING} deep.")
        tokens.append(token)
        position = match.end()
    return [*tokens, Token("end", "", end)]


@lru_cache(maxsize=256)
def written(name: str) -> str:
    """Write a column's name as a formula needs it."""
    match = _TOKEN.fullmatch(name)
    if match and match["name"] == name and name not in _RESERVED:
        return name
    return "`" + name.replace("`", "``") + "`"


def unwritten(text: str) -> str:
    """Undo `written`."""
    return text[1:-1].replace("``", "`") if text.startswith("`") else text


def split_at(tokens: list[Token], *operators: str) -> list[list[Token]]:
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
