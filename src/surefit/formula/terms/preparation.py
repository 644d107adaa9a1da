"""Functions that change a column before it is coded: `fill`, `lump` and `recode`."""

import difflib
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.errors import listing, quote
from surefit.formula.terms.banding import BandTotals, Outcome
from surefit.formula.terms.codebook import Codebook
from surefit.formula.terms.options import BadOption, Unsuitable, whole_option
from surefit.io import Column, Labels, Level, Numbers
from surefit.io.columns import code_text
from surefit.io.spellings import (
    is_written_as,
    number_in,
    positions_by_spelling,
)
from surefit.io.values import Values
from surefit.sql.arithmetic import Arithmetic

AS_IT_IS = " (as it is)"


class Operand(Protocol):
    """What a preparation may ask about its operand on the training rows."""

    @property
    def has_levels(self) -> bool: ...
    @property
    def has_gaps(self) -> bool: ...
    @property
    def pooled(self) -> str | None:
        """The level that new ones go to, if it has one."""

    @property
    def codebook(self) -> Codebook: ...
    def numbers(self) -> Values: ...
    def counts(self) -> Counter[Level]:
        """Count the rows of each level, in the levels' order."""

    @property
    def outcome(self) -> Outcome | None:
        """The response, where a function may learn from it."""

    def band_totals(self, band_of: Callable[[Floats], Integers], bands: int) -> BandTotals:
        """Total the response in some bands of the numbers."""


class Preparation(ABC):
    """Turns one column into another, by what it learned from the training rows.

    Each kind is a dataclass of plain values, which is also its saved form.
    """

    kind: ClassVar[str]
    gives_levels: ClassVar[bool] = True
    takes_levels: ClassVar[bool] = False

    @abstractmethod
    def apply(self, column: Column, gaps: Flags) -> Column:
        """Prepare a column. `gaps` flags the rows in which it has no value."""

    @abstractmethod
    def of_one(self, value: Any) -> Any:
        """Prepare one value, which is None if it is missing."""

    @abstractmethod
    def sql(self, sql: Arithmetic, x: str, is_gap: str) -> str:
        """Write the SQL that prepares `x`, given the condition under which that is missing."""

    def is_valid(self) -> bool:
        """Tell whether the fields, as read from a saved model, make sense."""
        return True


@dataclass(frozen=True)
class Regrouping(Preparation):
    """What `lump` and `recode` learn, and `fill` for levels.

    Each of the `sources` becomes its target. Any other level goes to `other`, and a gap to
    `missing`.
    """

    sources: tuple[Level, ...]
    targets: tuple[str, ...]
    other: str | None = None
    missing: str | None = None

    kind, takes_levels = "regrouping", True

    @classmethod
    def lumping(cls, x: Operand, least: Any = None) -> "Regrouping":
        if least is None:
            raise BadOption("give the fewest rows that a level of its own needs, as in lump(g, 30)")
        fewest, counts = whole_option("the number of rows", least, 1, 2**53), x.counts()
        kept = tuple(level for level, rows in counts.items() if rows >= fewest)
        if not kept:
            raise Unsuitable(f"no level has {fewest:,} rows")
        return cls._keeping(
            kept, counts, _unused("other", kept) if len(kept) < len(counts) else None
        )

    @classmethod
    def pooling(cls, x: Operand, k: Any = None, least: int = 2) -> "Regrouping":
        """For `auto`, pool levels of under `least` rows with new ones, and give any gaps a level.

        `k` only tells apart the coarser poolings of one factor.
        """
        counts = x.counts()
        kept = tuple(level for level, rows in counts.items() if rows >= least)
        other = _unused("other", kept)
        missing = _unused("missing", kept) if x.has_gaps else other
        return replace(cls._keeping(kept, counts, other), missing=missing)

    @classmethod
    def _keeping(
        cls, kept: tuple[Level, ...], every: Iterable[Level], other: str | None
    ) -> "Regrouping":
        """A rare "100" must not pass for another spelling of a common "0100"."""
        spellings, own = positions_by_spelling(kept), set(kept)
        alike = tuple(x for x in every if x not in own and x in spellings)
        return cls(kept + alike, (*map(str, kept), *[str(other)] * len(alike)), other)

    def coarser(self, names: Container[Level]) -> "Regrouping":
        """Return it with just these names, and all the others in its pool."""
        own = {x: name for x, name in zip(self.sources, self.targets, strict=True) if name in names}
        missing = self.missing if self.missing in names else self.other
        return replace(self._keeping(tuple(own), self.sources, self.other), missing=missing)

    @classmethod
    def recoding(cls, x: Operand, groups: Any = None) -> "Regrouping":
        if not (isinstance(groups, dict) and groups):
            raise BadOption('give the new names, as in recode(g, {"a": "north", "b": "north"})')
        levels = list(x.counts())
        # Where numbers become numbers, a labelled level that is not named keeps its own.
        codes = x.codebook.code_of if are_numbers(groups) else {}
        groups = _with_labels(groups, x.codebook, levels, keeps_codes=bool(codes))
        has_text = not levels or isinstance(levels[0], str)
        positions = positions_by_spelling(levels)

        def levels_named(key: Any) -> list[Level]:
            if key in positions:
                return [levels[positions[key]]]
            return [level for level in levels if is_written_as(level, str(key))]

        if not any(map(levels_named, groups)):
            raise Unsuitable(f"none of those is among its levels, which are {listing(levels)}")
        targets = {
            level: code_text(codes[level]) if level in codes else str(level) for level in levels
        }
        unseen: dict[Level, str] = {}  # levels that only new data may have
        for key, name in groups.items():
            if own := levels_named(key):
                targets |= dict.fromkeys(own, _name_of(name))
                continue
            others = [str(x) for x in levels if has_text and x not in groups]
            is_word = not any(map(str.isdigit, str(key)))  # Zone 12 is no slip for Zone 1
            if is_word and (near := difflib.get_close_matches(str(key), others, 1, 0.85)):
                raise Unsuitable(f"it has no level {quote(key)}, but has {quote(near[0])}")
            level = str(key) if has_text else number_in(str(key))
            if level is not None:
                unseen[level] = _name_of(name)
        targets |= unseen
        scores = {level: number_in(name) for level, name in targets.items()}
        if None not in scores.values():  # so that 0 is the reference, and 1 the event
            targets = {x: targets[x] for x in sorted(scores, key=lambda x: scores[x] or 0.0)}
        return cls(tuple(targets), tuple(targets.values()))

    @cached_property
    def gives_scores(self) -> bool:
        """Whether its levels are all numbers."""
        return all(number_in(str(name)) is not None for name in self.names)

    @cached_property
    def names(self) -> list[Level]:
        """The levels that it gives, in order."""
        every = *self.targets, self.other, self.missing
        return list(dict.fromkeys(name for name in every if name is not None))

    @cached_property
    def _name_set(self) -> set[Level]:
        return set(self.names)

    @cached_property
    def by_spelling(self) -> dict[Level, str]:
        return {x: self.targets[k] for x, k in positions_by_spelling(self.sources).items()}

    def is_valid(self) -> bool:
        return len(self.sources) == len(self.targets) == len(set(self.sources))

    def apply(self, column: Column, gaps: Flags) -> Column:
        labels = column.as_labels()
        own = [*map(self.of_one, labels.levels)]
        names = list(dict.fromkeys([*self.names, *own]))
        positions = {name: k for k, name in enumerate(names)}
        codes = labels.spread([positions[name] for name in own], -1, np.int32)
        codes = np.where(gaps, positions.get(self.missing, -1), codes)
        return Labels(codes.astype(np.int32), names, True)

    def of_one(self, value: Any) -> Any:
        """A level that has nowhere to go gets a name that no model has, and that shows it."""
        if value is None:
            return self.missing
        found = self.by_spelling.get(value, self.other)
        if found is not None:
            return found
        return f"{value}{AS_IT_IS}" if str(value) in self._name_set else str(value)

    def without(self, levels: Container[Level]) -> "Regrouping":
        """Return it as if it had never met these levels."""
        kept = [k for k, source in enumerate(self.sources) if source not in levels]
        sources, targets = tuple(self.sources[k] for k in kept), [self.targets[k] for k in kept]
        return replace(self, sources=sources, targets=tuple(targets))

    def after(self, inner: "Regrouping") -> "Regrouping":
        """Return the one regrouping that does `inner` and then this."""
        other = self.other if inner.other is None else self.of_one(inner.other)
        targets = tuple(map(self.of_one, inner.targets))
        return Regrouping(inner.sources, targets, other, self.of_one(inner.missing))

    def sql(self, sql: Arithmetic, x: str, is_gap: str) -> str:
        targets = {key: sql.text(name) for key, name in self.by_spelling.items()}
        found = sql.lookup(x, targets) if self.sources else "NULL"
        if self.other:
            found = f"COALESCE({found}, {sql.text(self.other)})"
        return sql.when(is_gap, "NULL" if self.missing is None else sql.text(self.missing), found)


@dataclass(frozen=True)
class MeanFilling(Preparation):
    """What `fill` learns for a number. If it `had_gaps`, the design also has a `GapIndicator`."""

    mean: float
    had_gaps: bool

    kind, gives_levels = "mean filling", False

    def is_valid(self) -> bool:
        return math.isfinite(self.mean)

    def apply(self, column: Column, gaps: Flags) -> Column:
        assert isinstance(column, Numbers)
        return Numbers(np.where(gaps, self.mean, column.values)) if gaps.any() else column

    def of_one(self, value: Any) -> Any:
        return self.mean if value is None else value

    def sql(self, sql: Arithmetic, x: str, is_gap: str) -> str:
        return sql.when(is_gap, sql.real(sql.number(self.mean)), x)


@dataclass(frozen=True)
class GapIndicator(Preparation):
    """1 where a value is missing, and 0 elsewhere."""

    kind, gives_levels, takes_levels = "gap indicator", False, True

    @classmethod
    def learn(cls, x: Operand) -> "GapIndicator":
        return cls()

    def apply(self, column: Column, gaps: Flags) -> Column:
        return Numbers(gaps * 1.0, boolean=True)

    def of_one(self, value: Any) -> Any:
        return float(value is None)

    def sql(self, sql: Arithmetic, x: str, is_gap: str) -> str:
        return sql.flag(is_gap)


def filling(x: Operand) -> Preparation:
    """Gaps become a level of their own, or for a number its mean."""
    if not x.has_levels:
        return MeanFilling(x.numbers().mean, x.has_gaps)
    levels = tuple(x.counts())
    missing = x.pooled if x.pooled and not x.has_gaps else _unused("missing", levels)
    return Regrouping(levels, tuple(map(str, levels)), missing=missing)


def are_numbers(groups: Any) -> bool:
    """Tell whether a recoding takes numbers to numbers."""
    pairs = groups.items() if isinstance(groups, dict) else ()
    return bool(pairs) and all(isinstance(x, int | float) for pair in pairs for x in pair)


def _with_labels(
    groups: dict[Any, Any], codebook: Codebook, levels: list[Level], keeps_codes: bool
) -> dict[Any, Any]:
    """Put labels for codes. A code that becomes another joins that level, if it stays."""
    labelled = {codebook.level_for(key, levels): name for key, name in groups.items()}
    for key, name in groups.items() if not keeps_codes else ():
        level, joined = codebook.level_for(key, levels), codebook.level_for(name, levels)
        if level != key and joined not in labelled:
            labelled[level] = joined
    return labelled


def _name_of(target: Any) -> str:
    if target is None:
        raise BadOption("a level cannot become None. Mark it as missing when the data is read")
    return str(target)


def _unused(name: str, levels: tuple[Level, ...]) -> str:
    """Put a name in parentheses until it is none of the levels."""
    return _unused(f"({name})", levels) if name in levels else name
