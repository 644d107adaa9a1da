"""The negative binomial family."""

import math
from numbers import Real

from surefit.arrays import Array, namespace
from surefit.errors import FormulaError, option
from surefit.families.base import Family, as_floats
from surefit.families.links import Link
from surefit.families.special import digamma_gaps, divergence, excess, stirling_gap


class NegativeBinomial(Family):
    """Counts with the variance mean + mean**2 / theta. Without `theta`, a fit estimates it.

    Args:
        theta: A positive number. The smaller it is, the more the counts vary.

    Example:
        >>> family = surefit.NegativeBinomial(5)
        >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        0.017
    """

    default_link = "log"
    convex_links = ("log",)
    means = (0.0, math.inf)
    discrete = True
    quasi = "quasipoisson"
    takes_rates = False

    def __init__(self, theta: float | None = None) -> None:
        if theta is not None and not (isinstance(theta, Real) and 1e-10 <= theta <= 1e15):
            raise FormulaError(f"{option('theta')} must be a positive number, from 1e-10 to 1e15.")
        self.theta = None if theta is None else float(theta)

    @property
    def parameters(self) -> dict[str, float]:
        return {} if self.theta is None else {"theta": self.theta}

    @property
    def _size(self) -> float:
        if self.theta is None:
            raise FormulaError("This needs a value of theta, as in NegativeBinomial(2.0).")
        return self.theta

    def natural_parameter(self, mean: Array) -> Array:
        return -namespace(mean).log1p(self._size / as_floats(mean))

    def log_partition(self, theta: Array) -> Array:
        xp = namespace(theta)
        return -self._size * xp.log(-xp.expm1(theta))

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        xp, y = namespace(y), as_floats(y)
        ways = xp.special("gammaln", y + self._size) - xp.special("gammaln", y + 1)
        return ways - math.lgamma(self._size)

    def variance(self, mean: Array) -> Array:
        return mean * (1 + mean / self._size)

    def _log_ratio(self, y: Array, mean: Array) -> Array:
        """Return log((y + theta) / (mean + theta))."""
        xp = namespace(mean)
        return xp.log1p(y / self._size) - xp.log1p(mean / self._size)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        ratio = self._log_ratio(y, link.mean(eta))
        return 2 * (divergence(y, link.log_mean(eta) + ratio) + self._size * excess(ratio))

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        mean, relative = link.mean(eta), link.relative_slope(eta)
        ratio = relative / (1 + mean / self._size)
        return (y - mean) * ratio, mean * relative * ratio

    def variance_growth(self, eta: Array, link: Link) -> Array:
        return link.relative_slope(eta) * (2 - self._size / (self._size + link.mean(eta)))

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        size = self._size
        gaps = stirling_gap(y + size) - stirling_gap(y) - float(stirling_gap(as_floats([size]))[0])
        return weights * (gaps - namespace(y).log1p(y / size))

    def theta_derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        """Return each row's first and second derivative of the log-likelihood in theta."""
        size, ratio = self._size, self._log_ratio(y, link.mean(eta))
        first, second = digamma_gaps(y + size)
        bare_first, bare_second = map(float, digamma_gaps(as_floats(size)))
        spread = namespace(eta).expm1(ratio) ** 2 / (y + size)
        return first - bare_first - excess(ratio), second - bare_second + spread
