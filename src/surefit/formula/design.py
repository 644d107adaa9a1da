"""The design: what each column of X is, with everything learned from the training rows."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from surefit import limits
from surefit.arrays import Integers
from surefit.errors import DataError, FormulaError, quote
from surefit.faults import Fault, absorb_advice
from surefit.formula.coding import Piece, pieces_of
from surefit.formula.expressions import column_expression
from surefit.formula.parser import Term
from surefit.formula.syntax import Expression, Learned
from surefit.formula.terms import Encoding, Levels, Number, Transform
from surefit.formula.terms.grouping import Grouping
from surefit.io import Level, Role


@dataclass(frozen=True)
class Factor:
    """One ingredient of terms: an expression, and how its value becomes columns."""

    expression: Expression
    encoding: Encoding = Number()  # noqa: RUF009 (it is immutable)

    @classmethod
    def of_number(cls, expression: Expression, states: dict[str, Transform]) -> "Factor":
        """A transform with one column is applied with the expression, like any other function."""
        node = expression.node
        if isinstance(node, Learned) and states[node.key].fields:
            return cls(expression, states[node.key])
        return cls(expression)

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


@dataclass(frozen=True)
class Design:
    """It holds no training rows."""

    terms: list[Term]
    factors: dict[str, Factor]
    states: dict[str, Transform]
    roles: dict[str, Role]
    """How to read each column of new data."""
    widest: int = limits.COLUMNS
    absorbed: tuple[Grouping, ...] = ()
    """Factors that have effects but no columns. They take the place of the intercept."""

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
        spans, start = [], 0
        splits = {text for text, factor in self.factors.items() if factor.encoding.spans_intercept}
        coded = pieces_of(self.terms, splits, has_constant=bool(self.absorbed))
        for term, pieces in zip(self.terms, coded, strict=True):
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
        """Whether the model has an intercept, or absorbed effects that hold one."""
        return self.intercept or bool(self.absorbed)

    @property
    def absorbed_sizes(self) -> tuple[int, ...]:
        return tuple(grouping.size for grouping in self.absorbed)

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
        """Return the design without the columns that only offsets and absorbed factors read."""
        return replace(self, roles={name: self.roles[name] for name in self.variables})

    @cached_property
    def is_numbered(self) -> bool:
        """Whether the columns are just x1, x2, ..., as a matrix has them."""
        terms = self.terms[self.intercept :]
        plain = not (self.absorbed or any(factor.levels for factor in self.factors.values()))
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
