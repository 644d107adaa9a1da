"""Splines: R's `bs` and `ns`, and the natural cubic spline `cr`."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.formula.terms.base import Transform
from surefit.formula.terms.options import BadOption, Unsuitable, real_option, whole_option
from surefit.io.values import Values
from surefit.sql.arithmetic import Arithmetic


class Spline(Transform):
    """Piecewise polynomials, which SciPy evaluates."""

    knots: list[float]

    @abstractmethod
    def curve(self, coef: Floats) -> Any:
        """Return the SciPy spline with these coefficients, or columns of them."""

    @property
    @abstractmethod
    def breaks(self) -> list[float]:
        """The ends of the pieces. The first and last piece carry on beyond them."""

    @property
    def order(self) -> int:
        """The number of coefficients in each piece."""
        return 4

    @cached_property
    def _basis(self) -> Any:
        return self.curve(np.eye(len(self.fields or ())))

    def apply(self, x: Floats) -> Floats:
        # A copy, since SciPy rejects the unaligned arrays that can come out of Dask's transport.
        return np.asarray(self._basis(np.array(x, np.float64)))

    def slopes(self, x: Floats) -> Floats:
        return np.asarray(self._basis(np.array(x, np.float64), 1))

    def is_valid(self) -> bool:
        if not (2 <= len(self.knots) <= limits.SPLINE_COLUMNS + 3 and self.fields):
            return False
        gaps = np.diff(self.knots)
        return bool(np.isfinite(gaps).all() and (gaps >= 0).all() and gaps.any())

    def sql(self, sql: Arithmetic, x: str, coef: Floats) -> str:
        curve, breaks, branches = self.curve(coef), self.breaks, []
        powers = range(self.order - 1, -1, -1)
        for start, stop in zip(breaks, [*breaks[1:-1], None], strict=False):
            taylor = [float(curve(start, k)) / math.factorial(k) for k in powers]
            test = f"{x} IS NOT NULL" if stop is None else f"{x} < {sql.number(stop)}"
            branches.append((test, sql.polynomial(f"({x} - {sql.number(start)})", taylor)))
        return sql.real(sql.case(branches))


@dataclass(frozen=True)
class BSpline(Spline):
    """R's `bs`. Beyond the outer knots, the end pieces carry on as polynomials."""

    knots: list[float]
    """The lower bound, the inner knots and the upper bound."""
    degree: int
    include_intercept: bool

    kind = "b-spline"

    @classmethod
    def learn(
        cls,
        x: Values,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
        include_intercept: Any = False,
        lower_bound: Any = None,
        upper_bound: Any = None,
    ) -> "BSpline":
        degree = whole_option("degree", degree, 0, limits.DEGREE)
        fewest = degree + bool(include_intercept)
        inner = 0 if knots is None else None  # the number of inner knots, if that is given
        if df is not None:
            inner = whole_option("df", df, max(fewest, 1), limits.SPLINE_COLUMNS) - fewest
        placed = place_knots(x, inner, knots, lower_bound, upper_bound)
        if len(placed) + fewest == 2:
            raise BadOption("degree 0 needs df or knots")
        return cls(placed, degree, bool(include_intercept))

    @property
    def fields(self) -> range:
        return range(1 - self.include_intercept, len(self.knots) + self.degree - 1)

    @property
    def spans_intercept(self) -> bool:
        return self.include_intercept

    @property
    def breaks(self) -> list[float]:
        return sorted(set(self.knots))

    @property
    def order(self) -> int:
        return self.degree + 1

    @property
    def has_steps(self) -> bool:
        return self.degree == 0

    def is_valid(self) -> bool:
        return 0 <= self.degree <= limits.DEGREE and super().is_valid()

    def curve(self, coef: Floats) -> Any:
        from scipy import interpolate

        knots = np.pad(self.knots, self.degree, mode="edge")
        padded = np.concatenate([np.zeros((self.fields[0], *coef.shape[1:])), coef])
        # Inner knots that tie with a bound leave empty end pieces, which cannot be extended.
        low, high = (self.knots.count(self.knots[end]) - 1 for end in (0, -1))
        return interpolate.BSpline(
            knots[low : len(knots) - high], padded[low : len(padded) - high], self.degree
        )


class StraightEnded(Spline):
    """A cubic spline that carries on as a straight line beyond its outer knots."""

    @property
    def breaks(self) -> list[float]:
        low, high = self.knots[0], self.knots[-1]
        return [low - (high - low), *self.knots, high + (high - low)]

    def of_b_splines(self, coef: Floats) -> Any:
        """Return the curve with these coefficients of the cubic B-splines on its knots."""
        from scipy.interpolate import BSpline, PPoly

        spline = BSpline(np.pad(self.knots, 3, mode="edge"), coef, 3)
        taylor = [spline(self.knots[:-1], k) / math.factorial(k) for k in (3, 2, 1, 0)]
        return self.continued(PPoly(np.array(taylor), self.knots))

    def continued(self, curve: Any) -> Any:
        """Add the two straight pieces to SciPy's piecewise polynomial."""
        before, low, *_, high, after = self.breaks
        (left, right), (first, last) = curve([low, high], 1), curve([low, high])
        for slope, value, end in (
            (left, first + left * (before - low), before),
            (right, last, after),
        ):
            curve.extend(np.array([0 * slope, 0 * slope, slope, value])[:, None], np.array([end]))
        return curve


@dataclass(frozen=True)
class NaturalSpline(StraightEnded):
    """A natural cubic spline whose coefficients are its values at the knots, as mgcv's `cr`."""

    knots: list[float]
    means: list[float]
    """The columns' training means if the spline is constrained to average zero, else empty."""

    kind = "natural spline"

    @classmethod
    def learn(
        cls,
        x: Values,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
        constraints: Any = None,
    ) -> "NaturalSpline":
        if constraints not in (None, "center"):
            raise BadOption('constraints can only be "center"')
        if df is None and knots is None:
            raise BadOption("give df or knots")
        fewest = 1 if constraints else 2
        inner = None
        if df is not None:
            inner = whole_option("df", df, fewest, limits.SPLINE_COLUMNS) - fewest
        placed = place_knots(x, inner, knots, lower_bound, upper_bound, distinct=True)
        if len(set(placed)) < len(placed):
            raise Unsuitable("its knots are not distinct")
        free = cls(placed, [])
        if not constraints:
            return free
        return cls(placed, (x.total(free.apply) / x.size).tolist())

    @property
    def fields(self) -> range:
        return range(1, len(self.knots) + 1 - bool(self.means))

    @property
    def spans_intercept(self) -> bool:
        return not self.means

    def is_valid(self) -> bool:
        is_distinct = len(set(self.knots)) == len(self.knots)
        fits = len(self.means) in (0, len(self.knots)) and bool(np.isfinite(self.means).all())
        return is_distinct and fits and super().is_valid()

    def curve(self, coef: Floats) -> Any:
        from scipy.interpolate import CubicSpline

        if self.means:
            coef = np.linalg.qr(np.array(self.means)[:, None], mode="complete")[0][:, 1:] @ coef
        return self.continued(CubicSpline(self.knots, coef, bc_type="natural"))


@dataclass(frozen=True)
class NaturalBSpline(StraightEnded):
    """R's `ns`: the combinations of B-splines that are straight at both ends and 0 at the first."""

    knots: list[float]

    kind = "natural b-spline"

    @classmethod
    def learn(
        cls,
        x: Values,
        df: Any = None,
        knots: Any = None,
        lower_bound: Any = None,
        upper_bound: Any = None,
    ) -> "NaturalBSpline":
        inner = 0 if knots is None else None
        if df is not None:
            inner = whole_option("df", df, 1, limits.SPLINE_COLUMNS) - 1
        placed = place_knots(x, inner, knots, lower_bound, upper_bound)
        if len(set(placed)) < len(placed):
            raise Unsuitable(
                "so many values are tied that two knots coincide. Lower df, or give knots"
            )
        return cls(placed)

    @property
    def fields(self) -> range:
        return range(1, len(self.knots))

    def is_valid(self) -> bool:
        return len(set(self.knots)) == len(self.knots) and super().is_valid()

    def curve(self, coef: Floats) -> Any:
        from scipy.interpolate import BSpline

        every = BSpline(np.pad(self.knots, 3, mode="edge"), np.eye(len(self.knots) + 2), 3)
        second_derivatives = every([self.knots[0], self.knots[-1]], 2)[:, 1:]
        straight = np.linalg.qr(second_derivatives.T, mode="complete")[0][:, 2:]
        return self.of_b_splines(np.pad(straight, [(1, 0), (0, 0)]) @ coef)


def place_knots(
    x: Values, inner: int | None, given: Any, lower: Any, upper: Any, distinct: bool = False
) -> list[float]:
    """Return the bounds with the given knots between them, or else `inner` quantiles."""
    low = x.low if lower is None else real_option("lower_bound", lower)
    high = x.high if upper is None else real_option("upper_bound", upper)
    inside = x.within(low, high)
    if not (low < high and inside.size):
        raise Unsuitable("it does not vary between the bounds")
    if inner is not None and given is not None:
        raise BadOption("give df or knots, not both")
    if inner is not None:
        shares = np.linspace(0, 1, inner + 2)[1:-1]
        return [low, *(inside.quantiles(shares, distinct).tolist() if inner else ()), high]
    knots = sorted(real_option("knots", k) for k in (given if isinstance(given, list) else [given]))
    if len(knots) > limits.SPLINE_COLUMNS:
        raise BadOption(f"the limit is {limits.SPLINE_COLUMNS} knots")
    if knots and not low < knots[0] <= knots[-1] < high:
        raise Unsuitable(f"the knots must lie between {low:g} and {high:g}")
    return [low, *knots, high]
