"""The two kinds of column that a model uses: numbers and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from surefit.arrays import Flags, Integers

Level: TypeAlias = str | int | float | bool


class Role(Enum):
    """How a model wants to read a column."""

    AUTO = "auto"
    """Numbers if it holds numbers, else labels."""
    NUMBER = "number"
    FLAG = "boolean"
    """A number that was true or false in training, which SQL needs to know."""
    LEVELS = "levels"
    """As typed: the formula says that these are categories."""
    TEXT = "text"
    """Labels that are compared with the text levels of a fitted model."""


@dataclass(frozen=True)
class Numbers:
    """Any real dtype, often a view of the caller's memory. NaN is missing."""

    values: Any
    boolean: bool = False
    doubt: str | None = None
    """Why these numbers may have been meant as categories."""

    def missing(self) -> Flags | None:
        """Flag the missing rows, or return None if there are none."""
        if self.values.dtype.kind != "f" or not np.isnan(self.values.min(initial=0.0)):
            return None
        flags: Flags = np.isnan(self.values)
        return flags

    def as_labels(self) -> "Labels":
        """Treat each distinct number as a level."""
        codes, distinct = pd.factorize(self.values)
        if distinct.dtype == np.float32:  # 0.1 must be the same level as it is in float64
            distinct = distinct.astype(str).astype(np.float64)
        levels = distinct.astype(bool).tolist() if self.boolean else distinct.tolist()
        return Labels(codes.astype(np.int32), levels)


@dataclass(frozen=True)
class Labels:
    """Row i holds `levels[codes[i]]`, or is missing where the code is -1."""

    codes: Integers
    levels: list[Level]
    declared: bool = False
    """Whether the user chose the order of the levels."""

    def missing(self) -> Flags | None:
        """Flag the missing rows, or return None if there are none."""
        return self.codes < 0 if self.codes.min(initial=0) < 0 else None

    def present(self, rows: Flags | None) -> list[Level]:
        """Return the levels that occur in these rows, in declared order or else sorted."""
        seen = np.zeros(len(self.levels) + 1, bool)
        for start in range(0, len(self.codes), 65_536):  # the first rows usually have them all
            part = slice(start, start + 65_536)
            seen[self.codes[part] if rows is None else self.codes[part][rows[part]]] = True
            if seen[:-1].all():
                break
        levels = [level for level, occurs in zip(self.levels, seen[:-1], strict=True) if occurs]
        return whole_where_possible(levels if self.declared else sorted(levels))

    def spread(self, by_level: Sequence[Any], missing: Any, dtype: Any = None) -> Any:
        """Give each row the value of its level."""
        return np.array([*by_level, missing], dtype)[self.codes]

    def renamed(self, names: Sequence[Level | None]) -> "Labels":
        """Give the levels new names. Those named alike merge, and None makes rows missing."""
        levels = [name for name in dict.fromkeys(names) if name is not None]
        if len(levels) == len(names):
            return Labels(self.codes, levels, self.declared)
        position: dict[Level | None, int] = {level: k for k, level in enumerate(levels)}
        codes = self.spread([position.get(name, -1) for name in names], -1, np.int32)
        return Labels(codes, levels, self.declared)


Column: TypeAlias = Numbers | Labels


def whole_where_possible(levels: list[Level]) -> list[Level]:
    """Name levels 1, 2, 3, although one missing value turns them into floats in pandas."""
    if all(isinstance(x, float) and x.is_integer() and abs(x) < 2**53 for x in levels):
        return [int(level) for level in levels]
    return levels
