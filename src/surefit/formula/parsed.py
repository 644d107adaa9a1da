"""A parsed formula, and how it is written out again."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from surefit.formula.auto import AutoCall
from surefit.formula.penalised import RandomTerm, SmoothTerm
from surefit.formula.risk import Risk, as_levels
from surefit.formula.syntax import Expression

Term: TypeAlias = tuple[str, ...]
"""The texts of the factors that are multiplied. The intercept has none."""


@dataclass(frozen=True)
class Formula:
    """A formula with its operators expanded."""

    response: Expression
    terms: list[Term]
    """Main effects before interactions, and otherwise as written. Instrumented ones come last."""
    factors: dict[str, Expression]
    offsets: list[Expression]
    mentioned: list[str]
    """Every column named, also in a term that was taken out."""
    only_in_dot: frozenset[str] = frozenset()
    """The columns that enter only as main effects, by a dot."""
    absorbed: tuple[tuple[Expression, ...], ...] = ()
    """The factors after `|`, each with the variables that it combines."""
    smooths: tuple[SmoothTerm, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    groups: dict[str, tuple[Expression, ...]] = field(default_factory=dict)
    """The variables that each random term's group combines."""
    taken_out: frozenset[frozenset[str]] = frozenset()
    """The terms after a minus sign, which `fill` must not bring back as indicators."""
    absent: tuple[tuple[str, str], ...] = ()
    """Each term that was taken out but was not there, after the word before its minus sign."""
    instrumented: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    """Those that are not also controls."""
    slopes: dict[int, tuple[Expression, ...]] = field(default_factory=dict)
    """By the number of an absorbed factor, the numbers that have a slope in each of its levels."""
    risk: Risk | None = None
    auto: AutoCall | None = None

    @property
    def is_conditioned(self) -> bool:
        """Whether its likelihood is a partial one."""
        return self.risk is not None

    @property
    def spanned(self) -> tuple[Term, ...]:
        """The terms that such a likelihood has no use for, as far as other terms contain them."""
        if not self.risk:
            return ()
        used = [x.text for x in map(as_levels, self.risk.strata) if x.text in self.factors]
        return (), *[tuple(used)] * bool(used)

    def left_side(self, response: str) -> str:
        """Write the left side out, given the text of the response."""
        return self.risk.left_side(response) if self.risk else response

    @property
    def grouping(self) -> list[Expression]:
        """The variables that make the absorbed and the random groups."""
        return list(itertools.chain(*self.absorbed, *self.groups.values()))

    @property
    def trends(self) -> list[Expression]:
        """The numbers that have absorbed slopes."""
        return list(itertools.chain(*self.slopes.values()))

    @property
    def controls(self) -> list[Term]:
        """The terms that are not instrumented."""
        return self.terms[: len(self.terms) - len(self.instrumented)]

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        """Return it with other controls."""
        return replace(self, terms=[*sorted(terms, key=len), *self.instrumented])

    def text_of(self, texts: Mapping[str, str] | None = None) -> str:
        """Write the right side out, with any other `texts` for its factors.

        A term is left out if it has a factor that those lack. So are smooths and random terms.
        """
        texts = {text: text for text in self.factors} if texts is None else texts
        terms = [] if () in self.terms or self.absorbed or self.risk else ["0"]
        terms += _texts_of(self.controls, texts) + [offset.text for offset in self.offsets]
        terms += [self.risk.strata_text] if self.risk and self.risk.strata else []
        return " | ".join([" + ".join(terms) or "1", *self.later_parts(texts)])

    def later_parts(self, texts: Mapping[str, str]) -> list[str]:
        """Write what comes after each |."""
        groups = [":".join(x.text for x in each) for each in self.absorbed]
        for f, numbers in self.slopes.items():
            groups[f] += f"[{', '.join(x.text for x in numbers)}]"
        sides = (" + ".join(_texts_of(x, texts)) for x in (self.instrumented, self.instruments))
        return [" + ".join(groups)] * bool(groups) + [" ~ ".join(sides)] * bool(self.instrumented)

    @property
    def variables(self) -> list[str]:
        """The columns that it reads, with any shifted ones under their own names."""
        every = self.response, *self.factors.values(), *self.offsets, *self.grouping, *self.trends
        every += self.risk.expressions if self.risk else ()
        every += self.auto.inputs if self.auto else ()
        return [name for expression in every for name in expression.variables]

    @property
    def is_penalised(self) -> bool:
        return bool(self.smooths or self.random or self.auto)


def _texts_of(terms: Iterable[Term], texts: Mapping[str, str]) -> list[str]:
    return [
        ":".join(texts[x] for x in term) for term in terms if term and texts.keys() >= set(term)
    ]
