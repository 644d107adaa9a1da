"""What a function that learns is applied to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.parts import Parts
from surefit.formula.frame import Frame
from surefit.formula.syntax import Learned, Prepared, roles
from surefit.formula.terms import States
from surefit.formula.terms.banding import BandTotals, Outcome
from surefit.formula.terms.codebook import Codebook, codebook_of
from surefit.io import Column, Labels, Level, Numbers
from surefit.io.columns import whole_where_possible
from surefit.io.values import RepeatedValues, Tally, Values


@dataclass(frozen=True)
class Operand:
    """What a function is applied to, on the rows that count and have a value for it."""

    frames: Parts[Frame]
    node: Learned | Prepared
    states: States
    outcome: Outcome | None = None

    def _column(self, frame: Frame) -> Column:
        frame = frame.knowing(self.states)
        if isinstance(self.node, Learned):
            return Numbers(frame.operand_of(self.node))
        return frame.prepared_from(self.node)

    def _known(self, frame: Frame, values: Any) -> Any:
        gaps = frame.among_counted(frame.gaps(self.node.operand)) > 0
        return frame.among_counted(values)[~gaps] if gaps.any() else frame.among_counted(values)

    @cached_property
    def has_levels(self) -> bool:
        return bool(self.frames.run(lambda frame: int(isinstance(self._column(frame), Labels))))

    @property
    def are_codes(self) -> bool:
        """Whether it is numbers that were written as codes are, such as 00420."""
        return bool(self.frames.run(lambda f: [getattr(self._column(f), "ambiguity", None)])[0])

    @cached_property
    def has_gaps(self) -> bool:
        return bool(
            self.frames.run(lambda f: int(f.flagged(f.gaps(self.node.operand)) is not None))
        )

    @property
    def pooled(self) -> str | None:
        return getattr(self.states.get(getattr(self.node.operand, "key", "")), "other", None)

    @property
    def codebook(self) -> Codebook:
        return codebook_of(self.states, next(iter(dict(roles(self.node))), None))

    def numbers(self) -> Values:
        def own(frame: Frame) -> Floats:
            return np.asarray(
                self._known(frame, getattr(self._column(frame), "values", None)), float
            )

        if self.frames.run(lambda frame: frame.repeats is not None):
            return RepeatedValues(
                self.frames.run(lambda f: Tally.of(own(f), self._known(f, f.repeats)))
            )
        return Values(self.frames.map(own))

    def band_totals(self, band_of: Callable[[Floats], Integers], bands: int) -> BandTotals:
        def own(frame: Frame) -> BandTotals:
            assert self.outcome
            values = np.asarray(getattr(self._column(frame), "values", None), float)
            repeats = np.ones(len(values)) if frame.repeats is None else frame.repeats
            columns = values, repeats, *self.outcome.of_rows(frame.knowing(self.states))
            x, repeats, y, weights, exposure, trials = (self._known(frame, x) for x in columns)
            total: Any = partial(np.bincount, band_of(x), minlength=bands)
            actual, exposure = weights * y, weights * exposure
            squares = [total(x / repeats) for x in (actual**2, actual * exposure, exposure**2)]
            return BandTotals(
                total(repeats * trials), total(exposure), total(actual), np.array(squares)
            )

        return self.frames.run(own)

    def counts(self) -> Counter[Level]:
        def own(frame: Frame) -> tuple[Any, ...]:
            labels = self._column(frame).as_labels()
            repeats = None if frame.repeats is None else self._known(frame, frame.repeats)
            rows = np.bincount(self._known(frame, labels.codes), repeats, len(labels.levels))
            return +Counter(dict(zip(labels.levels, rows.tolist(), strict=True))), [
                labels.levels * labels.declared
            ]

        counts, orders = self.frames.run(own)
        is_declared = set(counts) <= set(orders[0])
        levels = [x for x in orders[0] if x in counts] if is_declared else sorted(counts)
        return Counter({level: counts[level] for level in whole_where_possible(levels)})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"frames": None}  # a task must not carry all the parts
