"""A number in `auto()`: a broken line through its values at some knots, and flat beyond them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.formula.terms.base import Transform
from surefit.io.values import Values
from surefit.sql.arithmetic import Arithmetic
from surefit.sql.dialect import Operand

MOST_KNOTS = 256
SPIKE = 0.02
"""A value that this share of the rows have gets knots on both sides, so that it can stand apart."""


def with_tails(shares: Floats) -> Floats:
    """Stretch the ends of the ranks, so that even steps put more knots in the tails."""
    return np.asarray((shares + np.arccos((1 - 2 * shares).clip(-1, 1)) / np.pi) / 2)


@dataclass(frozen=True)
class Grid(Transform):
    """Each knot has a column, which is 1 there and falls to 0 at the next. Any gaps' comes last."""

    knots: list[float]
    filling: float | None
    """What a gap is taken for, where the training rows had none. Otherwise gaps have a column."""

    kind = "grid"

    @classmethod
    def learn(cls, x: Values, k: Any = None) -> "Grid":
        """Place the finest knots. `k` only tells apart the coarser grids of one number."""
        if (knots := x.few(MOST_KNOTS)) is None:
            even = np.linspace(0, 1, 4096)
            shares = np.interp(np.linspace(0, 1, MOST_KNOTS), with_tails(even), even)
            knots, copies = np.unique(_order_statistics(x, shares), return_counts=True)
            spikes = knots[copies > SPIKE * MOST_KNOTS]
            if len(knots) < 0.75 * MOST_KNOTS:
                knots = x.quantiles(shares[:: 1 + len(knots) // 128], distinct=True)
            knots = np.unique([*knots, x.low, x.high, *spikes, *x.neighbours(spikes)])
        return cls(knots.tolist(), float(x.quantiles(np.array([0.5]))[0]))

    @property
    def has_steps(self) -> bool:
        """Between two close knots it may all but jump."""
        return True

    @property
    def fields(self) -> range:
        return range(len(self.knots) + (self.filling is None))

    def is_valid(self) -> bool:
        is_finite = np.isfinite([*self.knots, self.filling or 0.0]).all()
        rises = bool(self.knots) and (np.diff(self.knots) > 0).all()
        return bool(is_finite and rises and 2 <= self.size <= 2 * MOST_KNOTS)

    def positions(self, x: Floats) -> Floats:
        """Place each value among the columns: 2.25 is a quarter of the way from 2 to 3."""
        places = np.arange(len(self.knots), dtype=float)
        gap = len(places) if self.filling is None else np.interp(self.filling, self.knots, places)
        found = np.interp(x, self.knots, places)
        found[np.isnan(x)] = gap
        return np.asarray(found)

    def apply(self, x: Floats) -> Floats:
        return np.asarray((1 - abs(self.positions(x)[:, None] - self.fields)).clip(0))

    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        return sql.written(self.sql_times(sql, x, coef, float))

    def sql_times(
        self, sql: Arithmetic, x: str, coef: Floats, inner: Callable[[Any], Operand]
    ) -> Operand:
        """Write the line through what `inner` makes of each knot's coefficients."""
        knots, at_gap = self.knots, inner(self.apply(np.array([np.nan]))[0] @ coef)

        def line(x: str) -> str:
            cases = [(f"{x} IS NULL", at_gap), (f"{x} <= {sql.number(knots[0])}", inner(coef[0]))]
            for k, (start, stop) in enumerate(itertools.pairwise(knots)):
                value = inner(coef[k])
                if not start:  # the product would underflow
                    cases.append((f"{x} < {sql.number(1e-150 * stop)}", value))
                if slope := inner((coef[k + 1] - coef[k]) / (stop - start)):
                    step = f"({x} - {sql.number(start)})"
                    value = f"{sql.written(value)} + {sql.written(slope)} * {step}"
                cases.append((f"{x} < {sql.number(stop)}", value))
            branches = [(test, sql.written(value)) for test, value in cases]
            return sql.real(sql.case(branches, sql.written(inner(coef[len(knots) - 1]))))

        return sql.using([x], line)


def _order_statistics(x: Values, shares: Floats) -> Floats:
    return x.quantiles(np.rint(shares * (x.size - 1)) / (x.size - 1))
