"""Parsing an expression. Python's parser supplies the grammar, and runs nothing."""

import ast
import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from surefit import limits
from surefit.errors import FormulaError, choose, count, listing, quote, unknown
from surefit.formula.dialects import (
    SEVERAL_VARIABLES,
    instead_of_function,
    instead_of_operator,
    with_our_operators,
)
from surefit.formula.functions import (
    ARITHMETIC,
    CONSTANTS,
    DATE_PARTS,
    ELEMENTWISE,
    SYNONYMS,
    TESTS,
)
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
    Shifted,
    constant_in,
    walk,
)
from surefit.formula.terms import LEARNERS, PREPARERS
from surefit.formula.terms.smooth import SURFACE_KNOTS
from surefit.formula.tokens import Token, tokenize, unwritten, written
from surefit.io import Role
from surefit.io.dates import ORDERS, days_in
from surefit.io.numbers import tidy
from surefit.io.spellings import in_float32

_KEYWORDS = {word: word for word in ("and", "or", "not", "in", "True", "False", "None")}
_KEYWORDS |= {"TRUE": "True", "FALSE": "False"}
_WORDS = {"&": "and", "|": "or", "~": "not", "!": "not"}
_IN_PYTHON = {"^": "**", "!": "~", "#": "?"}
"""Python would take # for the start of a comment. It refuses ?, as we must."""
_TREATMENT = ("Treatment", "contr.treatment")
SHIFTS = ("lag", "lead", "diff")
FUNCTIONS = [*ELEMENTWISE, *(LEARNERS | PREPARERS), *SHIFTS, "days", "event", "C", "I", "offset"]
FUNCTIONS += ["Surv", "strata"]


@lru_cache(maxsize=256)
def column_expression(name: str) -> Expression:
    """Return the expression that is just a column."""
    return Expression(written(name), name, Name(name))


def parse_expression(tokens: Sequence[Token]) -> Expression:
    """Parse and check. The text is normalised as Python prints it, so `x**2` is `x ** 2`."""
    tokens = with_our_operators(tokens)
    tree = _python_tree(tokens)
    if any(map(_binds_too_tightly, ast.walk(tree))):
        # Python would read `a > 2 & b > 0` as `a > (2 & b) > 0`. Nobody means that.
        logical = (
            t._replace(text=_WORDS.get(t.text, t.text)) if t.kind == "operator" else t
            for t in tokens
        )
        tree = _python_tree(list(logical))
    text = ast.unparse(tree)
    if isinstance(tree, ast.Name) and text not in CONSTANTS:
        return column_expression(unwritten(text))
    is_offset = _function(tree) == "offset"
    node = _number(_arguments(tree, ["x"])["x"]) if is_offset else _node(tree, whole=True)
    expression = Expression(text, text, node, is_offset)
    if not expression.variables:
        raise FormulaError(f"{quote(text)} uses no column of the data.")
    return expression


def parse_factor(text: str) -> Expression:
    """Parse the text of one factor or response."""
    return parse_expression(tokenize(text)[:-1])


def parse_literal(tokens: Sequence[Token]) -> Any:
    """Parse an option's value, such as a number or a dict of texts."""
    return _literal(_python_tree(tokens))


def shifted_named(name: str) -> Shifted | None:
    """Return the shifted column that has this name, if it is such a name."""
    try:
        node = parse_factor(name).node if name.startswith(SHIFTS) else None
    except FormulaError:
        return None
    return node if isinstance(node, Shifted) and node.name == name else None


def _binds_too_tightly(tree: ast.AST) -> bool:
    sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else []
    return any(
        isinstance(getattr(x, "op", None), ast.BitAnd | ast.BitOr | ast.Invert) for x in sides
    )


def _python_tree(tokens: Sequence[Token]) -> ast.expr:
    # Names are swapped for placeholders while Python parses, so that `class`, `a.b` and names
    # that Python would normalise all survive.
    names: dict[str, str] = {}
    words = []
    for token in tokens:
        if token.kind == "name" and token.text in _KEYWORDS:
            words.append(_KEYWORDS[token.text])
        elif token.kind in ("name", "quoted"):
            words.append(f"v{len(names)}")
            plain = token.kind == "name" or token.text not in (*CONSTANTS, *_KEYWORDS)
            names[words[-1]] = written(token.text) if plain else f"`{token.text}`"
        else:
            words.append(_IN_PYTHON.get(token.text, token.text))
    shown = quote(" ".join(token.text for token in tokens))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        typed = "".join(token.text for token in tokens)
        found = (instead_of_operator(typed[typed.find(x) :]) for x in ("#", "%in%") if x in typed)
        advice = next(found, "Put a column's name in backticks if it holds spaces or punctuation.")
        raise FormulaError(f"Cannot make sense of {shown}. {advice}") from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.EXPRESSION_DEPTH):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = names[node.id]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = names[node.arg]
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return tree
    raise FormulaError(f"{shown} is more than {limits.EXPRESSION_DEPTH} operations deep.")


def _function(tree: ast.expr) -> str | None:
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)):
        return None
    name = tree.func.id.removeprefix("np.").removeprefix("numpy.")
    return SYNONYMS.get(name, name)


def _node(tree: ast.expr, whole: bool = False) -> Node:
    """Convert a tree. Only a `whole` factor may be a category, or have several columns."""
    match tree:
        case ast.Name(name):
            return CONSTANTS.get(name) or Name(unwritten(name))
        case ast.Constant(int() | float()):
            return float(_literal(tree))
        case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC | TESTS:
            return Operation(type(operator), (_node(left), _node(right)))
        case ast.UnaryOp(operator, operand):
            return Operation(type(operator), (_node(operand),))
        case ast.BoolOp(operator, operands):
            return Operation(type(operator), tuple(map(_node, operands)))
        case ast.Compare(left, operators, rights):
            tests = tuple(map(_comparison, [left, *rights], operators, rights))
            return tests[0] if len(tests) == 1 else Operation(ast.And, tests)
        case ast.Call() if function := _function(tree):
            return _call(function, tree, whole)
        case ast.Constant(str() as text):
            raise FormulaError(
                f"The text {quote(text)} can only be compared with a column. To make groups, use "
                "numbers or a test, as in C(where(x > 40, 1, 0)), or cut or recode."
            )
    raise FormulaError(
        f"A formula cannot compute {quote(ast.unparse(tree))}. It takes columns, numbers, "
        "arithmetic, comparisons and a fixed set of functions."
    )


def _number(tree: ast.expr) -> Node:
    return Operation(ast.UAdd, (_node(tree),))


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
    if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and (
        dates := _as_dates(left, right)
    ):
        return Operation(type(operator), dates)
    if _is_text(left):
        left, right = right, left
    if not (_is_text(right) or isinstance(operator, ast.In | ast.NotIn)):
        return _numeric_test(type(operator), _node(left), _node(right))
    choices = _literal(right)
    choices = choices if isinstance(choices, list) else [choices]
    column = _node(left)
    test: Node
    if choices and all(isinstance(choice, int | float) for choice in choices):
        test = Operation(ast.Or, tuple(_numeric_test(ast.Eq, column, float(x)) for x in choices))
    elif isinstance(column, Name) and choices and all(isinstance(x, str) for x in choices):
        test = Membership(column, tuple(choices))
    else:
        raise FormulaError(f"Cannot compare {quote(ast.unparse(left))} with {ast.unparse(right)}.")
    if not isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        raise FormulaError(
            "Text can only be compared by ==, != or `in`, unless it is a date such as 2024-01-31."
        )
    return test if isinstance(operator, ast.Eq | ast.In) else Operation(ast.Not, (test,))


def _as_dates(left: ast.expr, right: ast.expr) -> tuple[Node, Node] | None:
    """Read a comparison such as `visit >= "2020-03-01"`, if that is what this is."""
    if _is_text(left) == _is_text(right):
        return None
    text, other = (left, right) if _is_text(left) else (right, left)
    if (days := days_in(_literal(text))) is None:
        return None
    column = _node(other)
    column = Operation(Role.DATE, (column,)) if isinstance(column, Name) else column
    return (float(days), column) if text is left else (column, float(days))


def _numeric_test(operator: type, left: Node, right: Node) -> Operation:
    """A float32 column's 0.3 is equal to 0.3, and neither above nor below it."""
    test = Operation(operator, (left, right))
    for column, other in (left, right), (right, left):
        number = constant_in(other)
        is_short = len([*itertools.islice(walk(column), 30)]) < 30  # it is written twice
        if is_short and number is not None and (twin := in_float32(number)) is not None:
            if operator in (ast.Eq, ast.LtE, ast.GtE):
                return Operation(ast.Or, (test, Operation(ast.Eq, (column, twin))))
            return Operation(ast.And, (test, Operation(ast.NotEq, (column, twin))))
    return test


def _is_text(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Constant) and isinstance(tree.value, str)


def _call(name: str, tree: ast.Call, whole: bool) -> Node:
    text = ast.unparse(tree)
    if name == "I":
        return _node(_arguments(tree, ["x"])["x"], whole)
    if name == "Q":
        column = _literal(_arguments(tree, ["x"])["x"])
        if isinstance(column, str):
            return Name(column)
    if name == "days" or name in DATE_PARTS:
        days = _days(tree)
        return days if name == "days" else Operation(name, (days,))
    if name == "round":
        return _rounded(tree)
    if name in SHIFTS:
        return _shift(name, tree, whole)
    if name in ELEMENTWISE:
        wanted = ELEMENTWISE[name].arity
        if tree.keywords or len(tree.args) != wanted:
            raise FormulaError(f"In {quote(text)}, {name} takes {count(wanted, 'argument')}.")
        return Operation(name, tuple(map(_node, tree.args)))
    if name in PREPARERS and (name != "auto" or (tree.args and _function(tree.args[0]) == "C")):
        return _prepared(name, tree)
    if name not in ("C", "event", "offset", *LEARNERS):
        if advice := instead_of_function(name, ast.unparse(tree.args[0]) if tree.args else "x"):
            raise FormulaError(f"Unknown function {quote(name)}. {advice}")
        raise FormulaError(unknown("function", name, FUNCTIONS))
    if name == "offset" or not (whole or (name in LEARNERS and LEARNERS[name].nests)):
        raise FormulaError(f"{quote(text)} must stand as a term of its own, not inside another.")
    if name == "C":
        return _category(tree)
    if name == "event":
        return _event(tree)
    if name == "s":
        tree = _as_own_smooth(tree)
    given = _arguments(tree, LEARNERS[name].parameters)
    source = ast.unparse(given["x"])
    operand = _node(given.pop("x"))
    options = {k: ast.unparse(x) if k in ("by", "z") else _literal(x) for k, x in given.items()}
    if "z" in options:
        options.setdefault("k", SURFACE_KNOTS)
    return Learned(text, name, operand, options, source)


def _shift(name: str, tree: ast.Call, whole: bool) -> Node:
    given, text = _arguments(tree, ["x", "k"]), quote(ast.unparse(tree))
    periods = _literal(given["k"]) if "k" in given else 1
    if isinstance(periods, list):
        raise FormulaError(
            f"{text} makes several terms, so it must be on the outside, as in lag(log(x), [1, 2])."
        )
    if type(periods) is not int or abs(periods) > 10**9 or (name == "diff" and periods < 1):
        raise FormulaError(f"In {text}, give a whole number of periods, such as 1.")
    node = _node(given["x"], whole and name != "diff" and _function(given["x"]) == "C")
    if any(isinstance(x, Prepared) and x.takes_gaps for x in walk(node)):
        raise FormulaError(f"In {text}, put fill or missing on the outside, as in fill(lag(x)).")
    earlier = _earlier(node, -periods if name == "lead" else periods)
    if name != "diff":
        return earlier
    if learned := next((x for x in walk(node) if isinstance(x, Learned)), None):
        raise FormulaError(
            f"In {text}, each side of the difference would learn its own {learned.function}. Put "
            f"that on the outside, as in {learned.function}(diff(x))."
        )
    if sum(1 for _ in walk(node)) > limits.TERMS:  # each difference doubles the tree
        raise FormulaError(f"{text} has too many differences within each other.")
    return Operation(ast.Sub, (node, earlier))


def _earlier(node: Node, periods: int) -> Node:
    """Return the same computation on the values of some periods before."""
    if isinstance(node, Name):
        return Shifted.of(node, periods)
    if isinstance(node, Membership):
        return replace(node, column=Shifted.of(node.column, periods))
    if isinstance(node, Operation):
        return replace(node, operands=tuple(_earlier(x, periods) for x in node.operands))
    if isinstance(node, Learned | Prepared | Category):
        text = f"lag({node.operand_text}, {periods})"
        return replace(node, operand=_earlier(node.operand, periods), operand_text=text)
    return node


def _event(tree: ast.Call) -> Event:
    given, text = _arguments(tree, ["first", "time", "never", "reference"]), ast.unparse(tree)
    cohort, time = (_node(given.pop(key)) if key in given else None for key in ("first", "time"))
    if type(cohort) is not Name or type(time) is not Name or cohort == time:
        raise FormulaError(
            f"{quote(text)} takes two columns, just as they are: the period in which a row's unit "
            "was first treated, and the row's own period."
        )
    options = {key: _literal(value) for key, value in given.items()}
    return Event(text, "event", time, options, written(time.name), Role.LEVELS, False, cohort)


def _days(tree: ast.Call) -> Operation:
    given = _arguments(tree, ["x", "order"])
    if not isinstance(column := _node(given["x"]), Name):
        raise FormulaError(f"{quote(ast.unparse(tree))} takes a column of dates, just as it is.")
    if "order" not in given:
        return Operation(Role.DATE, (column,))
    return Operation(ORDERS[choose("order", _literal(given["order"]), [*ORDERS])], (column,))


def _rounded(tree: ast.Call) -> Operation:
    """Round as NumPy does: the number is scaled, and a half goes to the even neighbour."""
    given = _arguments(tree, ["x", "digits"])
    x, digits = _node(given["x"]), _literal(given["digits"]) if "digits" in given else 0
    if not (isinstance(digits, int) and abs(digits) <= 15):
        raise FormulaError(
            f"In {quote(ast.unparse(tree))}, give the number of decimals: 1 for tenths, and -1 "
            "for tens."
        )
    if not digits:
        return Operation("round", (x,))
    there, back = (ast.Mult, ast.Div) if digits > 0 else (ast.Div, ast.Mult)
    scale = 10.0 ** abs(digits)
    return Operation(back, (Operation("round", (Operation(there, (x, scale)),)), scale))


def _prepared(name: str, tree: ast.Call) -> Prepared:
    preparer = PREPARERS[name]
    given = _arguments(tree, preparer.parameters)
    source = given.pop("x")
    if (inner := _function(source)) in LEARNERS and not LEARNERS[inner].nests:
        raise FormulaError(
            f"In {quote(ast.unparse(tree))}, {inner} makes several columns, so it must be on the "
            f"outside, as in {inner}({name}(x))."
        )
    options = {key: _literal(value) for key, value in given.items()}
    if preparer.role is Role.LEVELS:
        source = _filled_as_levels(source)
    operand, texts = _node(source, whole=inner == "C"), (ast.unparse(tree), ast.unparse(source))
    return Prepared(texts[0], name, operand, options, texts[1], preparer.role, preparer.takes_gaps)


def _filled_as_levels(tree: ast.expr) -> ast.expr:
    """Where levels are wanted, `fill` must give gaps a level, and not the mean of some codes."""
    if not (isinstance(tree, ast.Call) and _function(tree) == "fill" and len(tree.args) == 1):
        return tree
    if not isinstance(tree.args[0], ast.Name):
        return tree
    return ast.Call(tree.func, [ast.Call(ast.Name("C"), tree.args, [])], tree.keywords)


def _as_own_smooth(tree: ast.Call) -> ast.Call:
    """Accept mgcv's way to ask for the spline that a smooth is, and explain its other ways."""
    text, kinds = quote(ast.unparse(tree)), [x for x in tree.keywords if x.arg == "bs"]
    if len(tree.args) > 2 or any(isinstance(x, ast.Constant) for x in tree.args[1:]):
        raise FormulaError(
            f"{text} has a further argument with no name. Name an option, as in s(x, k=20). "
            f"{SEVERAL_VARIABLES}"
        )
    if kinds and _literal(kinds[0].value) != "cr":
        raise FormulaError(
            f'In {text}, only bs="cr" is offered. For a random effect, write (1|group).'
        )
    return ast.Call(tree.func, tree.args, [x for x in tree.keywords if x not in kinds])


def _category(tree: ast.Call) -> Category:
    given = _arguments(tree, ["x", "contrasts", "levels", "reference", "ref"])
    reference = given.get("reference") or given.get("ref")
    if contrasts := given.get("contrasts"):
        if _function(contrasts) in _TREATMENT:
            inner = _arguments(contrasts, ["reference", "base"], required=False)
            reference = next(iter(inner.values()), reference)
        elif ast.unparse(contrasts) not in _TREATMENT:
            raise FormulaError(
                f"In {quote(ast.unparse(tree))}, only treatment contrasts are offered. To choose "
                f'the reference level, write C({ast.unparse(given["x"])}, reference="level").'
            )
    levels = _literal(given["levels"]) if "levels" in given else None
    largest = isinstance(reference, ast.Name) and reference.id == "largest"
    chosen = _literal(reference) if reference and not largest else None
    if isinstance(chosen, list | dict) or not isinstance(levels, list | None):
        raise FormulaError(
            f"In {quote(ast.unparse(tree))}, give one reference and a list of levels."
        )
    order = tuple(dict.fromkeys(levels)) if levels else None
    return Category(
        _node(_filled_as_levels(given["x"])), chosen, order, ast.unparse(given["x"]), largest
    )


def _arguments(tree: ast.expr, names: list[str], required: bool = True) -> dict[str, ast.expr]:
    assert isinstance(tree, ast.Call)
    given = dict(zip(names, tree.args, strict=False))
    for keyword in tree.keywords:
        if keyword.arg not in names:
            raise FormulaError(
                f"In {quote(ast.unparse(tree))}: {unknown('argument', keyword.arg, names)}"
            )
        given[keyword.arg] = keyword.value
    if len(given) != len(tree.args) + len(tree.keywords) or (required and names[0] not in given):
        raise FormulaError(f"{quote(ast.unparse(tree))} takes {listing(names)}, once each.")
    return given


def _literal(tree: ast.expr, nested: bool = False) -> Any:
    match tree:
        case ast.Constant(str() as text):
            return tidy(text)
        case ast.Constant(bool() | None as value):
            return value
        case ast.Constant(int() | float() as value) if abs(value) < 1e308 and math.isfinite(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -_literal(number)
        case ast.List(items) | ast.Tuple(items) if not nested:
            return [_literal(item, True) for item in items]
        case ast.Dict(keys, values) if not nested and None not in keys:
            pairs = zip(filter(None, keys), values, strict=True)
            return {_literal(key, True): _literal(value, True) for key, value in pairs}
        case ast.Call(args=items, keywords=[]) if _function(tree) == "c" and not nested:
            return [_literal(item, True) for item in items]
    raise FormulaError(
        f"Expected a finite number, quoted text or a list, not {quote(ast.unparse(tree))}."
    )
