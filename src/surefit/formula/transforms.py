"""Transforms that learn from the training rows, and then apply that same state to any rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surefit import limits
from surefit.arrays import Floats
from surefit.io.values import Values


class Unsuitable(Exception):
    """The data cannot support the transform as asked."""


class BadOption(Exception):
    """An argument of the transform makes no sense."""


class Transform(ABC):
    """The learned state. It is only numbers and lists of them, so that it can be saved."""

    @property
    def fields(self) -> range | None:
        """The labels of its columns, or None for a single column."""
        return None

    @property
    def spans_intercept(self) -> bool:
        """Whether its columns add up to 1, so that the first goes when there is an intercept."""
        return False

    @abstractmethod
    def apply(self, x: Floats) -> Floats:
        """Return one value, or one row of values, for each of `x`."""


@dataclass(frozen=True)
class Affine(Transform):
    """(x - center) / scale."""

    center: float
    scale: float

    @classmethod
    def learn(cls, x: Values, center: Any = True, scale: Any = True, ddof: Any = 1) -> "Affine":
        middle = x.mean * center if isinstance(center, bool) else _real("center", center)
        if scale is True:
            if x.low == x.high == (x.low if center is True else middle):
                raise Unsuitable("it is constant, so has no scale")
            freedom = x.size - _whole("ddof", ddof, 0, 1)
            peak = max(x.high - middle, middle - x.low)
            squares = x.total(lambda part: ((part - middle) / peak) ** 2)
            return cls(middle, float(peak * np.sqrt(squares / freedom)))
        if scale is not False and not _real("scale", scale):
            raise BadOption("scale must not be 0")
        return cls(middle, float(scale or 1))

    def apply(self, x: Floats) -> Floats:
        return (x - self.center) / self.scale


@dataclass(frozen=True)
class Powers(Transform):
    """x, x**2, ..., x**degree."""

    degree: int

    @property
    def fields(self) -> range:
        return range(self.degree)

    def apply(self, x: Floats) -> Floats:
        return np.stack([x ** (k + 1) for k in range(self.degree)]).T


@dataclass(frozen=True)
class Orthogonal(Transform):
    """R's `poly`: p[0] = 1 / norms[0], and then by a three-term recurrence,

    p[k + 1] = ((x - shifts[k]) * p[k] - norms[k] * p[k - 1]) / norms[k + 1].
    """

    shifts: list[float]
    norms: list[float]

    @classmethod
    def learn(cls, x: Values, degree: Any = 1, raw: Any = False) -> Transform:
        degree = _whole("degree", degree, 1, limits.DEGREE)
        if raw:
            return Powers(degree)
        if (few := x.few(degree)) is not None:
            raise Unsuitable(f"degree {degree} needs more than the {len(few)} distinct values")
        state, mean = cls([], [float(np.sqrt(x.size))]), x.mean

        def moment(part: Floats) -> Floats:
            return (part - mean) * state._columns(part, len(state.shifts))[-1] ** 2

        def square(part: Floats) -> Floats:
            k = len(state.shifts) - 1
            *_, before, current = state._columns(part, k)
            return state._raise(k, part, current, before) ** 2

        for _ in range(degree):
            state.shifts.append(mean + float(x.total(moment)))
            state.norms.append(float(np.sqrt(x.total(square))))
        return state

    def _columns(self, x: Floats, degree: int) -> list[Floats]:
        columns = [0 * x, np.full(len(x), 1 / self.norms[0])]
        for k in range(degree):
            columns.append(self._raise(k, x, columns[-1], columns[-2]) / self.norms[k + 1])
        return columns

    def _raise(self, k: int, x: Floats, current: Floats, before: Floats) -> Floats:
        return (x - self.shifts[k]) * current - self.norms[k] * before

    @property
    def fields(self) -> range:
        return range(1, len(self.shifts) + 1)

    def apply(self, x: Floats) -> Floats:
        return np.stack(self._columns(x, len(self.shifts))[2:]).T


class Spline(Transform):
    """Piecewise polynomials, which SciPy evaluates."""

    @abstractmethod
    def curve(self, coef: Floats) -> Any:
        """Return the SciPy spline with these coefficients, or columns of them."""

    @property
    @abstractmethod
    def breaks(self) -> list[float]:
        """The ends of the pieces. The first and last piece carry on beyond them."""

    @cached_property
    def _basis(self) -> Any:
        return self.curve(np.eye(len(self.fields or ())))

    def apply(self, x: Floats) -> Floats:
        # A copy, since SciPy rejects the unaligned arrays that can come out of Dask's transport.
        return np.asarray(self._basis(np.array(x, np.float64)))


@dataclass(frozen=True)
class BSpline(Spline):
    """R's `bs`. Beyond the outer knots, the end pieces carry on as polynomials."""

    knots: list[float]
    """The lower bound, the inner knots and the upper bound."""
    degree: int
    include_intercept: bool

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
        degree = _whole("degree", degree, 0, limits.DEGREE)
        fewest = degree + bool(include_intercept)
        inner = (
            0 if df is None else _whole("df", df, max(fewest, 1), limits.SPLINE_COLUMNS) - fewest
        )
        placed = _knots(x, inner if knots is None or df else None, knots, lower_bound, upper_bound)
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

    def curve(self, coef: Floats) -> Any:
        from scipy import interpolate

        knots = np.pad(self.knots, self.degree, mode="edge")
        padded = np.concatenate([np.zeros((self.fields[0], *coef.shape[1:])), coef])
        # Inner knots that tie with a bound leave empty end pieces, which cannot be extended.
        low, high = (self.knots.count(self.knots[end]) - 1 for end in (0, -1))
        return interpolate.BSpline(
            knots[low : len(knots) - high], padded[low : len(padded) - high], self.degree
        )


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """A natural cubic spline whose coefficients are its values at the knots, as mgcv's `cr`.

    Beyond the outer knots it is a straight line.
    """

    knots: list[float]
    means: list[float]
    """The columns' training means if the spline is constrained to average zero, else empty."""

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
        inner = None if df is None else _whole("df", df, fewest, limits.SPLINE_COLUMNS) - fewest
        placed = _knots(x, inner, knots, lower_bound, upper_bound, distinct=True)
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

    @property
    def breaks(self) -> list[float]:
        low, high = self.knots[0], self.knots[-1]
        return [low - (high - low), *self.knots, high + (high - low)]

    def curve(self, coef: Floats) -> Any:
        from scipy.interpolate import CubicSpline

        if self.means:
            coef = np.linalg.qr(np.array(self.means)[:, None], mode="complete")[0][:, 1:] @ coef
        curve = CubicSpline(self.knots, coef, bc_type="natural")
        before, low, *_, high, after = self.breaks
        (left, right), (first, last) = curve([low, high], 1), curve([low, high])
        for slope, value, end in (
            (left, first + left * (before - low), before),
            (right, last, after),
        ):
            curve.extend(np.array([0 * slope, 0 * slope, slope, value])[:, None], np.array([end]))
        return curve


def _knots(
    x: Values, inner: int | None, given: Any, lower: Any, upper: Any, distinct: bool = False
) -> list[float]:
    """Return the bounds with the given knots between them, or else `inner` quantiles."""
    low = x.low if lower is None else _real("lower_bound", lower)
    high = x.high if upper is None else _real("upper_bound", upper)
    inside = x.within(low, high)
    if not (low < high and inside.size):
        raise Unsuitable("it does not vary between the bounds")
    if inner is not None and given is not None:
        raise BadOption("give df or knots, not both")
    if inner is not None:
        shares = np.linspace(0, 1, inner + 2)[1:-1]
        return [low, *(inside.quantiles(shares, distinct).tolist() if inner else ()), high]
    knots = sorted(_real("knots", k) for k in (given if isinstance(given, list) else [given]))
    if len(knots) > limits.SPLINE_COLUMNS:
        raise BadOption(f"the limit is {limits.SPLINE_COLUMNS} knots")
    if knots and not low < knots[0] <= knots[-1] < high:
        raise Unsuitable(f"the knots must lie between {low:g} and {high:g}")
    return [low, *knots, high]


def _real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadOption(f"{name} must be a number")
    return float(value)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not (_real(name, value).is_integer() and least <= value <= most):
        raise BadOption(f"{name} must be a whole number from {least} to {most}")
    return int(value)


class Learner(NamedTuple):
    """A function that learns a transform, and its parameters after the first."""

    learn: Any
    parameters: tuple[str, ...]


_BOUNDS = ("lower_bound", "upper_bound")
TRANSFORMS = {
    "center": Learner(lambda x: Affine.learn(x, scale=False), ()),
    "scale": Learner(Affine.learn, ("center", "scale", "ddof")),
    "poly": Learner(Orthogonal.learn, ("degree", "raw")),
    "bs": Learner(BSpline.learn, ("df", "knots", "degree", "include_intercept", *_BOUNDS)),
    "cr": Learner(NaturalSpline.learn, ("df", "knots", *_BOUNDS, "constraints")),
}
