"""A categorical variable: one indicator column for each level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Integers, positions_among
from surefit.errors import DataError, listing, quote, unknown
from surefit.formula.syntax import Category, Expression
from surefit.formula.terms.base import Encoding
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
    def learn(cls, expression: Expression, seen: Seen) -> "Levels":
        levels = ordered_levels(expression, seen)
        return cls(tuple(levels), reference_of(expression, levels))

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
