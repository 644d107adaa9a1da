"""Families whose variance is a power of the mean: gaussian, Poisson, gamma, inverse Gaussian."""

import math

from surefit.arrays import Array, namespace
from surefit.families.base import Family, as_floats
from surefit.families.links import Link
from surefit.families.special import divergence, excess, stirling_gap


class Gaussian(Family):
    """The normal distribution. With the identity link this is least squares.

    Example:
        >>> family = surefit.Gaussian()
        >>> fit = surefit.fit("income ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        -0.029
    """

    power = 0
    default_link = canonical_link = "identity"
    estimates_dispersion = True

    def natural_parameter(self, mean: Array) -> Array:
        return as_floats(mean)

    def log_partition(self, theta: Array) -> Array:
        return as_floats(theta) ** 2 / 2

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        return -(as_floats(y) ** 2 / dispersion + math.log(2 * math.pi * dispersion)) / 2

    def variance(self, mean: Array) -> Array:
        return namespace(mean).ones_like(mean)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        return (y - link.mean(eta)) ** 2

    def variance_growth(self, eta: Array, link: Link) -> Array:
        return 0.0

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        # Here weights are precisions and not frequencies.
        return self.log_peak(y, dispersion / weights)

    def log_peak(self, y: Array, dispersion: Array) -> Array:
        return -namespace(y).log(2 * math.pi * dispersion) / 2

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        return deviance / rows


class PositivePower(Family):
    """A positive mean, with variance mean ** power."""

    means = (0.0, math.inf)
    power: float

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        # Through slope / mean, which stays finite where slope and variance both underflow.
        mean, relative = link.mean(eta), link.relative_slope(eta)
        ratio = relative if self.power == 1 else relative / mean ** (self.power - 1)
        return (y - mean) * ratio, mean * relative * ratio

    def variance_growth(self, eta: Array, link: Link) -> Array:
        return self.power * link.relative_slope(eta)


class Poisson(PositivePower):
    """Counts of independent events.

    Example:
        >>> family = surefit.Poisson()
        >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        0.017
    """

    power = 1
    default_link = canonical_link = "log"
    convex_links = ("identity", "sqrt")
    discrete = True
    quasi: str | None = "quasipoisson"

    def natural_parameter(self, mean: Array) -> Array:
        return namespace(mean).log(mean)

    def log_partition(self, theta: Array) -> Array:
        return namespace(theta).exp(theta)

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        return -namespace(y).special("gammaln", as_floats(y) + 1)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        return 2 * divergence(y, link.log_mean(eta))

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        return -weights / trials * stirling_gap(trials * y)


class Quasipoisson(Poisson):
    """The Poisson mean and variance, with the variance scaled by an estimated dispersion.

    Example:
        >>> family = surefit.Quasipoisson()
        >>> fit = surefit.fit("tv_days ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        0.017
    """

    estimates_dispersion = True
    has_likelihood = False
    quasi = None


class Gamma(PositivePower):
    """Positive amounts with a constant coefficient of variation. The shape is 1 / dispersion.

    Example:
        >>> fit = surefit.fit("income ~ age", "examples/anes96.csv", family=surefit.Gamma())
        >>> fit.link, round(fit.dispersion, 3)
        ('inverse', 0.133)
    """

    power = 2
    default_link = canonical_link = "inverse"
    convex_links = ("log",)
    estimates_dispersion = is_shaped_by_dispersion = True

    def natural_parameter(self, mean: Array) -> Array:
        return -1 / as_floats(mean)

    def log_partition(self, theta: Array) -> Array:
        return -namespace(theta).log(-as_floats(theta))

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        shape = 1 / dispersion
        return (shape - 1) * namespace(y).log(y) + shape * math.log(shape) - math.lgamma(shape)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        return 2 * excess(namespace(y).log(y) - link.log_mean(eta))

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        gap = float(stirling_gap(as_floats([1 / dispersion]))[0])
        return -weights * (namespace(y).log(y * dispersion) + gap)

    def log_peak(self, y: Array, dispersion: Array) -> Array:
        return -namespace(y).log(y * dispersion) - stirling_gap(1 / dispersion)


class InverseGaussian(PositivePower):
    """Positive amounts with a long right tail.

    Example:
        >>> family = surefit.InverseGaussian()
        >>> fit = surefit.fit("income ~ age", "examples/anes96.csv", family=family)
        >>> fit.link, round(fit.dispersion, 3)
        ('inverse_squared', 0.008)
    """

    power = 3
    default_link = canonical_link = "inverse_squared"
    convex_links = ("inverse",)
    estimates_dispersion = True

    def natural_parameter(self, mean: Array) -> Array:
        return -0.5 / as_floats(mean) ** 2

    def log_partition(self, theta: Array) -> Array:
        return -((-2 * as_floats(theta)) ** 0.5)

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        y = as_floats(y)
        return self.log_peak(y, dispersion) - 0.5 / (dispersion * y)

    def log_peak(self, y: Array, dispersion: Array) -> Array:
        return -namespace(y).log(2 * math.pi * dispersion * y) / 2 - namespace(y).log(y)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        return (y / link.mean(eta) - 1) ** 2 / y

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        # The part of a weight that comes from an exposure is a precision and not a frequency.
        precisions = trials * trials
        return weights / precisions * self.log_peak(y, dispersion / precisions)
