"""A categorical variable: one indicator column for each level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Integers, positions_among
from surefit.errors import DataError, listing, quote, unknown
from surefit.formula.syntax import Expression, coding_of
from surefit.formula.terms.base import Encoding
from surefit.formula.terms.codebook import Codebook
from surefit.io import Column, Labels, Level, Numbers
from surefit.io.columns import Seen
from surefit.io.spellings import is_written_as, positions_by_spelling


@dataclass(frozen=True)
class Levels(Encoding):
    """The columns are never written out. A row holds its level's position."""

    levels: tuple[Level, ...]
    reference: int = 0

    kind = "levels"

    @classmethod
    def learn(cls, expression: Expression, seen: Seen, codebook: Codebook) -> "Levels":
        levels = ordered_levels(expression, seen, codebook)
        return cls(tuple(levels), reference_of(expression, levels, codebook))

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def spans_intercept(self) -> bool:
        # A single level keeps its column, so that it is shown as aliased and does not just vanish.
        return self.size > 1

    def suffix(self, column: int, reduced: bool) -> str:
        return f"[T.{self.levels[column]}]" if reduced else f"[{self.levels[column]}]"

    def is_valid(self) -> bool:
        return 0 <= self.reference < self.size == len(set(self.levels))

    @cached_property
    def _positions(self) -> dict[Level, int]:
        return positions_by_spelling(self.levels)

    @cached_property
    def _numbers(self) -> Any:
        return np.array(self.levels)

    def has(self, level: Level) -> bool:
        """Tell whether this is a spelling of one of them."""
        return level in self._positions

    def codes_of(self, column: Column) -> Integers:
        """Like `codes`, for any column. Numbers need not become labels first."""
        is_plain = isinstance(column, Numbers) and column.values.dtype != np.float32
        if isinstance(column, Numbers) and is_plain and type(self.levels[0]) in (int, float):
            codes = positions_among(self._numbers, np.asarray(column.values))
            if self._numbers.dtype.kind != "f" or codes.min(initial=0) >= 0:
                return codes
        return self.codes(column.as_labels())

    def codes(self, labels: Labels) -> Integers:
        """Return each row's position among the levels: -1 if it is missing or unseen."""
        positions = [self._positions.get(level, -1) for level in labels.levels]
        if positions == list(range(len(positions))):
            return labels.codes
        return labels.spread(positions, -1, np.int16 if self.size < 2**15 else np.int32)


def ordered_levels(expression: Expression, seen: Seen, codebook: Codebook) -> list[Level]:
    """Return the levels that occur, in the order that the data or `C(levels=...)` gives.

    Those that a function around the `C()` adds come last.
    """
    levels, coding = seen.ordered(), coding_of(expression.node)
    if not coding.levels:
        return levels
    found = (_position(typed, levels, codebook) for typed in coding.levels)
    listed = dict.fromkeys(levels[k] for k in found if k is not None)
    unlisted = [level for level in levels if level not in listed]
    if unlisted and (coding is expression.node or not listed):
        raise DataError(
            f"{quote(expression.label)} does not list {listing(unlisted)}, which the data has.",
            expression.variables,
        )
    return [*listed, *unlisted]


def reference_of(expression: Expression, levels: list[Level], codebook: Codebook) -> int:
    """Return the position of the reference level."""
    if (reference := coding_of(expression.node).reference) is None:
        return 0
    if (found := _position(reference, levels, codebook)) is not None:
        return found
    raise DataError(
        f"In {quote(expression.label)}: {unknown('level', reference, [*map(str, levels)])}",
        expression.variables,
    )


def _position(typed: Level, levels: list[Level], codebook: Codebook) -> int | None:
    """Find the level that a formula names, by its text, its number or its code."""
    if (typed := codebook.level_for(typed, levels)) in levels:
        return levels.index(typed)
    matches = [k for k, level in enumerate(levels) if is_written_as(level, str(typed))]
    return matches[0] if len(matches) == 1 else None
