"""Learning a design from all the training rows, in however many parts they come."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from surefit.arrays import Floats
from surefit.engine.parts import Parts
from surefit.errors import DataError, FormulaError, listing, quote, unknown
from surefit.faults import refuse_faults
from surefit.formula.design import Design, Factor
from surefit.formula.expressions import parse_factor
from surefit.formula.frame import Frame
from surefit.formula.parser import Formula, Term
from surefit.formula.penalised import RandomTerm
from surefit.formula.syntax import Expression, Learned, Membership, Name, roles, walk
from surefit.formula.terms import LEARNERS, Levels, Number, Transform
from surefit.formula.terms.grouping import Distinct, Grouping
from surefit.formula.terms.options import BadOption, Unsuitable
from surefit.formula.terms.scaling import Affine
from surefit.io import Column, Labels, Level, Numbers, Role
from surefit.io.columns import Seen, whole_where_possible
from surefit.io.data_checks import check_column
from surefit.io.numbers import is_missing, tidy
from surefit.io.spellings import is_written_as
from surefit.io.text import NEVER_LEVELS
from surefit.io.values import RepeatedValues, Tally, Values

States = dict[str, Transform]


@dataclass(frozen=True)
class Kind:
    """What kind of column a model was fitted to."""

    role: Role
    """How to read new data so that it is of the same kind."""
    ambiguity: str | None

    @classmethod
    def of(cls, column: Column) -> "Kind":
        if isinstance(column, Numbers):
            return cls(Role.FLAG if column.boolean else Role.NUMBER, column.ambiguity)
        if not column.has_text:
            truths = any(isinstance(level, bool) for level in column.levels)
            return cls(Role.FLAG if truths else Role.NUMBER, None)
        texts = map(str, column.levels if column.declared else ())
        untidy = any(tidy(text) != text or text in NEVER_LEVELS for text in texts)
        return cls(Role.VERBATIM if untidy else text_role(column.levels), None)

    def __add__(self, other: "Kind") -> "Kind":
        # Rows that are all missing tell nothing, and look like numbers.
        return Kind(self.role.together_with(other.role), self.ambiguity or other.ambiguity)


def text_role(levels: Iterable[Level]) -> Role:
    """Return how to read new text for a model that has met these levels."""
    return Role.MARKED if any(is_missing(str(level)) for level in levels) else Role.TEXT


def learn_states(frames: Parts[Frame], expressions: Iterable[Expression], known: States) -> States:
    """Add what these expressions' transforms learn from the rows that count."""
    states = dict(known)
    for node in (node for expression in expressions for node in walk(expression.node)):
        if isinstance(node, Membership):
            _require_levels(frames, node)
        elif isinstance(node, Learned) and node.key not in states:
            states[node.key] = _learn(frames, node, dict(states))
    return states


def _learn(frames: Parts[Frame], node: Learned, states: States) -> Transform:
    def operand(frame: Frame) -> Floats:
        return frame.among_counted(frame.knowing(states).operand_of(node))

    values: Values
    if frames.run(lambda frame: frame.repeats is not None):
        values = RepeatedValues(
            frames.run(lambda f: Tally.of(operand(f), f.among_counted(f.repeats)))
        )
    else:
        values = Values(frames.map(operand))
    try:
        state: Transform = LEARNERS[node.function].learn(values, **node.options)
    except BadOption as error:
        raise FormulaError(f"In {quote(node.key)}, {error}.") from None
    except Unsuitable as error:
        if values.low == values.high and not error.is_fatal:
            return Affine(values.low, 1.0)  # one column of zeros, which is aliased
        raise DataError(f"Cannot compute {quote(node.key)}: {error}.", dict(roles(node))) from None
    return state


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
    formula: Formula, frames: Parts[Frame], states: States, kinds: Mapping[str, Kind], height: int
) -> Design:
    """Learn the levels from the complete rows, out of `height` in all."""
    lines = [formula.factors[smooth.line] for smooth in formula.smooths]  # known to be numbers
    expressions = [each for each in formula.factors.values() if each not in lines]
    found = frames.run(partial(_seen, factors=expressions, states=states))
    refuse_faults(
        check_column(name, seen or kinds[name].ambiguity, partial(_numbers, frames, name), height)
        for expression, seen in zip(expressions, found, strict=True)
        if isinstance(expression.node, Name) and (name := expression.node.name)
    )
    factors = {}
    for expression, seen in zip(expressions, found, strict=True):
        if seen:
            factors[expression.text] = Factor(expression, Levels.learn(expression, seen))
        else:
            factors[expression.text] = Factor.of_number(expression, states)
    factors |= {line.text: Factor(line) for line in lines}
    names = (name for each in (*expressions, *formula.offsets) for name in each.variables)
    roles = {name: kinds[name].role for name in names}
    absorbed = tuple(_grouping(frames, each) for each in formula.absorbed)
    groups = {text: _grouping(frames, each) for text, each in formula.groups.items()}
    roles |= {name: kinds[name].role for x in (*absorbed, *groups.values()) for name in x.columns}
    design = Design(formula.terms, factors, states, roles, absorbed=absorbed, groups=groups)
    if formula.is_penalised:
        design = _with_penalised(design, formula, frames)
    return design


def _with_penalised(design: Design, formula: Formula, frames: Parts[Frame]) -> Design:
    """Check the smooths and the random terms, and centre the slopes beside a random intercept."""
    factors, states, random = dict(design.factors), design.states, []
    for smooth in formula.smooths:
        if smooth.by and not factors[smooth.by].levels:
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
        alone = [term[0] for term in each.terms if len(term) == 1 and () in each.terms]
        numbers = [text for text in alone if isinstance(factors[text].encoding, Number)]
        centred = {text: parse_factor(f"center({text})") for text in numbers}
        centred = {text: x for text, x in centred.items() if (x.text,) not in each.terms}
        states = learn_states(frames, centred.values(), states)
        factors |= {x.text: Factor(x) for x in centred.values()}
        renamed: dict[Term, Term] = {(text,): (x.text,) for text, x in centred.items()}
        terms = tuple(renamed.get(term, term) for term in each.terms)
        random.append(RandomTerm(each.group, terms, tuple(x.text for x in centred.values())))
    used = {
        text for term in (*design.terms, *(t for x in random for t in x.terms)) for text in term
    }
    used |= {text for smooth in formula.smooths for text in (*smooth.term, smooth.line)}
    factors = {text: factor for text, factor in factors.items() if text in used}
    return replace(
        design, factors=factors, states=states, smooths=formula.smooths, random=tuple(random)
    )


def _grouping(frames: Parts[Frame], expressions: tuple[Expression, ...]) -> Grouping:
    found = frames.run(lambda f: tuple(Distinct.of(f.evaluate(x), f.counted) for x in expressions))
    grouping = Grouping(expressions, tuple(Levels(each.sorted()) for each in found))
    if len(expressions) == 1:
        return grouping
    if math.prod(grouping.shape) >= 2**62:
        raise DataError(
            f"{quote(grouping.label)} combines too many levels. Make one column of them first.",
            grouping.columns,
        )

    def cells(frame: Frame) -> Distinct:
        numbers = grouping.cell_of([frame.evaluate(each) for each in expressions])
        return Distinct.of(Numbers(numbers), frame.counted)

    return replace(grouping, cells=frames.run(cells).sorted())
