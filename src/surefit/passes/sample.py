"""The rows of a fit, with the recipe that made them and the table that they came from."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from surefit.arrays import Flags, Integers, Selection, Torch, spread
from surefit.errors import quote
from surefit.families import Likelihood
from surefit.faults import Fault
from surefit.formula.builder import Builder
from surefit.formula.design import Design
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame, is_whole_matrix
from surefit.formula.parser import Term
from surefit.formula.syntax import Expression
from surefit.io import ArrayTable, Level, Role, Table
from surefit.matrix import Matrix, Stacked
from surefit.passes.device import device_of, on_device
from surefit.passes.rows import Block, HeldRows, Rows, block_rows_for
from surefit.passes.weights import FREQUENCY, PRIOR, SAMPLING, Weighting
from surefit.runners.parts import Parts


@dataclass(frozen=True)
class Recipe:
    """All that is needed to turn a table into a model's rows again."""

    formula: str
    response: Expression
    response_roles: dict[str, Role]
    design: Design
    offsets: list[Expression]
    extras: Extras
    likelihood: Likelihood
    classes: tuple[Level, ...] | None
    weighting: Weighting = field(default_factory=Weighting)
    fractional: bool = False
    """Whether the family is for whole counts and the response is not, as robust errors allow."""

    @property
    def is_pseudolikelihood(self) -> bool:
        """Whether the family only supplies the estimating equations, so that AIC has no meaning."""
        return self.fractional or self.weighting.kind == SAMPLING

    @property
    def precisions(self) -> str | None:
        """The column of weights, if they are of the kind that divides a row's variance."""
        return self.extras.weights if self.weighting.kind == PRIOR else None

    @property
    def lines(self) -> int:
        """How many linear predictors each row has. Each has all the design's columns."""
        return self.likelihood.family.lines or 1

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names."""
        if not (self.likelihood.family.lines and self.classes):
            return self.design.names
        return [f"{label}:{name}" for label in self.classes[1:] for name in self.design.names]

    @cached_property
    def column_terms(self) -> list[Term]:
        """The term to which each coefficient belongs."""
        return self.design.column_terms * self.lines

    def variables_of(self, columns: Iterable[int]) -> list[str]:
        """Return the data columns behind some coefficients."""
        return [name for j in columns for name in self.design.variables_of(self.column_terms[j])]

    @property
    def is_of_all_columns(self) -> bool:
        """Whether the formula is just a dot, as it is for `fit_arrays`."""
        return "".join(self.formula.split()).endswith(("~.", "~0+."))

    @property
    def has_offset(self) -> bool:
        """Whether anything is added to the linear predictor."""
        return bool(self.offsets) or bool(self.extras.given.keys() & {"offset", "exposure"})

    def predictor_roles(self, table: Table) -> dict[str, Role]:
        """Return the columns to read for the linear predictor."""
        roles = dict(self.design.roles)
        if isinstance(table, ArrayTable) and is_whole_matrix(self.design, table):
            roles = dict.fromkeys(table.unfinite_predictors(), Role.NUMBER)
        extras = (self.extras.offset, self.extras.exposure)
        return roles | {x: Role.NUMBER for x in extras if x is not None and x not in roles}


@dataclass(frozen=True)
class Part:
    """Some of a table: its columns, and those of its rows that count."""

    frame: Frame
    rows: HeldRows

    @property
    def positions(self) -> Integers:
        """Where the rows are in the frame."""
        return np.arange(self.rows.height) if self.rows.index is None else self.rows.index

    def take(self, positions: Integers) -> "Part":
        """Return it with only some of the rows."""
        return Part(self.frame, self.rows.take(positions))


class Census(NamedTuple):
    """How many rows there are, and what became of them. It merges."""

    height: int
    complete: int
    counted: int
    missing: Counter[str]
    """How many values each column lacks."""

    @classmethod
    def of(cls, frame: Frame) -> "Census":
        height = frame.table.height
        sizes = (
            height if x is None else np.count_nonzero(x) for x in (frame.complete, frame.counted)
        )
        missing = {name: int(np.count_nonzero(flags)) for name, flags in frame.missing.items()}
        return cls(height, *map(int, sizes), Counter(missing))  # type: ignore[call-arg, arg-type]

    def mostly_missing(self, names: Container[str]) -> list[Fault]:
        """Find those of some columns that cost a fit over half of its rows."""
        advice = "Every such row is dropped, so leave the column out."
        return [
            Fault(
                name,
                "Mostly missing",
                f"Column {quote(name)} lacks {n:,} of {self.height:,} values.",
                advice,
            )
            for name, n in self.missing.items()
            if n > self.height / 2 and name in names
        ]


@dataclass(frozen=True)
class Sample:
    """The rows that count, and the parts of the table that they came from."""

    recipe: Recipe
    parts: Parts[Part]
    rows: Rows
    census: Census
    strata: tuple[Level, ...] = ()
    """The levels that the blocks' `strata` number."""

    @cached_property
    def nobs(self) -> int:
        """The number of rows, each counted as often as a frequency weight repeats it."""
        if self.recipe.weighting.kind != FREQUENCY:
            return self.rows.height
        return round(self.rows.coarse().run(lambda block: float(block.repeats.sum())))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.parts.listed(lambda part: part.rows.height))]

    def cut(self, values: Any) -> list[Any]:
        """Give each part its share of an array with one entry per row."""
        return [values[start:stop] for start, stop in itertools.pairwise(self._starts)]

    def collect(self, task: Callable[[Part], Any]) -> Any:
        """Run a task that gives one value for each row of a part."""
        found = self.parts.listed(task)
        return found[0] if len(found) == 1 else np.concatenate(found)

    def where(self, flags: Flags) -> "Sample":
        """Return just the flagged rows."""
        parts = self.parts.map(lambda part, own: part.take(np.flatnonzero(own)), self.cut(flags))
        return replace(self, parts=parts, rows=self.rows.where(flags))

    def thinned(self, most: int) -> "Sample":
        """Return at most this many rows, from all over the table."""
        if self.rows.height <= most:
            return self
        flags = np.zeros(self.rows.height, bool)
        flags[spread(len(flags), most)] = True
        return self.where(flags)

    @property
    def positions(self) -> Integers:
        """Where the rows are in the table."""
        own = self.parts.listed(lambda part: (part.positions, part.frame.table.height))
        starts = itertools.accumulate((height for _, height in own), initial=0)
        return np.concatenate([at + start for (at, _), start in zip(own, starts, strict=False)])

    @property
    def labels(self) -> "pd.Index[Any]":
        """What the user calls the rows."""
        first, *rest = self.parts.listed(lambda part: part.frame.table.labels(part.positions))
        return first.append(rest) if rest else first

    def locate(self, row: int) -> str:
        """Name one of the rows in a message."""
        number = bisect.bisect(self._starts, row) - 1
        row -= self._starts[number]
        return self.parts.only([number]).run(lambda p: p.frame.table.locate(p.positions[row]))


def rows_of(
    frame: Frame,
    design: Design,
    builder: Builder,
    vectors: Sequence[Any],
    lines: int | None = None,
    device: Torch | None = None,
) -> HeldRows:
    """Return the frame's counted rows. `vectors` are a `Block`'s, for all the frame's rows."""
    if device := device or device_of(frame.table):
        vectors = [None if part is None else frame.table.original(part) for part in vectors]
    plain = builder.build

    def build(selection: Selection) -> Matrix:
        return Stacked(plain(selection), lines) if lines else plain(selection)

    def fetch(selection: Selection) -> Block:
        y, *others = (None if part is None else part[selection] for part in vectors)
        y = y.astype(np.float64) if isinstance(y, np.ndarray) and y.dtype == np.int8 else y
        return Block(lambda: build(selection), y, *others)

    index = None if frame.counted is None else np.flatnonzero(frame.counted)
    height = frame.table.height if index is None else len(index)
    width, stored = design.width * (lines or 1), builder.stored + (lines or 0) ** 2
    size = block_rows_for(height, width, stored, builder.in_place and index is None and not lines)
    rows = HeldRows(fetch, height, width, stored, size, index, builder.compiled, builder.handy)
    return on_device(rows, device, frame.table) if device and height else rows
