"""Link functions. Tails are computed in log space, so no probability is ever clipped."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Array, namespace

INF = math.inf


class Link(ABC):
    """The map g from a mean to the linear predictor eta, and what solvers need of its inverse."""

    name: str
    means: tuple[float, float] = (0.0, 1.0)
    """The open interval of means that the link can produce."""
    limits: tuple[float, float] = (0.0, 1.0)
    """The means approached as eta goes to -inf and +inf; NaN where eta cannot go."""

    @property
    def is_decreasing(self) -> bool:
        """Whether a larger eta means a smaller mean."""
        return self.limits[1] == 0

    @cached_property
    def even_odds(self) -> float:
        """The eta at which the mean is one half."""
        return float(self.link(np.array(0.5)))

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """Return eta = g(mean)."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Return the inverse link."""

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """Return d mean / d eta."""

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """Return d log|slope| / d eta."""

    def log_mean(self, eta: Array) -> Array:
        """Return log(mean)."""
        return self.log_tails(eta)[0]

    def relative_slope(self, eta: Array) -> Array:
        """Return slope / mean."""
        return self.hazards(eta)[0]

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        """Return log(mean) and log(1 - mean)."""
        return self.log_mean(eta), namespace(eta).log1p(-self.mean(eta))

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        """Return slope / mean and slope / (1 - mean)."""
        return self.relative_slope(eta), self.slope(eta) / (1 - self.mean(eta))

    def unit(self, eta: Array) -> Array:
        """Return the size of a change in eta that counts as large."""
        return abs(eta).clip(1.0, None)

    def __repr__(self) -> str:
        return f"<{self.name} link>"


@dataclass(frozen=True, repr=False)
class Power(Link):
    """eta = mean ** exponent: the identity, sqrt, inverse and inverse_squared links."""

    name: str
    exponent: float
    means: tuple[float, float]
    limits: tuple[float, float]

    def link(self, mean: Array) -> Array:
        return mean**self.exponent

    def mean(self, eta: Array) -> Array:
        return eta ** (1 / self.exponent)

    def slope(self, eta: Array) -> Array:
        return eta ** (1 / self.exponent - 1) / self.exponent

    def curvature(self, eta: Array) -> Array:
        return 0 * eta if self.exponent == 1 else (1 / self.exponent - 1) / eta

    def log_mean(self, eta: Array) -> Array:
        return namespace(eta).log(eta) / self.exponent

    def relative_slope(self, eta: Array) -> Array:
        return 1 / (self.exponent * eta)

    def unit(self, eta: Array) -> Array:
        size = abs(eta)
        return size + size.mean() if self.exponent == 1 else size


class Log(Link):
    """eta = log(mean)."""

    name = "log"
    means = limits = (0.0, INF)

    def link(self, mean: Array) -> Array:
        return namespace(mean).log(mean)

    def mean(self, eta: Array) -> Array:
        return namespace(eta).exp(eta)

    slope = mean

    def curvature(self, eta: Array) -> Array:
        return 1.0

    relative_slope = curvature

    def log_mean(self, eta: Array) -> Array:
        return eta

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return eta, log_one_minus_exp(eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        return 1.0, 1 / namespace(eta).expm1(-eta)


class Logit(Link):
    """eta = log(mean / (1 - mean))."""

    name = "logit"

    def link(self, mean: Array) -> Array:
        xp = namespace(mean)
        return xp.log(mean) - xp.log1p(-mean)

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + namespace(eta).exp(-eta))

    def slope(self, eta: Array) -> Array:
        complement, mean = self.hazards(eta)
        return mean * complement

    def curvature(self, eta: Array) -> Array:
        return -namespace(eta).tanh(eta / 2)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        xp = namespace(eta)
        shared = xp.log1p(xp.exp(-abs(eta)))
        negative = eta.clip(None, 0.0)
        return negative - shared, (negative - eta) - shared

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        odds = namespace(eta).exp(eta)  # 0 and infinity both give the right limits below
        return 1 / (1 + odds), 1 / (1 + 1 / odds)


class Probit(Link):
    """eta is the normal quantile of the mean."""

    name = "probit"

    def link(self, mean: Array) -> Array:
        return namespace(mean).special("ndtri", mean)

    def mean(self, eta: Array) -> Array:
        return namespace(eta).special("erfc", -eta / math.sqrt(2)) / 2

    def slope(self, eta: Array) -> Array:
        return namespace(eta).exp(-eta * eta / 2) / math.sqrt(2 * math.pi)

    def curvature(self, eta: Array) -> Array:
        return -eta

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        xp = namespace(eta)
        return xp.special("log_ndtr", eta), xp.special("log_ndtr", -eta)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        xp = namespace(eta)
        half = eta / math.sqrt(2)
        top = math.sqrt(2 / math.pi)
        return top / xp.special("erfcx", -half), top / xp.special("erfcx", half)


class Cloglog(Link):
    """eta = log(-log(1 - mean))."""

    name = "cloglog"

    @staticmethod
    def _rate(eta: Array) -> Array:
        # Held finite so that a row with no failures gives 0 * rate = 0 and not NaN.
        # The mean has been exactly 1 since eta = 3.7.
        return namespace(eta).exp(eta.clip(None, 300.0))

    def link(self, mean: Array) -> Array:
        xp = namespace(mean)
        return xp.log(-xp.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -namespace(eta).expm1(-self._rate(eta))

    def slope(self, eta: Array) -> Array:
        rate = self._rate(eta)
        return rate * namespace(eta).exp(-rate)

    def curvature(self, eta: Array) -> Array:
        return 1 - self._rate(eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        rate = self._rate(eta)
        return namespace(eta).where(eta < -40, eta, log_one_minus_exp(-rate)), -rate

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        xp, rate = namespace(eta), self._rate(eta)
        return xp.where(eta < -40, 1.0, rate / xp.expm1(rate)), rate


class Cauchit(Link):
    """eta is the Cauchy quantile of the mean."""

    name = "cauchit"

    def link(self, mean: Array) -> Array:
        xp = namespace(mean)
        nearer = xp.minimum(mean, 1 - mean)
        return xp.sign(mean - 0.5) / xp.tan(math.pi * nearer)

    def mean(self, eta: Array) -> Array:
        xp = namespace(eta)
        return xp.arctan2(xp.ones_like(eta), -eta) / math.pi

    def slope(self, eta: Array) -> Array:
        return 1 / (math.pi * (1 + eta * eta))

    def curvature(self, eta: Array) -> Array:
        return -2 * eta / (1 + eta * eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        xp, tail = namespace(eta), self.mean(-abs(eta))
        small, large = xp.log(tail), xp.log1p(-tail)
        return xp.where(eta < 0, small, large), xp.where(eta < 0, large, small)

    def hazards(self, eta: Array) -> tuple[Array, Array]:
        slope = self.slope(eta)
        return slope / self.mean(eta), slope / self.mean(-eta)


def log_one_minus_exp(negative: Array) -> Array:
    """Return log(1 - exp(x)) for a negative x, without cancellation."""
    xp = namespace(negative)
    return xp.where(negative < -1, xp.log1p(-xp.exp(negative)), xp.log(-xp.expm1(negative)))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Power("identity", 1, means=(-INF, INF), limits=(-INF, INF)),
        Log(),
        Logit(),
        Probit(),
        Cloglog(),
        Cauchit(),
        Power("inverse", -1, means=(-INF, INF), limits=(math.nan, 0.0)),
        Power("inverse_squared", -2, means=(0.0, INF), limits=(math.nan, 0.0)),
        Power("sqrt", 0.5, means=(0.0, INF), limits=(math.nan, INF)),
    )
}
