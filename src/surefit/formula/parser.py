"""Parsing a formula into a response, terms and offsets."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from surefit import limits
from surefit.errors import FormulaError, quote
from surefit.formula.absorbed import refuse_listed_instruments, split_absorbed
from surefit.formula.auto import AutoCall
from surefit.formula.dialects import instead_of_operator
from surefit.formula.expressions import SHIFTS, column_expression, parse_expression, parse_factor
from surefit.formula.instruments import check_instruments, split_instruments
from surefit.formula.parsed import Formula, Term
from surefit.formula.penalised import RandomTerm, SmoothTerm, groups_of, margins_of, smooth_term
from surefit.formula.risk import (
    Risk,
    refuse_terms_in_time,
    split_follow_up,
    strata_in,
    within_strata,
)
from surefit.formula.syntax import Event, Expression
from surefit.formula.tokens import Token, split_at, tokenize, unwritten, written

Terms: TypeAlias = dict[frozenset[str], Term]
"""An ordered set, in which a:b and b:a are one term."""

_INTERCEPT: Terms = {frozenset(): ()}
_AUTO = "auto(...)"


def parse(formula: str, others: Callable[[list[str]], Sequence[str]]) -> Formula:
    """Parse. Given the columns that have other jobs, `others` lists those that `.` stands for."""
    tokens = tokenize(formula)
    split = next((k for k, token in enumerate(tokens) if token.is_operator("~")), 0)
    if not split:
        raise FormulaError(f'{quote(formula)} names no response. Write it as in "y ~ x1 + x2".')
    times, event = split_follow_up(tokens[:split])
    response = _response(event, is_alone=not times)
    right, sides = split_instruments(tokens[split + 1 :])
    right, absorbed, slopes = split_absorbed(right)
    grouped = _columns_of(itertools.chain(*absorbed, *slopes.values()))
    last_part = _LastPart.of(formula, sides)
    elsewhere = _columns_of([response, *times]) + grouped + _columns_of(last_part.factors.values())
    parser = _Parser(formula, right, lambda taken: others(elsewhere + taken))
    terms, smooths, random = parser.sorted_terms()
    factors = parser.factors | last_part.factors
    groups = {term.group: parser.groups[term.group] for term in random}
    grouped += _columns_of(itertools.chain(*groups.values()))
    terms, offsets = _without_offsets(terms, factors)
    risk = Risk(times, tuple(parser.strata.values())) if times or parser.strata else None
    if risk:
        terms = within_strata(terms, parser.strata_terms, factors)
        grouped += _columns_of(risk.strata)
    if absorbed:  # they hold the constant
        terms = [term for term in terms if term]
        refuse_listed_instruments([[factors[text] for text in term] for term in terms], absorbed)
    instrumented, instruments = last_part.instrumented, last_part.beyond(terms)
    if sides:
        check_instruments(terms, instrumented, instruments, factors)
        terms = [*terms, *instrumented]
    if response.column in grouped:
        raise FormulaError(f"The response {quote(response.label)} is also among the groups.")
    inputs = parser.auto.inputs if parser.auto else ()
    if parser.auto and not (() in terms or absorbed or risk):
        raise FormulaError("auto() needs the intercept, since each of its terms averages zero.")
    if not (terms or absorbed or smooths or random or risk):
        raise FormulaError("The formula has no term to estimate. Write `y ~ 1` for a mean alone.")
    every_term = [*terms, *instruments, *((*smooth.term, smooth.line) for smooth in smooths)]
    every_term += [term for each in random for term in each.terms]
    used = {text: factors[text] for term in every_term for text in term}
    _check_event(used, every_term, terms[: len(terms) - len(instrumented)])
    if any(factor.node == response.node for factor in (*used.values(), *inputs)):
        raise FormulaError(f"The response {quote(response.label)} is also among the predictors.")
    if risk and times:
        refuse_terms_in_time(risk, [*used.values(), *offsets])
    read = _columns_of(factors.values())
    typed = {token.text for token in tokens if token.kind in ("name", "quoted")}
    interacting = _columns_of(factors[text] for term in terms if len(term) > 1 for text in term)
    return Formula(
        response,
        terms,
        used,
        offsets,
        mentioned=_columns_of([response, *times]) + read + grouped + _columns_of(inputs),
        only_in_dot=frozenset(read).difference(typed, interacting),
        absorbed=absorbed,
        smooths=smooths,
        random=random,
        groups=groups,
        taken_out=frozenset(parser.taken_out),
        absent=tuple(parser.absent),
        instrumented=instrumented,
        instruments=instruments,
        slopes=slopes,
        risk=risk,
        auto=parser.auto,
    )


def _check_event(
    factors: Mapping[str, Expression], every: list[Term], controls: list[Term]
) -> None:
    events = {text for text, each in factors.items() if isinstance(each.node, Event)}
    uses = [term for term in every if events.intersection(term)]
    if uses and (uses[1:] or uses[0][1:] or uses[0] not in controls):
        raise FormulaError(
            "A formula takes one event(), as an ordinary term of its own. For the effects in "
            "each of several groups, fit each with fit_by."
        )


class _LastPart(NamedTuple):
    """The two sides of `d ~ z`."""

    instrumented: tuple[Term, ...]
    instruments: tuple[Term, ...]
    factors: dict[str, Expression]

    @classmethod
    def of(cls, formula: str, sides: list[list[Token]]) -> "_LastPart":
        def no_dot(_: list[str]) -> Sequence[str]:
            raise FormulaError("A dot stands only among the controls. Name each instrument.")

        parsers = [_Parser(formula, side, no_dot) for side in sides]
        found = [tuple(sorted(filter(None, x.right_side().values()), key=len)) for x in parsers]
        factors = {text: each for x in parsers for text, each in x.factors.items()}
        if any(x.penalised or x.auto or x.strata_terms for x in parsers) or any(
            x.is_offset for x in factors.values()
        ):
            raise FormulaError(
                "A smooth, a random term, strata or an offset can neither be instrumented nor be "
                "an instrument. For a curve, write ns(x, df=3)."
            )
        instrumented, instruments = found or ((), ())
        return cls(instrumented, instruments, factors)

    def beyond(self, controls: list[Term]) -> tuple[Term, ...]:
        """Return the instruments that are not among the controls, which instrument themselves."""
        known = _set_of(controls if self.instruments else ())
        return tuple(term for term in self.instruments if frozenset(term) not in known)


def _columns_of(expressions: Iterable[Expression]) -> list[str]:
    return [name for expression in expressions for name in expression.sources]


def _without_offsets(
    terms: list[Term], factors: dict[str, Expression]
) -> tuple[list[Term], list[Expression]]:
    """Part the terms that have coefficients from the offsets."""
    offsets = [term for term in terms if any(factors[text].is_offset for text in term)]
    if any(len(term) > 1 for term in offsets):
        raise FormulaError("An offset cannot be part of an interaction.")
    return [term for term in terms if term not in offsets], [factors[text] for (text,) in offsets]


def _response(tokens: list[Token], is_alone: bool) -> Expression:
    depth = 0
    for token in tokens:
        depth += token.is_operator("(") - token.is_operator(")")
        if token.is_operator("+") and not depth and is_alone:
            total = " ".join(written(x.text) if x.kind == "quoted" else x.text for x in tokens)
            raise FormulaError(f"A model has one response. To model a sum, write I({total}) ~ ...")
    braced = tokens[0].is_operator("{") and tokens[-1].is_operator("}")
    response = parse_expression(tokens[1:-1] if braced else tokens)
    if response.is_offset:
        raise FormulaError("An offset belongs on the right of ~.")
    return response


def _set_of(terms: Iterable[Term]) -> Terms:
    result: Terms = {}
    for term in terms:
        result.setdefault(frozenset(term), term)
        if len(term) > limits.INTERACTION_ORDER:
            raise FormulaError(
                f"The formula has an interaction of over {limits.INTERACTION_ORDER} factors, which "
                "is the limit. Use a lower power."
            )
        if len(result) > limits.TERMS:
            raise _too_many_terms()
    return result


def _too_many_terms() -> FormulaError:
    return FormulaError(
        f"The formula expands to over {limits.TERMS:,} terms, which is the limit. Use fewer "
        "interactions or a lower power."
    )


def _union(*sets: Terms) -> Terms:
    return _set_of(term for terms in sets for term in terms.values())


def _cross(left: Iterable[Term], right: Terms) -> Terms:
    return _set_of(tuple(dict.fromkeys(a + b)) for a in left for b in right.values())


class _Parser:
    """Recursive descent. From loosest to tightest, the operators are + -, * /, : and **."""

    def __init__(
        self, formula: str, tokens: list[Token], others: Callable[[list[str]], Sequence[str]]
    ) -> None:
        self.formula, self.tokens, self.others = formula, tokens, others
        self.at = self.work = 0
        self.factors: dict[str, Expression] = {}
        self.penalised: dict[str, SmoothTerm | RandomTerm] = {}
        """By the texts that stand for them among the terms."""
        self.groups: dict[str, tuple[Expression, ...]] = {}
        self.strata_terms: dict[str, tuple[Expression, ...]] = {}
        """The variables of each call of `strata`, by the text that stands for it."""
        self.auto: AutoCall | None = None
        self.taken_out: set[frozenset[str]] = set()
        self.absent: list[tuple[str, str]] = []

    def sorted_terms(self) -> tuple[list[Term], tuple[SmoothTerm, ...], tuple[RandomTerm, ...]]:
        """Return the ordinary terms, the smooths and the random terms."""
        terms = sorted(self.right_side().values(), key=len)
        used = {text for term in terms for text in term}
        self.strata_terms = {text: own for text, own in self.strata_terms.items() if text in used}
        if any(_AUTO in term and term[1:] for term in terms):
            raise FormulaError("auto() cannot be part of an interaction. It finds its own pairs.")
        terms, self.auto = (
            [x for x in terms if _AUTO not in x],
            self.auto if _AUTO in used else None,
        )
        for each in self.auto.inputs if self.auto else ():
            if (each.text,) in terms:
                raise FormulaError(
                    f"{quote(each.text)} is both in auto() and beside it, which leaves its "
                    "coefficient no meaning. Write it once."
                )
        special = [term for term in terms if self.penalised.keys() & term]
        if any(len(term) > 1 for term in special):
            raise FormulaError(
                "A smooth or a random term cannot be part of an interaction. For a curve in each "
                "level of g, write g + s(x, by=g). For a slope in each, write (1 + x|g)."
            )
        found = _without_spare_margins([self.penalised[text] for (text,) in special])
        return (
            [term for term in terms if term not in special],
            tuple(each for each in found if isinstance(each, SmoothTerm)),
            tuple(each for each in found if isinstance(each, RandomTerm)),
        )

    @property
    def strata(self) -> dict[str, Expression]:
        return {each.text: each for own in self.strata_terms.values() for each in own}

    def right_side(self) -> Terms:
        terms = self._sum(outermost=True)
        if self._next.kind != "end":
            raise self._unexpected()
        return terms

    @property
    def _next(self) -> Token:
        return self.tokens[self.at]

    def _take(self, *operators: str) -> str | None:
        if not self._next.is_operator(*operators):
            return None
        self.at += 1
        return self.tokens[self.at - 1].text

    def _unexpected(self) -> FormulaError:
        token = self._next
        if token.kind == "end":
            return FormulaError(f"The formula {quote(self.formula)} ends too soon.")
        advice = {
            "name": "Put a name that holds spaces in backticks, and + between terms.",
            "text": "Put a column's name in backticks, not in quotes.",
            "number": "Only 0 and 1 may stand in a formula. Put arithmetic inside I(...).",
        }.get(token.kind, "Put arithmetic inside I(...), and names with punctuation in backticks.")
        if token.text == "|":
            advice = "Write a random effect as (1|group), and fixed effects as y ~ x | group."
        rest = self.formula[token.position :].strip()
        return FormulaError(
            f"Unexpected {quote(token.text)} in the formula, at {quote(rest, 30)}. "
            f"{instead_of_operator(rest) or advice}"
        )

    def _spend(self, pairs: int) -> None:
        self.work += pairs
        if self.work > 100 * limits.TERMS:
            raise _too_many_terms()

    def _sum(self, outermost: bool = False) -> Terms:
        terms = dict(_INTERCEPT) if outermost else {}
        sign = self._take("+", "-") or "+"
        while True:
            before = self.tokens[max(self.at - 2, 0)].text
            while more := self._take("+", "-"):
                sign = "+" if more == sign else "-"
            if self._next.kind == "number" and self._next.text == "0":
                self.at += 1
                sign, operand = "+" if sign == "-" else "-", _INTERCEPT
            else:
                operand = self._product()
            if sign == "-" and operand == _INTERCEPT and not outermost:
                raise FormulaError("To leave out the intercept, write 0 + outside any parentheses.")
            if sign == "-":
                self._refuse_offsets(operand)
                self.absent += [(before, self._label(x)) for x in self._lacking(operand, terms)]
                alone = (term[0] for term in operand.values() if len(term) == 1)
                operand = _union(operand, _set_of((f"fill({text})",) for text in alone))
                self.taken_out |= operand.keys()
            self._spend(len(operand))
            for key, term in operand.items():
                if sign == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            if len(terms) > limits.TERMS:
                raise _too_many_terms()
            if not (following := self._take("+", "-")):
                return terms
            sign = following

    def _lacking(self, subtracted: Terms, terms: Terms) -> list[Term]:
        """Find the terms that cannot be taken out, since they are not there.

        A dot passes over the columns with other jobs, and `fill` adds its indicators later.
        """
        has_dot = any(token[:2] == ("name", ".") for token in self.tokens[: self.at])
        has_fill = any("fill(" in text for text in self.factors)

        def is_there(term: Term) -> bool:
            if frozenset(term) in terms or frozenset(f"fill({x})" for x in term) in terms:
                return True
            if has_fill and any(text.startswith("missing(") for text in term):
                return True
            return has_dot and len(term) == 1 and written(unwritten(term[0])) == term[0]

        return [term for term in subtracted.values() if term and not is_there(term)]

    def _label(self, term: Term) -> str:
        return ":".join(self.factors[x].label if x in self.factors else "(...|...)" for x in term)

    def _refuse_offsets(self, subtracted: Terms) -> None:
        for factor in (self.factors.get(text) for term in subtracted.values() for text in term):
            if factor and factor.is_offset:
                inner = factor.text.partition("(")[2][:-1]
                inner = inner if written(unwritten(inner)) == inner else f"({inner})"
                raise FormulaError(
                    f"In a formula, a minus sign takes a term out, so it would not subtract "
                    f"{quote(factor.text)}. To subtract it, write + offset(-{inner})."
                )

    def _product(self) -> Terms:
        terms = self._interaction()
        while operator := self._take("*", "/"):
            right = self._interaction()
            if operator == "*":
                terms = _union(terms, right, self._interact(terms, right))
            else:
                self._spend(len(terms) + len(right))
                everything = tuple(dict.fromkeys(text for term in terms.values() for text in term))
                terms = _union(terms, _cross([everything], right))
        return terms

    def _interaction(self) -> Terms:
        terms = self._power()
        while self._take(":"):
            terms = self._interact(terms, self._power())
        return terms

    def _interact(self, left: Terms, right: Terms) -> Terms:
        if len(left) == 1 and left == right:
            raise _no_square(left, 2)
        self._spend((len(left) + 1) * (len(right) + 1))
        return _cross(left.values(), right)

    def _power(self) -> Terms:
        base = self._atom()
        if not self._take("**", "^"):
            return base
        text = self._next.text
        if len(base) == 1:
            raise _no_square(base, text or 2)
        if self._next.kind != "number" or not text.isdigit() or len(text) > 18 or not int(text):
            raise FormulaError("The power of a group of terms must be a positive whole number.")
        self.at += 1
        terms = base
        for _ in range(min(int(text), limits.INTERACTION_ORDER + 1) - 1):
            terms = self._interact(terms, base)
        return terms

    def _atom(self) -> Terms:
        token, start = self._next, self.at
        if self._take("("):
            inside = self.tokens[self.at : self._closing(start, "(", ")")]
            parts = split_at(inside, "|")
            if len(parts) > 1:
                self.at += len(inside) + 1
                return self._random(parts)
            terms = self._sum()
            if not self._take(")"):
                raise self._unexpected()
            return terms
        if token.is_operator("{"):
            self.at = self._closing(start, "{", "}") + 1
            return self._single(parse_expression(self.tokens[start + 1 : self.at - 1]))
        if token.kind not in ("name", "quoted") and token[:2] != ("number", "1"):
            raise self._unexpected()
        self.at += 1
        if token.kind == "number":
            return _INTERCEPT
        if token[:2] == ("name", "."):
            return _union(*(self._single(column_expression(name)) for name in self._dot()))
        if [x.text for x in self.tokens[start : start + 4]] == ["fill", "(", ".", ")"]:
            self.at += 3
            return _union(*(self._single(parse_factor(f"fill({written(x)})")) for x in self._dot()))
        if token.kind == "name" and self._next.is_operator("("):
            self.at = self._closing(self.at, "(", ")") + 1
            if token.text == "strata":
                variables = strata_in(self.tokens[start : self.at])
                self.strata_terms[text := Risk((), variables).strata_text] = variables
                self.factors[text] = Expression(text, text, variables[0].node)
                return _set_of([(text,)])
            if token.text == "auto":
                return self._auto(start)
            calls = _each_shift(self.tokens[start : self.at])
            return _union(*(self._single(parse_expression(call)) for call in calls))
        return self._single(column_expression(token.text))

    def _auto(self, start: int) -> Terms:
        """Take a call of `auto`. A dot in it leaves out the columns that are named outside it."""
        if self.auto:
            raise FormulaError("A formula takes one auto(). List all its columns there.")
        outside = _words(self.tokens[:start] + self.tokens[self.at :])

        def expand(tokens: list[Token]) -> list[Expression]:
            taken = outside + elsewhere(tokens)
            inner = _Parser(
                self.formula, [*tokens, self.tokens[-1]], lambda own: self.others(own + taken)
            )
            terms = [term for term in inner.right_side().values() if term]
            if any(term[1:] or term[0] not in inner.factors for term in terms):
                raise FormulaError("auto() takes single columns, and finds their pairs itself.")
            self.absent += inner.absent
            self.factors |= {x: each for x, each in inner.factors.items() if each.column}
            return [inner.factors[text] for (text,) in terms]

        def elsewhere(tokens: list[Token]) -> list[str]:
            """Name the columns in the other arguments, so that `auto(., C(zip))` has one zip."""
            others = (x for x in split_at(inside, ",") if x != tokens)
            return [name for x in others if len(split_at(x, "=")) == 1 for name in _words(x)]

        inside = self.tokens[start + 2 : self.at - 1]
        self.auto = AutoCall.parse(inside, expand)
        return _set_of([(_AUTO,)])

    def _random(self, parts: list[list[Token]]) -> Terms:
        """Take `(terms | group)`. With two bars, each of the terms has a variance alone."""
        are_apart = len(parts) == 3 and not parts[1]
        inner = _Parser(self.formula, [*parts[0], self.tokens[-1]], self.others)
        terms = sorted(inner.right_side().values(), key=len) if parts[0] else []
        is_plain = not (
            inner.penalised
            or inner.auto
            or inner.strata_terms
            or any(x.is_offset for x in inner.factors.values())
        )
        if not (terms and is_plain) or len(parts) > 2 + are_apart:
            raise FormulaError("Write a random term as (1|group), or with slopes as (1 + x|group).")
        self.factors |= inner.factors
        self.absent += inner.absent
        found = []
        for variables in groups_of(parts[-1]):
            group = "|" + ":".join(sorted(each.text for each in variables))
            self.groups.setdefault(group, variables)
            for own in [(term,) for term in terms] if are_apart else [tuple(terms)]:
                found.append((text := f"({own}{group})",))
                self.penalised[text] = RandomTerm(group, own)
        return _set_of(found)

    def _dot(self) -> Sequence[str]:
        """The columns of offsets, smooths, strata and random groups are not among the others."""
        self._spend(len(self.tokens))
        taken = []
        for k, (token, following) in enumerate(itertools.pairwise(self.tokens)):
            is_call = token.kind == "name" and following.is_operator("(")
            if is_call and token.text in ("offset", "s", "auto"):
                arguments = split_at(self.tokens[k + 2 : self._closing(k + 1, "(", ")")], ",")
                taken += [name for x in arguments if not split_at(x, "=")[1:] for name in _words(x)]
            elif token[:2] == ("name", "strata") and following.is_operator("("):
                taken += _columns_of(strata_in(self.tokens[k : self._closing(k + 1, "(", ")") + 1]))
            elif token.is_operator("(") and (not k or self.tokens[k - 1].kind == "operator"):
                _, *after = split_at(self.tokens[k + 1 : self._closing(k, "(", ")")], "|")
                taken += [x.text for x in itertools.chain(*after) if x.kind in ("name", "quoted")]
        return self.others(taken)

    def _closing(self, start: int, opener: str, closer: str) -> int:
        depth = 0
        for k in range(start, len(self.tokens)):
            depth += self.tokens[k].is_operator(opener) - self.tokens[k].is_operator(closer)
            if not depth:
                return k
        raise FormulaError(f"A {quote(opener)} in the formula is never closed.")

    def _single(self, expression: Expression) -> Terms:
        self.factors.setdefault(expression.text, expression)
        if smooth := smooth_term(expression):
            self.penalised[expression.text], factors = smooth
            self.factors |= {each.text: each for each in factors}
        return _union(*map(self._single, margins_of(expression)), _set_of([(expression.text,)]))


def _without_spare_margins(found: list[SmoothTerm | RandomTerm]) -> list[SmoothTerm | RandomTerm]:
    """Beside a surface, a smooth that has options of its own takes the place of the plain one."""
    smooths = [x for x in found if isinstance(x, SmoothTerm)]
    if not any(x.across for x in smooths):
        return found
    plain = [x for x in smooths if x.curve == x.line.replace("center", "s", 1)]
    lines = {x.line for x in smooths if x not in plain and not x.by}
    return [x for x in found if not (x in plain and x.line in lines)]


def _words(tokens: list[Token]) -> list[str]:
    """Return the names that are not those of functions or of arguments."""
    pairs = itertools.zip_longest(tokens, tokens[1:])
    names = ((x, after) for x, after in pairs if x.kind in ("name", "quoted"))
    return [x.text for x, after in names if not (after and after.is_operator("(", "="))]


def _each_shift(call: list[Token]) -> list[list[Token]]:
    """Write `lag(x, [0, 1])`, or R's `lag(x, 0:1)`, as one call for each number of periods."""
    operand, *rest = split_at(call[2:-1], ",")
    if call[0].text not in SHIFTS or len(rest) != 1:
        return [call]
    periods = "".join(token.text for token in rest[0]).removeprefix("k=")
    if ends := re.fullmatch(r"(-?\d{1,4}):(-?\d{1,4})", periods):
        low, high = sorted(map(int, ends.groups()))
        numbers = [*map(str, range(low, high + 1))]
    elif listed := re.fullmatch(r"\[(.+)\]|c?\((.+)\)", periods):
        numbers = (listed[1] or listed[2]).rstrip(",").split(",")
    else:
        return [call]
    return [[*call[:2], *operand, *tokenize(f", {k})")[:-1]] for k in numbers]


def _no_square(terms: Terms, power: object) -> FormulaError:
    name = "*".join(next(iter(terms.values()))) or "x"
    return FormulaError(
        f"In a formula, ^, ** and * cross terms, so here they would leave {quote(name)} as it "
        f"is. For the power itself, write I({name}**{power})."
    )
