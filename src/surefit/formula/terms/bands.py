"""What `cut` makes of a number."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.formula.terms.banding import best_bands, fine_breaks
from surefit.formula.terms.options import BadOption, real_option, whole_option
from surefit.formula.terms.preparation import Operand, Preparation
from surefit.io import Column, Labels, Level, Numbers
from surefit.io.spellings import as_typed, in_float32
from surefit.sql.arithmetic import Arithmetic
from surefit.wording import say, worded

LEAST_SHARE = 0.05
_WAYS = {None: [0], False: [0], "up": [1], "down": [-1], True: [1, -1]}


@dataclass(frozen=True)
class Bands(Preparation):
    """What `cut` learns. The first band and the last are open, so that every number is in one."""

    breaks: tuple[float, ...]
    right: bool
    """Whether a band includes its upper break, and not its lower one."""

    kind = "bands"

    @classmethod
    def learn(
        cls,
        x: Operand,
        breaks: Any = None,
        quantiles: Any = None,
        right: Any = True,
        auto: Any = False,
        monotone: Any = None,
        least: Any = None,
    ) -> "Bands":
        are_flags = isinstance(right, bool) and isinstance(auto, bool)
        if not (are_flags and (breaks is not None) + (quantiles is not None) + auto == 1):
            raise BadOption("give a list of breaks, or else quantiles=5 or the like, or auto=True")
        if auto:
            return cls._chosen(x, right, monotone, LEAST_SHARE if least is None else least)
        if monotone is not None or least is not None:
            raise BadOption("monotone= and least= go with auto=True")
        if quantiles is not None:
            values, number = x.numbers(), whole_option("quantiles", quantiles, 2, 1000)
            found = set(map(as_typed, values.quantiles(np.arange(1, number) / number).tolist()))
            # A break at the extreme value would leave the band beyond it empty.
            inner = found - {as_typed(values.high if right else values.low)}
            return cls(tuple(sorted(inner or found)), right)
        if not isinstance(breaks, list) or not breaks:
            raise BadOption("put the breaks in a list. For bands of equal counts, give quantiles=")
        given = tuple(real_option("a break", each) for each in breaks)
        if given != tuple(sorted(set(given))):
            raise BadOption("the breaks must rise")
        # A break beyond the data, such as 0 or 100 for an age, must not close the outer band.
        values = x.numbers()
        low, high = as_typed(values.low), as_typed(values.high)
        within = tuple(at for at in given if (low <= at < high if right else low < at <= high))
        return cls(within or given, right)

    @classmethod
    def _chosen(cls, x: Operand, right: bool, monotone: Any, least: Any) -> "Bands":
        if not (isinstance(monotone, str | bool | None) and monotone in _WAYS):
            raise BadOption('monotone= takes "up", "down", or True for either')
        if (least := real_option("least", least)) <= 0:
            raise BadOption("least= takes a share of the rows, such as 0.05, or a number of them")
        if not x.outcome:
            raise BadOption(
                "auto=True is for the predictors of a model whose response has an order. Give "
                "the breaks, or quantiles="
            )
        fine = cls(tuple(fine_breaks(x.numbers(), x.outcome).tolist()), right)
        totals = x.band_totals(fine.codes, len(fine.breaks) + 1)
        rows = least * totals.rows.sum() if least < 1 else least
        starts = best_bands(totals, x.outcome, rows, _WAYS[monotone])
        return cls(tuple(fine.breaks[k - 1] + 0.0 for k in starts), right)

    @cached_property
    def names(self) -> list[Level]:
        """The bands as levels, which are the same in every language."""
        with worded("en"):
            return [*self.labels()]

    def labels(self) -> list[str]:
        """Name the bands, with as many digits as it takes to tell the breaks apart."""
        if not self.breaks:
            return [say("any")]
        for digits in range(6, 18):
            texts = [
                np.format_float_positional(x, digits, fractional=False, trim="-")
                for x in self.breaks
            ]
            if len(set(texts)) == len(texts):
                break
        first, inner, last = say("up to {}"), say("over {} to {}"), say("over {}")
        if not self.right:
            first, inner, last = say("under {}"), say("{} to under {}"), say("{} and over")
        between = (inner.format(*pair) for pair in itertools.pairwise(texts))
        return [first.format(texts[0]), *between, last.format(texts[-1])]

    @cached_property
    def _twins(self) -> dict[float, float]:
        """Each break, by the number that stands for it in float32."""
        return {twin: at for at in self.breaks if (twin := in_float32(at)) is not None}

    def is_valid(self) -> bool:
        rises = list(self.breaks) == sorted(set(self.breaks))
        return rises and bool(np.isfinite(self.breaks).all())

    def codes(self, values: Floats) -> Integers:
        """Return each value's band."""
        side: Any = "left" if self.right else "right"
        codes = np.searchsorted(self.breaks, values, side)
        for twin, at in self._twins.items():
            codes[values == twin] = np.searchsorted(self.breaks, at, side)
        return np.asarray(codes)

    def apply(self, column: Column, gaps: Flags) -> Column:
        assert isinstance(column, Numbers)
        codes = self.codes(np.asarray(column.values, np.float64))
        return Labels(np.where(gaps, -1, codes).astype(np.int32), self.names, True, ranked=True)

    def of_one(self, value: Any) -> Any:
        find = bisect.bisect_left if self.right else bisect.bisect_right
        if value is None:
            return None
        return self.names[find(self.breaks, self._twins.get(value, value))]

    def sql(self, sql: Arithmetic, x: str, is_gap: str) -> str:
        names = [sql.text(str(name)) for name in self.names]
        return sql.using([x], lambda x: sql.when(sql.below(x, math.inf), self.pick(sql, x, names)))

    def pick(self, sql: Arithmetic, x: str, by_band: Sequence[str]) -> str:
        """Write the entry for the band of a finite `x`."""
        find = bisect.bisect_left if self.right else bisect.bisect_right
        cases = [
            (f"{x} = {sql.number(twin)}", by_band[find(self.breaks, at)])
            for twin, at in self._twins.items()
            if find(self.breaks, twin) != find(self.breaks, at)
        ]
        tests = (f"{x} {'<=' if self.right else '<'} {sql.number(at)}" for at in self.breaks)
        cases += zip(tests, by_band, strict=False)
        return sql.case(cases, by_band[-1]) if cases else by_band[-1]
