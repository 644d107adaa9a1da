"""Learning a design from all the training rows, in however many parts they come."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats
from surefit.engine.parts import Parts
from surefit.errors import DataError, FormulaError, listing, quote, unknown
from surefit.faults import refuse_faults
from surefit.formula.absorbed import refuse_measurements
from surefit.formula.auto_inputs import with_auto
from surefit.formula.design import Design, Factor, Instruments
from surefit.formula.event import pairs_in, require_comparison
from surefit.formula.expressions import parse_factor
from surefit.formula.frame import Frame
from surefit.formula.operand import Operand
from surefit.formula.parsed import Formula, Term
from surefit.formula.penalised import RandomTerm
from surefit.formula.pooling import without_pooled
from surefit.formula.ranges import extremes_of, numbers_in, ranges_of
from surefit.formula.slopes import learn_slopes
from surefit.formula.syntax import (
    Event,
    Expression,
    Learned,
    Membership,
    Name,
    Node,
    Prepared,
    coding_of,
    roles,
    walk,
)
from surefit.formula.terms import LEARNERS, PREPARERS, Levels, Number, States
from surefit.formula.terms.banding import Outcome
from surefit.formula.terms.codebook import codebook_of
from surefit.formula.terms.event import EventCells
from surefit.formula.terms.grouping import Distinct, Grouping
from surefit.formula.terms.options import BadOption, Unsuitable
from surefit.formula.terms.preparation import GapIndicator
from surefit.formula.terms.scaling import Affine
from surefit.io import Column, Labels, Level, Numbers, Role
from surefit.io.columns import Seen, whole_where_possible
from surefit.io.data_checks import check_column
from surefit.io.numbers import is_missing, tidy
from surefit.io.spellings import is_written_as
from surefit.io.text import NEVER_LEVELS


@dataclass(frozen=True)
class Kind:
    """What kind of column a model was fitted to."""

    role: Role
    """How to read new data so that it is of the same kind."""
    ambiguity: str | None
    unit: str = ""

    @classmethod
    def of(cls, column: Column, date: Role | None = None) -> "Kind":
        """`date` is the role that it was read in, if it was read as dates."""
        if date:
            return cls(date, None)
        if isinstance(column, Numbers):
            role = Role.AMOUNT if column.unit else Role.NUMBER
            return cls(Role.FLAG if column.boolean else role, column.ambiguity, column.unit)
        if not column.has_text:
            truths = any(isinstance(level, bool) for level in column.levels)
            return cls(Role.FLAG if truths else Role.NUMBER, None)
        texts = map(str, column.levels if column.declared else ())
        untidy = any(tidy(text) != text or text in NEVER_LEVELS for text in texts)
        return cls(Role.VERBATIM if untidy else text_role(column.levels), None)

    def __add__(self, other: "Kind") -> "Kind":
        # Rows that are all missing tell nothing, and look like numbers.
        role = self.role.together_with(other.role)
        return Kind(role, self.ambiguity or other.ambiguity, self.unit or other.unit)


def text_role(levels: Iterable[Level]) -> Role:
    """Return how to read new text for a model that has met these levels."""
    return Role.MARKED if any(is_missing(str(level)) for level in levels) else Role.TEXT


def learn_states(
    frames: Parts[Frame],
    expressions: Iterable[Expression],
    known: States,
    outcome: Outcome | None = None,
) -> States:
    """Add what these expressions' transforms learn from the rows that count."""
    states, expressions = dict(known), list(expressions)
    for node in (node for expression in expressions for node in walk(expression.node)):
        if isinstance(node, Membership):
            _require_levels(frames, node)
        elif isinstance(node, Learned | Prepared) and node.key not in states:
            states[node.key] = _learn(Operand(frames, node, dict(states), outcome))
    return without_pooled(states, [key for key in states if key not in known], expressions)


def _learn(operand: Operand) -> Any:
    frames, node = operand.frames, operand.node
    values = operand.numbers() if isinstance(node, Learned) else None
    try:
        if isinstance(node, Event):
            return EventCells.learn(pairs_in(frames, node), operand.codebook, **node.options)
        if values is None:
            return PREPARERS[node.function].learn(operand, **node.options)
        return LEARNERS[node.function].learn(values, **node.options)
    except BadOption as error:
        raise FormulaError(f"In {quote(node.key)}, {error}.") from None
    except Unsuitable as error:
        if values and values.low == values.high and not error.is_fatal:
            return Affine(values.low, 1.0)  # one column of zeros, which is aliased
        raise DataError(f"Cannot compute {quote(node.key)}: {error}.", dict(roles(node))) from None


def _require_levels(frames: Parts[Frame], node: Membership) -> None:
    name = node.column.name

    def levels(frame: Frame) -> list[Level]:
        present = frame.columns[name].as_labels().levels
        meant = [x for x in present if any(is_written_as(x, text) for text in node.texts)]
        return [*meant, *present[:1000]]

    known = whole_where_possible(list(dict.fromkeys(frames.run(levels))))
    for text in node.texts:
        if not (meant := [level for level in known if is_written_as(level, text)]):
            choices = sorted(map(str, known))
            raise DataError(f"In column {quote(name)}: {unknown('level', text, choices)}", [name])
        if len({tidy(str(level)) for level in meant}) < len(meant):
            raise DataError(
                f"In column {quote(name)}, {quote(text)} could be any of the categories "
                f"{listing(meant)}. Merge them, or rename all but one.",
                [name],
            )


def _seen(frame: Frame, factors: list[Expression], states: States) -> tuple[Seen | None, ...]:
    frame = frame.knowing(states)
    columns = ((each, frame.evaluate(each)) for each in factors)
    return tuple(
        column.seen(frame.complete, each.label) if isinstance(column, Labels) else None
        for each, column in columns
    )


def _numbers(frames: Parts[Frame], name: str) -> Parts[Floats]:
    return frames.map(lambda frame: frame.numbers(name))


def learn_design(
    formula: Formula,
    frames: Parts[Frame],
    states: States,
    kinds: Mapping[str, Kind],
    height: int,
    sizes: Sequence[str] = (),
) -> Design:
    """Learn the levels from the complete rows, out of `height` in all.

    A row's size, which decides the largest level, is the product of the columns `sizes`.
    """
    formula, states = _with_indicators(formula, states)
    lines = [formula.factors[smooth.line] for smooth in formula.smooths]  # known to be numbers
    expressions = [each for each in formula.factors.values() if each not in lines]
    inputs = formula.auto.inputs if formula.auto else ()
    numbers = [
        x for x in numbers_in([*formula.factors.values(), *inputs]) if kinds[x].role.is_number
    ]

    def survey(frame: Frame) -> tuple[Any, ...]:
        ends = tuple(extremes_of(frame.columns[name], frame.counted) for name in numbers)
        return _seen(frame, expressions, states), ends

    found, extremes = frames.run(survey)
    ranges = ranges_of(dict(zip(numbers, extremes, strict=True)))
    refuse_faults(
        check_column(name, seen or kinds[name].ambiguity, partial(_numbers, frames, name), height)
        for expression, seen in zip(expressions, found, strict=True)
        if (name := _bare_name(expression.node))
    )
    factors = {}
    for expression, seen in zip(expressions, found, strict=True):
        if seen:
            levels = Levels.learn(expression, seen, codebook_of(states, expression.variables[0]))
            if coding_of(expression.node).wants_largest:
                task = partial(
                    _level_sizes, factor=Factor(expression, levels), states=states, sizes=sizes
                )
                levels = replace(levels, reference=int(np.argmax(frames.run(task))))
            factors[expression.text] = Factor(expression, levels)
        else:
            factors[expression.text] = Factor.of_number(expression, states)
    factors |= {line.text: Factor(line) for line in lines}
    names = (name for each in (*expressions, *formula.offsets) for name in each.variables)
    roles = {name: kinds[name].role for name in names}
    absorbed = learn_absorbed(frames, formula, states)
    for grouping in absorbed:
        refuse_measurements(grouping, height)
    groups = {text: learn_grouping(frames, each, states) for text, each in formula.groups.items()}
    roles |= {name: kinds[name].role for x in (*absorbed, *groups.values()) for name in x.columns}
    factors = {text: factor.plainly_named(states) for text, factor in factors.items()}
    design = Design(
        formula.terms, factors, states, roles, absorbed=absorbed, groups=groups, ranges=ranges
    )
    design = replace(design, spanned=formula.spanned)
    require_comparison(frames, design)
    if formula.auto:
        design = with_auto(design, formula.auto, frames, height)
        roles = {name: kinds[name].role for name in design.variables} | roles
        return replace(design, roles=roles, ranges={x: ranges[x] for x in roles if x in ranges})
    if formula.is_penalised:
        design = _with_penalised(design, formula, frames)
    return _with_instruments_apart(design, formula) if formula.instrumented else design


def _with_instruments_apart(design: Design, formula: Formula) -> Design:
    factors = {text: design.factors[text] for term in design.terms for text in term}
    expressions = *replace(design, factors=factors).expressions, *formula.offsets
    roles = {name: design.roles[name] for each in expressions for name in each.variables}
    instruments = Instruments(
        formula.instrumented,
        formula.instruments,
        {text: factor for text, factor in design.factors.items() if text not in factors},
        {name: role for name, role in design.roles.items() if name not in roles},
    )
    ranges = {name: own for name, own in design.ranges.items() if name in roles}
    return replace(design, factors=factors, roles=roles, ranges=ranges, instruments=instruments)


def _bare_name(node: Node) -> str | None:
    """Return the column, if this is just one or its filling."""
    node = node.operand if isinstance(node, Prepared) and node.function == "fill" else node
    return node.name if isinstance(node, Name) else None


def _level_sizes(frame: Frame, factor: Factor, states: States, sizes: Sequence[str]) -> Array:
    frame = frame.knowing(states)
    codes = Levels(factor.levels or ()).codes(frame.evaluate(factor.expression).as_labels())
    weights = math.prod(map(frame.numbers, sizes), start=np.ones(len(codes)))
    return np.bincount(frame.among_counted(codes), frame.among_counted(weights), factor.size) * 1.0


def _with_indicators(formula: Formula, states: States) -> tuple[Formula, States]:
    """Beside each term with a filled number goes the same term with the indicator of its gaps."""
    indicators: dict[str, list[Expression]] = {}
    for text, expression in formula.factors.items():
        for node in walk(expression.node):
            if isinstance(node, Prepared) and getattr(states[node.key], "had_gaps", False):
                indicators.setdefault(text, []).append(
                    parse_factor(f"missing({node.operand_text})")
                )
    if not indicators:
        return formula, states
    added = {each.text: each for own in indicators.values() for each in own}
    exogenous = {*added, *itertools.chain(*formula.controls)}
    unwanted = formula.taken_out - set(map(frozenset, formula.terms))
    controls: dict[frozenset[str], Term] = {}
    instrumented, instruments = controls.copy(), controls.copy()
    parts = formula.controls, formula.instrumented, formula.instruments
    for given, terms in zip(parts, (controls, instrumented, instruments), strict=True):
        for term in given:
            terms[frozenset(term)] = term
            for k, text in enumerate(term):
                for each in indicators.get(text, ()):
                    other = tuple(dict.fromkeys((*term[:k], each.text, *term[k + 1 :])))
                    own = controls if exogenous.issuperset(other) else terms
                    own.setdefault(frozenset(other), other)
    used = set().union(*controls, *instrumented, *instruments)
    controls |= {frozenset([x]): (x,) for x in added if x not in used}  # those of smooths
    kept = [
        tuple(sorted((term for key, term in terms.items() if key not in unwanted), key=len))
        for terms in (controls, instrumented, instruments)
    ]
    added = {x: each for x, each in added.items() if any(x in t for t in itertools.chain(*kept))}
    formula = replace(
        formula, instrumented=kept[1], instruments=kept[2], factors=formula.factors | added
    )
    return formula.with_terms(kept[0]), states | dict.fromkeys(added, GapIndicator())


def _with_penalised(design: Design, formula: Formula, frames: Parts[Frame]) -> Design:
    """Add the smooths and the random terms, and centre the slopes beside a random intercept."""
    check_penalised(design, formula)
    factors, states, random = dict(design.factors), design.states, []
    for each in formula.random:
        centred = _slopes_to_centre(each, factors)
        states = learn_states(frames, centred.values(), states)
        factors |= {x.text: Factor(x) for x in centred.values()}
        renamed: dict[Term, Term] = {(text,): (x.text,) for text, x in centred.items()}
        terms = tuple(renamed.get(term, term) for term in each.terms)
        random.append(RandomTerm(each.group, terms, tuple(x.text for x in centred.values())))
    used = {text for term in design.terms for text in term}
    used |= {text for each in random for term in each.terms for text in term}
    used |= {text for smooth in formula.smooths for text in (*smooth.term, smooth.line)}
    factors = {text: factor for text, factor in factors.items() if text in used}
    return replace(
        design, factors=factors, states=states, smooths=formula.smooths, random=tuple(random)
    )


def _slopes_to_centre(random: RandomTerm, factors: Mapping[str, Factor]) -> dict[str, Expression]:
    """Return the centred form of each number that has a slope beside the term's intercept."""
    if () not in random.terms:
        return {}
    alone = [term[0] for term in random.terms if len(term) == 1]
    numbers = [text for text in alone if isinstance(factors[text].encoding, Number)]
    centred = {text: parse_factor(f"center({text})") for text in numbers}
    return {text: x for text, x in centred.items() if (x.text,) not in random.terms}


def check_penalised(design: Design, formula: Formula) -> None:
    for smooth in formula.smooths:
        if smooth.by and not design.factors[smooth.by].levels:
            raise FormulaError(
                f"In {quote(smooth.curve)}, by= takes a factor. If its values are levels, write "
                f"by=C({smooth.by}). A smooth that multiplies a number is not offered."
            )
    written = Counter((each.group, term) for each in formula.random for term in each.terms)
    for each in formula.random:
        grouping = design.groups[each.group]
        if grouping.size < 2:
            raise DataError(
                f"{quote(grouping.label)} has only one level, so it cannot vary at random. Leave "
                "that term out.",
                grouping.columns,
            )
        if twice := [term for term in each.terms if written[each.group, term] > 1]:
            raise FormulaError(
                f"{quote(design.label(twice[0]))} is in two random terms of {quote(grouping.label)}"
                ". For a slope with no intercept of its own, write (0 + x|group)."
            )


def learn_absorbed(frames: Parts[Frame], formula: Formula, states: States) -> tuple[Grouping, ...]:
    """Return the absorbed factors, and after them their slopes."""
    constants = [learn_grouping(frames, each, states) for each in formula.absorbed]
    slopes = (learn_slopes(frames, constants[f], own, states) for f, own in formula.slopes.items())
    return (*constants, *itertools.chain(*slopes))


def learn_grouping(
    frames: Parts[Frame], expressions: tuple[Expression, ...], states: States
) -> Grouping:
    def columns(frame: Frame) -> list[Column]:
        return [*map(frame.knowing(states).evaluate, expressions)]

    found = frames.run(lambda frame: tuple(Distinct.of(x, frame.counted) for x in columns(frame)))
    grouping = Grouping(expressions, tuple(Levels(each.sorted()) for each in found))
    if len(expressions) == 1:
        return grouping
    if math.prod(grouping.shape) >= 2**62:
        raise DataError(
            f"{quote(grouping.label)} combines too many levels. Make one column of them first.",
            grouping.columns,
        )

    def cells(frame: Frame) -> Distinct:
        numbers = grouping.cell_of(columns(frame))
        return Distinct.of(Numbers(numbers), frame.counted)

    return replace(grouping, cells=frames.run(cells).sorted())
