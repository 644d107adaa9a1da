"""The design: what each column of X is, with everything learned from the training rows."""

import itertools
import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from surefit import limits
from surefit.arrays import Floats, Integers
from surefit.errors import DataError, FormulaError, listing, quote
from surefit.faults import Fault, absorb_advice
from surefit.formula.coding import Piece, pieces_of
from surefit.formula.expressions import column_expression, parse_factor
from surefit.formula.parsed import Term
from surefit.formula.penalised import RandomTerm, SmoothTerm
from surefit.formula.ranges import Range
from surefit.formula.syntax import (
    Event,
    Expression,
    Learned,
    Name,
    Prepared,
    coding_of,
    event_among,
    walk,
)
from surefit.formula.terms import Encoding, Levels, Number, States, Transform
from surefit.formula.terms.grouping import Grouping
from surefit.formula.terms.slope import Slope
from surefit.formula.terms.smooth import Smooth
from surefit.io import Level, Role


@dataclass(frozen=True)
class Factor:
    """One ingredient of terms: an expression, and how its value becomes columns."""

    expression: Expression
    encoding: Encoding = Number()  # noqa: RUF009 (it is immutable)

    @classmethod
    def of_number(cls, expression: Expression, states: States) -> "Factor":
        """A transform with one column is applied with the expression, like any other function."""
        node = expression.node
        if isinstance(node, Learned) and states[node.key].fields:
            return cls(expression, states[node.key])
        return cls(expression)

    def plainly_named(self, states: States) -> "Factor":
        """A filled column that had no gaps keeps its own name, as does one in `auto()`."""
        node = self.expression.node
        if isinstance(node, Learned | Prepared) and self.is_auto:
            label = parse_factor(node.operand_text).column or node.operand_text
            return replace(self, expression=replace(self.expression, label=label))
        if not (isinstance(node, Prepared) and node.function == "fill"):
            return self
        if not isinstance(node.operand, Name):
            return self
        state = states[node.key]
        had_gaps = state.missing in self.levels if self.levels else state.had_gaps
        if had_gaps:
            return self
        return replace(self, expression=replace(self.expression, label=node.operand.name))

    @property
    def is_auto(self) -> bool:
        return getattr(self.expression.node, "function", None) == "auto"

    @property
    def is_chosen(self) -> bool:
        """Whether it has bands that the response chose."""
        return any(getattr(x, "options", {}).get("auto") for x in walk(self.expression.node))

    @property
    def levels(self) -> tuple[Level, ...] | None:
        """Its levels, if it is categorical."""
        return self.encoding.levels if isinstance(self.encoding, Levels) else None

    @property
    def transform(self) -> Transform | None:
        """What computes its columns, if it makes several from a number."""
        return self.encoding if isinstance(self.encoding, Transform) else None

    @property
    def reference(self) -> int:
        """The column that is left out where the model has a constant already."""
        return self.encoding.reference if isinstance(self.encoding, Levels) else 0

    @property
    def size(self) -> int:
        """The number of its columns, with none left out."""
        return self.encoding.size

    def kept(self, reduced: bool) -> list[int]:
        """Return which of its columns a piece uses."""
        reference = self.reference if reduced else None
        return [k for k in range(self.size) if k != reference]

    def name(self, column: int, reduced: bool) -> str:
        """Name one of its columns."""
        return self.expression.label + self.encoding.suffix(column, reduced)


@dataclass(frozen=True)
class Span:
    """The consecutive design columns of one piece. The first factor varies fastest."""

    term: Term
    piece: Piece
    start: int
    stop: int
    group: str | None = None
    """In a random term, the group whose levels each have the piece. They vary fastest of all."""


class Origin(NamedTuple):
    """What a part of a design keeps from the whole, and would not work out alike for itself."""

    spans: list[Span]
    largest_group: str | None
    names: list[str] | None = None


@dataclass(frozen=True)
class Instruments:
    """What only fitting needs. A prediction reads none of it."""

    instrumented: tuple[Term, ...]
    terms: tuple[Term, ...]
    factors: dict[str, Factor]
    """Those that the design itself lacks, as are the `roles`."""
    roles: dict[str, Role]


@dataclass(frozen=True)
class Auto:
    """The terms of `auto()`. Each has a column for every knot or level, or every two of a pair."""

    terms: tuple[Term, ...]
    left_out: dict[str, str]
    """Why each of some inputs has no term."""


@dataclass(frozen=True)
class Design:
    """What a formula has learned: all that it takes to make its columns, and no training rows.

    The columns of `terms` come first, and only those are `listed` as coefficients. The straight
    parts of any smooths follow, and then the penalised columns.
    """

    terms: list[Term]
    factors: dict[str, Factor]
    states: States
    roles: dict[str, Role]
    """How to read each column of new data."""
    widest: int = limits.COLUMNS
    absorbed: tuple[Grouping, ...] = ()
    """Factors that have effects but no columns. They take the place of the intercept."""
    smooths: tuple[SmoothTerm, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    groups: dict[str, Grouping] = field(default_factory=dict)
    """Those of the random terms."""
    is_bare: bool = False
    """Whether rows belong to no group."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """Of the numbers in training, rounded outwards. A matrix that is used whole has none."""
    origin: Origin | None = None
    instruments: Instruments | None = None
    spanned: tuple[Term, ...] = ()
    """Under a partial likelihood, the constant and the strata's factors, which get no columns."""
    auto: Auto | None = None

    @classmethod
    @lru_cache(maxsize=4)
    def of_columns(cls, names: tuple[str, ...], intercept: bool) -> "Design":
        """Return the design whose columns are these data columns."""
        factors = {(e := column_expression(name)).text: Factor(e) for name in names}
        terms: list[Term] = [(text,) for text in factors]
        if intercept:
            terms.insert(0, ())
        return cls(terms, factors, {}, dict.fromkeys(names, Role.NUMBER), len(terms))

    @cached_property
    def spans(self) -> list[Span]:
        """The pieces of all terms, in column order."""
        if self.origin:
            return self.origin.spans
        spans: list[Span] = []
        start = fixed = 0
        for term, piece, group in self._pieces():
            size = math.prod(self.factors[text].size - reduced for text, reduced in piece)
            size *= self.groups[group].size if group else 1
            spans.append(Span(term, piece, start, start + size, group))
            start += size
            fixed += 0 if group or self.is_found(term) else size
            if fixed > self.widest:
                raise self.too_wide(f"The design has over {limits.COLUMNS:,} columns, the limit.")
        return spans

    def _pieces(self) -> Iterator[tuple[Term, Piece, str | None]]:
        yield from ((term, piece, None) for term, piece in self._coded(self.terms))
        for smooth in self.smooths:
            yield smooth.term, tuple((x, False) for x in smooth.straight), None
        random = [(*x, each.group) for each in self.random for x in self._coded(each.terms)]
        yield from (each for each in random if each[2] != self.largest_group)
        yield from ((x.term, tuple((text, False) for text in x.term), None) for x in self.smooths)
        yield from (each for each in random if each[2] == self.largest_group)
        yield from ((x, tuple((text, False) for text in x), None) for x in self.found_terms)

    @property
    def found_terms(self) -> tuple[Term, ...]:
        """Those of any `auto()`."""
        return self.auto.terms if self.auto else ()

    @cached_property
    def chosen_factors(self) -> list[str]:
        """Those whose bands the response chose, and which ordinary tests would flatter."""
        return [text for text, x in self.factors.items() if text not in self.roles and x.is_chosen]

    def is_found(self, term: Term) -> bool:
        return bool(term) and self.factors[term[0]].is_auto

    def _coded(self, terms: Sequence[Term]) -> Iterator[tuple[Term, Piece]]:
        splits = {text for text, factor in self.factors.items() if factor.encoding.spans_intercept}
        every = pieces_of([*self.spanned, *terms], splits, has_constant=bool(self.absorbed))
        coded = list(every)[len(self.spanned) :]
        for term, pieces in zip(terms, coded, strict=True):
            yield from ((term, piece) for piece in pieces)

    @cached_property
    def largest_group(self) -> str | None:
        """The random terms' group with the most levels.

        Its columns come last.
        """
        if self.origin:
            return self.origin.largest_group
        return max(self.groups, key=lambda group: self.groups[group].size, default=None)

    @property
    def before_largest(self) -> int:
        """How many columns come before that group's."""
        starts = (x.start for x in self.spans if x.group and x.group == self.largest_group)
        return next(starts, self.width)

    def too_entangled(self) -> DataError:
        """Return the error for random groups whose sparse factor would be too large."""
        groups = self.groups.values()
        return DataError(
            f"The levels of the random groups {listing(x.label for x in groups)} meet each other, "
            f"or the other columns, in so many ways that the fit would need a table of over "
            f"{limits.FACTOR_ENTRIES:,} numbers, the limit. Leave out or coarsen one of the "
            "groups.",
            list(dict.fromkeys(name for each in groups for name in each.columns)),
        )

    @property
    def is_penalised(self) -> bool:
        return bool(self.smooths or self.random or self.auto)

    @cached_property
    def listed_spans(self) -> list[Span]:
        """Those of the ordinary terms."""
        if self.origin:
            return self.spans
        return self.spans[: sum(1 for _ in self._coded(self.terms))]

    @property
    def listed(self) -> int:
        """The number of their columns."""
        return self.listed_spans[-1].stop if self.listed_spans else 0

    def spans_of(self, penalised: SmoothTerm | RandomTerm) -> list[Span]:
        """Return a random term's spans, or those of a smooth's line and of its curve."""
        if isinstance(penalised, SmoothTerm):
            return [span for span in self.spans if span.term == penalised.term]
        return [x for x in self.spans if x.group == penalised.group and x.term in penalised.terms]

    @cached_property
    def unpenalised(self) -> "Design":
        """The design up to its penalised columns. The smooths' lines bear their names."""
        spans = self.spans[: len(self.listed_spans) + len(self.smooths)]
        part = self.part(spans)
        names = [
            self.name_in(span, cell, self.factors[span.term[0]].expression.label)
            for span in spans[len(self.listed_spans) :]
            for cell in self.cells(span)
        ]
        origin = Origin(part.spans, self.largest_group, self.names + names)
        return replace(part, absorbed=self.absorbed, origin=origin, spanned=self.spanned)

    def too_wide(self, message: str) -> DataError:
        """Add to a complaint about the width the term that takes up the most of it."""
        sizes = {term: math.prod(self.factors[text].size for text in term) for term in self.terms}
        term = max(sizes, key=sizes.__getitem__, default=())
        if sizes.get(term, 0) <= 2:
            return DataError(f"{message} Use fewer predictors.")
        problem = f"{message} The term {quote(self.label(term))} alone has {sizes[term]:,}."
        advice = "Leave it out if it is an ID, or merge its levels."
        names = self.variables_of(term)
        if all(self.factors[text].levels for text in term):
            advice += f" {absorb_advice(names)}"
        if len(names) > 1:
            return DataError(f"{problem} {advice}", names)
        return Fault(names[0], "Too many levels", problem, advice).error()

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.spans[-1].stop if self.spans else 0

    @property
    def intercept(self) -> bool:
        """Whether column 0 is all ones."""
        return () in self.terms[:1]

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or something that takes its place."""
        return self.intercept or bool(self.absorbed or self.spanned)

    @property
    def is_conditioned(self) -> bool:
        """Whether its likelihood is a partial one."""
        return bool(self.spanned)

    @property
    def absorbed_sizes(self) -> tuple[int, ...]:
        """A factor that withholds levels has one more place, for all those that it lacks."""
        return tuple(grouping.size + grouping.withholds for grouping in self.absorbed)

    @property
    def absorbed_constants(self) -> list[Grouping]:
        """The absorbed factors that are not slopes. They come first."""
        return [grouping for grouping in self.absorbed if not grouping.slope]

    def slopes_of(self, constant: Grouping) -> dict[int, Slope]:
        """Return an absorbed factor's slopes, by their places among the absorbed factors."""
        same = (
            (f, x) for f, x in enumerate(self.absorbed) if x.expressions == constant.expressions
        )
        return {f: x.slope for f, x in same if x.slope}

    @property
    def expressions(self) -> list[Expression]:
        """Those of the factors and instruments, and those that make the groups and slopes."""
        groupings = *self.absorbed, *self.groups.values()
        own = [factor.expression for factor in self.with_instruments.factors.values()]
        return own + [each for x in groupings for each in (*x.expressions, *x.numbers)]

    @property
    def with_instruments(self) -> "Design":
        """The design with the columns of any instruments after its own."""
        return self._widened if self.instruments else self

    @cached_property
    def _widened(self) -> "Design":
        instruments = self.instruments
        assert instruments
        controls, width = self.terms[: -len(instruments.instrumented)], self.width
        first_stage = replace(
            self,
            terms=[*controls, *instruments.terms],
            factors=self.factors | instruments.factors,
            roles=self.roles | instruments.roles,
            instruments=None,
        )
        start, added = self.exogenous, [x for x in first_stage.spans if x.term not in controls]
        moved = [
            replace(x, start=x.start + width - start, stop=x.stop + width - start) for x in added
        ]
        origin = Origin(self.spans + moved, None, self.names + first_stage.names[start:])
        return replace(first_stage, terms=[*self.terms, *instruments.terms], origin=origin)

    @property
    def exogenous(self) -> int:
        """How many columns come before any instrumented ones."""
        instrumented = self.instruments.instrumented if self.instruments else ()
        return next((x.start for x in self.spans if x.term in instrumented), self.width)

    @cached_property
    def variables(self) -> list[str]:
        """The data columns that the terms read."""
        return self.variables_of(tuple(self.factors))

    @cached_property
    def event(self) -> Event | None:
        return event_among(factor.expression for factor in self.factors.values())

    @property
    def event_columns(self) -> list[str]:
        """The data columns of an event study's cohort and period."""
        return self.variables_of((self.event.key,)) if self.event else []

    @cached_property
    def predictors(self) -> list[str]:
        """The data columns that the terms read, other than an event study's."""
        return self.variables_of(
            tuple(text for text, x in self.factors.items() if x.expression.node is not self.event)
        )

    @cached_property
    def fixed_variables(self) -> set[str]:
        """Those that some term reads which is not random."""
        return {name for x in self.spans if not x.group for name in self.variables_of(x.term)}

    @cached_property
    def factors_reading(self) -> dict[str, list[str]]:
        """For each data column, the factors that read it."""
        found: dict[str, list[str]] = {}
        for text, factor in self.factors.items():
            for name in factor.expression.variables:
                found.setdefault(name, []).append(text)
        return found

    def prepared_factor(self, name: str) -> Factor | None:
        """Return the factor that bands, pools or fills a column, if nothing else reads that."""
        factors = [self.factors[text] for text in self.factors_reading.get(name, ())]
        if factors and all(x.is_auto for x in factors):  # its pairs only pool more
            factors = [max(factors, key=lambda x: x.size)]
        if len(factors) != 1 or not factors[0].levels or factors[0].expression.variables != [name]:
            return None
        is_prepared = any(isinstance(x, Prepared) for x in walk(factors[0].expression.node))
        return factors[0] if is_prepared else None

    @cached_property
    def _spans_with(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {text: [] for text in self.factors}
        for number, span in enumerate(self.spans):
            for text, _ in span.piece:
                found[text].append(number)
        return found

    def involving(self, texts: list[str]) -> tuple["Design", Integers]:
        """Return the part of the design that has any of these factors, and its columns."""
        chosen = [self.spans[k] for k in sorted({k for x in texts for k in self._spans_with[x]})]
        return self.part(chosen), np.concatenate([np.arange(x.start, x.stop) for x in chosen])

    def part(self, spans: list[Span]) -> "Design":
        """Return the design of just these spans, which must be in order."""
        ends = np.cumsum([0, *(span.stop - span.start for span in spans)]).tolist()
        texts = (text for span in spans for text in span.term + tuple(dict(span.piece)))
        factors = {text: self.factors[text] for text in texts}
        groups = {span.group: self.groups[span.group] for span in spans if span.group}
        terms = [span.term for span in spans if span.term or not span.group]
        moved = [replace(span, start=ends[k], stop=ends[k + 1]) for k, span in enumerate(spans)]
        origin = Origin(moved, self.largest_group)
        return Design(
            terms,
            factors,
            self.states,
            self.roles,
            groups=groups,
            ranges=self.ranges,
            origin=origin,
        )

    def bare(self) -> "Design":
        """Return the design without the columns that only offsets, groups and events read."""
        roles = {name: self.roles[name] for name in self.predictors}
        return replace(self, roles=roles, is_bare=True, instruments=None)

    def without(self, unused: Container[Span], keeps: Iterable[str]) -> "Design":
        """Return the design without some spans. It reads only what the others need, and `keeps`."""
        part = self.part([span for span in self.spans if span not in unused])
        roles = {name: self.roles[name] for name in (*part.variables, *keeps)}
        return replace(part, roles=roles, spanned=self.spanned)

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the columns are just x1, x2, ..., as a matrix has them."""
        terms = self.terms[self.intercept :]
        has_levels = any(factor.levels for factor in self.factors.values())
        plain = not (self.spanned or self.absorbed or self.is_penalised or has_levels)
        return plain and terms == [(f"x{j + 1}",) for j in range(len(terms))]

    def label(self, term: Term) -> str:
        """Name a term."""
        if term and isinstance(self.factors[term[0]].encoding, Smooth):  # it names its `by`
            term = term[:1]
        return ":".join(self.factors[text].expression.label for text in term) or "Intercept"

    def variables_of(self, term: Term) -> list[str]:
        """Return the data columns that a term reads."""
        return list(dict.fromkeys(v for f in term for v in self.factors[f].expression.variables))

    def cells(self, span: Span) -> list[tuple[int, ...]]:
        """Return, for each column of a span, which column of each factor it multiplies."""
        kept = [self.factors[text].kept(reduced) for text, reduced in reversed(span.piece)]
        return [cell[::-1] for cell in itertools.product(*kept)]

    @property
    def named_references(self) -> list[int]:
        """The listed columns of levels that the formula names as references."""
        found = []
        for span in self.listed_spans:
            factors = [self.factors[text] for text, _ in span.piece]
            named = [
                (k, x.reference)
                for k, x in enumerate(factors)
                if coding_of(x.expression.node).is_chosen
            ]
            for j, cell in enumerate(self.cells(span) if named else (), span.start):
                found += [j] * any(cell[k] == reference for k, reference in named)
        return found

    def unfolded(self, span: Span, coef: Floats) -> Floats:
        """Return a span's coefficients with an axis for any group, and one for each factor.

        A reference level has zeros.
        """
        factors = [(self.factors[text], reduced) for text, reduced in span.piece]
        levels = [range(self.groups[span.group].size)] if span.group else []
        kept = [*levels, *(factor.kept(reduced) for factor, reduced in factors)]
        full = np.zeros([*map(len, levels), *(factor.size for factor, _ in factors)])
        full[np.ix_(*kept)] = coef[span.start : span.stop].reshape([*map(len, kept)], order="F")
        return full[()]

    def name_in(self, span: Span, cell: tuple[int, ...], first: str | None = None) -> str:
        """Name one of a span's `cells`, perhaps with another name for its first factor."""
        pairs = zip(span.piece, cell, strict=True)
        parts = [self.factors[text].name(k, reduced) for (text, reduced), k in pairs]
        return ":".join([first, *parts[1:]] if first else parts) or "Intercept"

    @cached_property
    def names(self) -> list[str]:
        """The listed columns' names, as formulaic gives them."""
        if self.origin and self.origin.names is not None:
            return self.origin.names
        names = [self.name_in(x, cell) for x in self.listed_spans for cell in self.cells(x)]
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            raise FormulaError(
                f"Two coefficients would both be named {quote(twice[0])}. Rename that column."
            )
        return names

    @cached_property
    def column_terms(self) -> list[Term]:
        """The term to which each listed column belongs."""
        return [span.term for span in self.listed_spans for _ in range(span.start, span.stop)]
