"""What a model knows of its training rows, for drift, reasons and a rating table without them.

A fit keeps an `Excerpt` in memory. The `Sketch` is made from that when it is first needed, and
only the sketch is ever saved.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surefit.arrays import Integers, spread
from surefit.faults import Fault
from surefit.formula.frame import Frame
from surefit.formula.ranges import Range
from surefit.formula.syntax import Expression
from surefit.io import Column, Labels, Level, Role, Table
from surefit.io.completed import end_to_end
from surefit.io.lazy_columns import LazyColumn
from surefit.io.subset import taken
from surefit.model.grid import with_predictors
from surefit.model_frame.frame import ModelFrame, Part

MOST_ROWS, MOST_VALUES, MOST_COLUMNS = 20_000, 1_000_000, 500


@dataclass(frozen=True)
class Shares:
    """How the rows are spread over a number's bands or a factor's common levels."""

    shares: list[float]
    """Of each band, or of each level and then of all the others. That of the gaps is last."""
    breaks: list[float] | None = None
    levels: list[Level] | None = None
    range: Range | None = None
    """Rounded outwards."""
    bulk: Range | None = None
    """Round values that have nearly all the rows between them."""
    is_whole: bool = False
    unnamed: float = 0.0
    """The share of the rows whose level the model does not name, as it does not a pooled one."""

    def is_valid(self) -> bool:
        known = self.levels if self.breaks is None else self.breaks
        numbers = [*self.shares, *(self.breaks or ()), *(self.range or ()), *(self.bulk or ())]
        is_finite = all(map(math.isfinite, numbers)) and min(self.shares, default=0) >= 0
        rises = (self.breaks or []) == sorted(self.breaks or [])
        return known is not None and len(self.shares) == len(known) + 2 and is_finite and rises


@dataclass(frozen=True)
class Sketch:
    rows: int
    """How many it was made from, or under unequal weights how many those are worth."""
    variables: dict[str, Shares]
    link: Shares | None = None
    """Of the linear predictor, without any exposure."""
    means: dict[str, float] = field(default_factory=dict)
    """What each term adds to the linear predictor, on average."""
    base: dict[str, float] = field(default_factory=dict)
    """The rating table's base: each factor's position among its levels, and each number's value."""
    at_base: dict[str, float] = field(default_factory=dict)
    """For a scorecard, what each term adds there."""
    counts_claims: bool = True
    """Whether any exposure could be a number of claims."""


class Excerpt(Table):
    """A copy of some rows from all over the training table, with any that the fit left out."""

    sketch: Sketch | None = None

    def __init__(self, pieces: list[tuple[int, dict[str, Column]]], is_sample: bool) -> None:
        self.pieces, self.names, self.is_sample = pieces, list(pieces[0][1]), is_sample

    @classmethod
    def of(cls, sample: ModelFrame) -> "Excerpt":
        """Take them from the rows that meet any condition."""
        spec = sample.spec
        names = list(spec.extras.beside(spec.response_roles | spec.design.roles))
        share = min(MOST_ROWS, max(MOST_VALUES // len(names), 1000)) / sample.row_counts.chosen

        def task(part: Part) -> tuple[int, dict[str, Column]]:
            frame = with_predictors(part, spec.design, list(spec.design.roles))
            rows = _some_rows(frame, spec.extras.condition, share)
            return len(rows), {x: _copied(frame.columns[x], rows) for x in names}

        return cls(sample.parts.listed(task), share < 1)

    @property
    def height(self) -> int:
        return sum(height for height, _ in self.pieces)

    def fetch(self, names: list[str]) -> list[Any]:
        return list(self.read(dict.fromkeys(names, Role.AUTO)).values())

    def try_read(self, roles: Mapping[str, Role]) -> dict[str, Column | Fault]:
        return {name: end_to_end([own[name] for _, own in self.pieces], name) for name in roles}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickle must not carry off training rows


def _some_rows(frame: Frame, condition: Expression | None, share: float) -> Integers:
    """Where columns stay in their file, spare it a pass if enough rows are at hand."""
    height, rows = frame.table.height, None
    for values in (getattr(column, "values", None) for column in frame.columns.values()):
        rows = values.cursor.cached if isinstance(values, LazyColumn) else rows
    if rows is not None and len(rows) < min(share, 1) * height / 2:
        rows = None
    if condition:
        chosen = frame.numbers(condition) != 0
        height = int(chosen.sum())
        rows = np.flatnonzero(chosen) if rows is None else rows[chosen[rows]]
    size = math.ceil(share * height)
    return spread(height, size) if rows is None else rows[spread(len(rows), size)]


def _copied(column: Column, rows: Integers) -> Column:
    """Of very many levels, keep just those that occur."""
    column = taken(column, rows)
    if not (isinstance(column, Labels) and len(column.levels) > MOST_ROWS):
        return column
    used, codes = np.unique(np.append(column.codes, -1), return_inverse=True)
    return replace(column, codes=codes[:-1] - 1, levels=[column.levels[k] for k in used[1:]])
