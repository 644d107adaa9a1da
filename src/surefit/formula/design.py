"""The design: what each column of X is, with everything learned from the training rows."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from surefit import limits
from surefit.arrays import Integers
from surefit.errors import DataError, FormulaError, listing, quote, unknown
from surefit.faults import Fault
from surefit.formula.coding import Piece, pieces_of
from surefit.formula.expressions import column_expression
from surefit.formula.parser import Term
from surefit.formula.syntax import Category, Expression
from surefit.formula.transforms import Transform
from surefit.io import Level, Role
from surefit.io.columns import Seen
from surefit.io.spellings import is_written_as, positions_by_spelling


@dataclass(frozen=True)
class Factor:
    """One ingredient of terms: a number, a category, or a transform with several columns."""

    expression: Expression
    levels: tuple[Level, ...] | None = None
    reference: int = 0
    transform: Transform | None = None

    @property
    def splits(self) -> bool:
        """Whether its columns add up to 1, and one can stand for the constant.

        A single level keeps its column, so that it is shown as aliased and does not just vanish.
        """
        if self.levels is not None:
            return len(self.levels) > 1
        return bool(self.transform and self.transform.spans_intercept)

    @property
    def size(self) -> int:
        """The number of its columns, with none left out."""
        return len(self.levels or (self.transform and self.transform.fields) or [0])

    @cached_property
    def positions(self) -> dict[Level, int]:
        """Each level's position, under every spelling of it."""
        return positions_by_spelling(self.levels or ())

    def kept(self, reduced: bool) -> list[int]:
        """Return which of its columns a piece uses."""
        return [k for k in range(self.size) if not (reduced and k == self.reference)]

    def name(self, k: int, reduced: bool) -> str:
        """Name one of its columns."""
        label = self.expression.label
        if self.levels is not None:
            return f"{label}[{'T.' * reduced}{self.levels[k]}]"
        fields = self.transform.fields if self.transform else None
        return f"{label}[{fields[k]}]" if fields else label


@dataclass(frozen=True)
class Span:
    """The consecutive design columns of one piece. The first factor varies fastest."""

    term: Term
    piece: Piece
    start: int
    stop: int


@dataclass(frozen=True)
class Design:
    """It holds no training rows."""

    terms: list[Term]
    factors: dict[str, Factor]
    states: dict[str, Transform]
    roles: dict[str, Role]
    """How to read each column of new data."""
    widest: int = limits.COLUMNS

    @classmethod
    @lru_cache(maxsize=4)
    def of_columns(cls, names: tuple[str, ...], intercept: bool) -> "Design":
        """Return the design whose columns are these data columns."""
        factors = {(e := column_expression(name)).text: Factor(e) for name in names}
        terms: list[Term] = [()] * intercept + [(text,) for text in factors]
        return cls(terms, factors, {}, dict.fromkeys(names, Role.NUMBER), len(terms))

    @cached_property
    def spans(self) -> list[Span]:
        """The pieces of all terms, in column order."""
        spans, start = [], 0
        splits = {text for text, factor in self.factors.items() if factor.splits}
        for term, pieces in zip(self.terms, pieces_of(self.terms, splits), strict=True):
            for piece in pieces:
                size = math.prod(self.factors[text].size - reduced for text, reduced in piece)
                spans.append(Span(term, piece, start, start := start + size))
            if start > self.widest:
                raise self.too_wide(f"The design has over {limits.COLUMNS:,} columns, the limit.")
        return spans

    def too_wide(self, message: str) -> DataError:
        """Add to a complaint about the width the term that takes up the most of it."""
        sizes = {term: math.prod(self.factors[text].size for text in term) for term in self.terms}
        term = max(sizes, key=sizes.__getitem__)
        if sizes[term] <= 2:
            return DataError(f"{message} Use fewer predictors.")
        problem = f"{message} The term {quote(self.label(term))} alone has {sizes[term]:,}."
        advice, names = "Leave it out if it is an ID, or merge its levels.", self.variables_of(term)
        if len(names) > 1:
            return DataError(f"{problem} {advice}", names)
        return Fault(names[0], "Too many levels", problem, advice).error()

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.spans[-1].stop

    @property
    def intercept(self) -> bool:
        """Whether column 0 is all ones."""
        return not self.terms[0]

    @cached_property
    def variables(self) -> list[str]:
        """The data columns that the terms read."""
        return self.variables_of(tuple(self.factors))

    @cached_property
    def factors_reading(self) -> dict[str, list[str]]:
        """For each data column, the factors that read it."""
        found: dict[str, list[str]] = {}
        for text, factor in self.factors.items():
            for name in factor.expression.variables:
                found.setdefault(name, []).append(text)
        return found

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
        ends = np.cumsum([0, *(span.stop - span.start for span in chosen)]).tolist()
        factors = {text: self.factors[text] for span in chosen for text, _ in span.piece}
        part = Design([span.term for span in chosen], factors, self.states, self.roles)
        # The pieces stay as the whole design coded them.
        vars(part)["spans"] = [
            replace(s, start=ends[k], stop=ends[k + 1]) for k, s in enumerate(chosen)
        ]
        return part, np.concatenate([np.arange(span.start, span.stop) for span in chosen])

    def bare(self) -> "Design":
        """Return the design without the columns that only offsets read."""
        return replace(self, roles={name: self.roles[name] for name in self.variables})

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the columns are just x1, x2, ..., as a matrix has them."""
        terms = self.terms[self.intercept :]
        plain = not any(factor.levels for factor in self.factors.values())
        return plain and terms == [(f"x{j + 1}",) for j in range(len(terms))]

    def label(self, term: Term) -> str:
        """Name a term."""
        return ":".join(self.factors[text].expression.label for text in term) or "Intercept"

    def variables_of(self, term: Term) -> list[str]:
        """Return the data columns that a term reads."""
        return list(dict.fromkeys(v for f in term for v in self.factors[f].expression.variables))

    def cells(self, span: Span) -> list[tuple[int, ...]]:
        """Return, for each column of a span, which column of each factor it multiplies."""
        kept = [self.factors[text].kept(reduced) for text, reduced in reversed(span.piece)]
        return [cell[::-1] for cell in itertools.product(*kept)]

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, as formulaic gives them."""
        names = [
            ":".join(
                self.factors[text].name(k, reduced)
                for (text, reduced), k in zip(span.piece, cell, strict=True)
            )
            or "Intercept"
            for span in self.spans
            for cell in self.cells(span)
        ]
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            raise FormulaError(
                f"Two coefficients would both be named {quote(twice[0])}. Rename that column."
            )
        return names

    @cached_property
    def column_terms(self) -> list[Term]:
        """The term to which each column belongs."""
        return [span.term for span in self.spans for _ in range(span.start, span.stop)]


def ordered_levels(expression: Expression, seen: Seen) -> list[Level]:
    """Return the levels that occur, in the order that the data or `C(levels=...)` gives."""
    levels, node = seen.ordered(), expression.node
    if isinstance(node, Category) and node.levels:
        if unlisted := [level for level in levels if level not in node.levels]:
            raise DataError(
                f"{quote(expression.label)} does not list {listing(unlisted)}, which the data has.",
                expression.variables,
            )
        return sorted(levels, key=node.levels.index)
    return levels


def reference_of(expression: Expression, levels: list[Level]) -> int:
    """Return the position of the reference level."""
    node = expression.node
    if not isinstance(node, Category) or node.reference is None:
        return 0
    texts = [str(level) for level in levels]
    if node.reference in levels:
        return levels.index(node.reference)
    matches = [k for k, level in enumerate(levels) if is_written_as(level, str(node.reference))]
    if len(matches) == 1:
        return matches[0]
    raise DataError(
        f"In {quote(expression.label)}: {unknown('level', node.reference, texts)}",
        expression.variables,
    )
