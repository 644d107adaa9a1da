"""The Tweedie family between the Poisson and the gamma."""

import math
from numbers import Real

import numpy as np

from surefit.arrays import Array, Floats, namespace, to_numpy
from surefit.errors import FormulaError, option
from surefit.families.base import as_floats
from surefit.families.links import Link
from surefit.families.power import PositivePower
from surefit.families.special import excess, stirling_gap

FIRST_POWER = 1.5
"""Where the search for the power starts."""


class Tweedie(PositivePower):
    """A Poisson number of gamma amounts, added up: exact zeros, and positive values.

    The variance is the dispersion times mean ** `power`, which lies between 1 and 2. As in R, a
    fit with a given power has no log-likelihood, since the density is an infinite series.

    Args:
        power: Between 1 and 2. Without it, a fit estimates it by maximum likelihood.

    Example:
        >>> family = surefit.Tweedie(1.5)
        >>> fit = surefit.fit("population ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        -0.009
    """

    default_link = "log"
    convex_links = ("log",)
    closed = estimates_dispersion = is_shaped_by_dispersion = True
    has_likelihood = False

    def __init__(self, power: float | None = None) -> None:
        self.lacks_power = power is None
        power = FIRST_POWER if power is None else power
        if not (isinstance(power, Real) and 1 < power < 2):
            raise FormulaError(
                f"The tweedie family needs {option('power')} between 1 and 2, such as 1.5. At the "
                "ends it is the quasipoisson or the gamma family."
            )
        self.power = float(power)

    @property
    def parameters(self) -> dict[str, float]:
        return {} if self.lacks_power else {"power": self.power}

    def natural_parameter(self, mean: Array) -> Array:
        return as_floats(mean) ** (1 - self.power) / (1 - self.power)

    def log_partition(self, theta: Array) -> Array:
        low, high = 1 - self.power, 2 - self.power
        return (low * as_floats(theta)) ** (high / low) / high

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        from scipy.special import log_wright_bessel

        y, power = as_floats(y), self.power
        shape, amount = (2 - power) / (power - 1), np.where(y > 0, y, 1.0)
        argument = (amount / (power - 1) / dispersion) ** shape / ((2 - power) * dispersion)
        return np.where(y > 0, log_wright_bessel(shape, 0.0, argument) - np.log(amount), 0.0)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        xp = namespace(eta)
        log_mean = link.log_mean(eta)
        low = self.power - 1
        high = 2 - self.power
        log_y = xp.log(y + (y == 0))
        gap = log_mean - log_y
        positive = xp.exp(high * log_y) * (excess(high * gap) / high + excess(-low * gap) / low)
        return 2 * xp.where(y == 0, xp.exp(high * log_mean) / high, positive)

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        xp = namespace(eta)
        log_mean = link.log_mean(eta)
        relative = link.relative_slope(eta)
        expected = xp.exp((2 - self.power) * log_mean)
        seen = xp.where(y == 0, y, y * xp.exp((1 - self.power) * log_mean))
        return (seen - expected) * relative, expected * relative * relative

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        return 0 * y  # so that the training loss is half the mean deviance

    def log_peak(self, y: Array, dispersion: Array) -> Array:
        """Add up over the number of amounts, in a form in which nothing large cancels."""
        y, dispersion = to_numpy(y), to_numpy(dispersion)
        shape = (2 - self.power) / (self.power - 1)
        rate = y ** (2 - self.power) / (dispersion * (2 - self.power))
        peaks, positive = np.zeros_like(y), np.flatnonzero(y)
        for some in np.array_split(positive, len(positive) // 2000 + 1):
            peaks[some] = _log_series(rate[some], shape) - np.log(y[some])
        return peaks


def _log_series(rate: Floats, shape: float) -> Floats:
    """The terms form a bell around `rate`. Where that is wide, every few of them stand for all."""
    spread = np.sqrt(rate / (1 + shape))
    stride = np.floor(spread / 1.3).clip(1)
    first = np.floor(rate - 9 * spread - 1).clip(1)
    number = math.ceil(((rate + 9 * spread + 14 / (1 + shape) + 3 - first) / stride).max(initial=1))
    counts = first[:, None] + stride[:, None] * np.arange(number)

    def own_part(counts: Floats) -> Floats:
        return np.log(counts * shape) - stirling_gap(counts) - stirling_gap(counts * shape)

    if (most := counts.max(initial=1)) < counts.size / 4:
        terms = own_part(np.arange(1, most + 1))[counts.astype(np.intp) - 1]
    else:
        terms = own_part(counts)
    terms -= (1 + shape) * counts * excess(np.log(rate[:, None] / counts))
    top = terms.max(axis=1)
    return np.asarray(top + np.log(stride * np.exp(terms - top[:, None]).sum(axis=1)))
