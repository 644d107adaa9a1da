"""The exponential family: what a subclass must say, and all that follows from it."""

import math
import re
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np

from surefit.arrays import Array, Symbolic, is_tensor, namespace
from surefit.errors import choose
from surefit.families.links import LINKS, Link


def as_floats(values: Any) -> Array:
    """Accept a number, a list, an array or a tensor."""
    return (
        values
        if isinstance(values, Symbolic) or is_tensor(values)
        else np.asarray(values, np.float64)
    )


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Family(ABC):
    """A distribution p(y) = exp(log_base(y) + (theta * y - log_partition(theta)) / dispersion).

    A subclass defines `natural_parameter`, `log_partition`, `log_base` and `variance`, and sets
    the attributes below where it differs. The other methods are derived from those four. The
    built-in families override some of them with forms that round better.

    Example:
        >>> isinstance(surefit.Poisson(), surefit.Family), surefit.Poisson().means
        (True, (0.0, inf))
    """

    default_link: str = "identity"
    means: tuple[float, float] = (-math.inf, math.inf)
    """The open interval in which the mean lies."""
    discrete: bool = False
    """Whether the response is a count, which may also sit on a finite end of `means`."""
    categorical: bool = False
    """Whether the response is one of several classes."""
    estimates_dispersion: bool = False
    """Whether the dispersion is estimated from the residuals. If not, it is 1."""
    is_shaped_by_dispersion: bool = False
    """Whether the dispersion changes the density's peak by more than its root. See `log_peak`."""
    has_likelihood: bool = True
    canonical_link: str | None = None
    """The link under which eta is proportional to theta, if it is one of the nine."""
    convex_links: tuple[str, ...] = ()
    """Other links under which the deviance is convex in eta."""
    takes_trials: bool = False
    """Whether the response is a share of some number of trials."""
    takes_rates: bool = True
    """Whether a count divided by its weight is a valid response."""
    quasi: str | None = None
    """The family to suggest for a response that is not a whole number."""

    @property
    def name(self) -> str:
        """The class name in snake case."""
        return _snake_case(type(self).__name__)

    @property
    def parameters(self) -> dict[str, float]:
        """What the constructor was given."""
        return {}

    @property
    def closed(self) -> bool:
        """Whether the response may sit on a finite end of `means`."""
        return self.discrete

    @property
    def classifies(self) -> bool:
        """Whether the response is one of some classes, or a share of two."""
        return self.takes_trials

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={x!r}' for k, x in self.parameters.items())})"
        )

    def link_named(self, name: str) -> Link:
        """Return the link that the user asks for."""
        return LINKS[choose("link", name, list(LINKS))]

    def pearson_squares(self, y: Array, eta: Array, score: Array, information: Array) -> Array:
        """Return (y - mean)**2 / variance, without forming either part."""
        return score * (score / (information + (score == 0)))

    @abstractmethod
    def natural_parameter(self, mean: Array) -> Array:
        """Turn means into the natural parameter, theta.

        Args:
            mean: An array of means.

        Returns:
            Theta for each mean.

        Example:
            >>> import numpy as np
            >>> surefit.Binomial().natural_parameter(np.array([0.5]))
            array([0.])
        """

    @abstractmethod
    def log_partition(self, theta: Array) -> Array:
        """Compute a(theta), whose derivative is the mean.

        Args:
            theta: An array of natural parameters.

        Returns:
            Its value at each.

        Example:
            >>> import numpy as np
            >>> surefit.Poisson().log_partition(np.array([0.0]))
            array([1.])
        """

    @abstractmethod
    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        """Compute the part of the log-density that does not involve the mean.

        Args:
            y: An array of responses.
            dispersion: The dispersion.

        Returns:
            Its value at each response.

        Example:
            >>> import numpy as np
            >>> surefit.Poisson().log_base(np.array([2.0])).round(3)
            array([-0.693])
        """

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Compute the variance at dispersion 1, which is a''(theta).

        Args:
            mean: An array of means.

        Returns:
            The variance at each.

        Example:
            >>> import numpy as np
            >>> surefit.Gamma().variance(np.array([3.0]))
            array([9.])
        """

    def log_prob(self, y: Array, mean: Array, dispersion: float = 1.0) -> Array:
        """Compute the log of a probability, or of a density.

        Args:
            y: A response, or an array of them.
            mean: The mean of each.
            dispersion: The dispersion.

        Returns:
            One value for each response.

        Example:
            >>> surefit.Poisson().log_prob([0, 1], 2.0).round(3)
            array([-2.   , -1.307])
        """
        y, mean = as_floats(y), as_floats(mean)
        with np.errstate(all="ignore"):
            return self.log_base(y, dispersion) + self._exponent(y, mean) / dispersion

    def _exponent(self, y: Array, mean: Array) -> Array:
        xp = namespace(mean)
        theta = self.natural_parameter(mean)
        value = theta * y - self.log_partition(theta)
        # A mean on the edge of its range puts all probability on that one value.
        edge = (mean == self.means[0]) | (mean == self.means[1])
        return xp.where(edge, xp.log(xp.ones_like(value) * (y == mean)), value)

    def in_support(self, y: Array) -> Array:
        """Tell which responses lie in the family's range."""
        low, high = self.means
        return (y >= low) & (y <= high) if self.closed else (y > low) & (y < high)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        """Return twice the log-likelihood that each row loses against a perfect fit."""
        return 2 * (self._exponent(y, y) - self._exponent(y, link.mean(eta)))

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        """Return each row's score (d loglik / d eta) and expected information."""
        mean, slope = link.mean(eta), link.slope(eta)
        ratio = slope / self.variance(mean)
        return (y - mean) * ratio, slope * ratio

    def rough_score(self, y: Array, eta: Array, link: Link) -> Array:
        """Return the score for a step that need not be accurate far out in the tails."""
        return self.derivatives(y, eta, link)[0]

    def observed_information(self, y: Array, eta: Array, link: Link) -> Array:
        """Return each row's -d score / d eta, which can be negative."""
        score, expected = self.derivatives(y, eta, link)
        return expected - score * (link.curvature(eta) - self.variance_growth(eta, link))

    def variance_growth(self, eta: Array, link: Link) -> Array:
        """Return d log(variance) / d eta."""
        # A difference will do: it only steers Newton's steps.
        step = 1e-6 * link.unit(eta)
        ratio = self.variance(link.mean(eta + step)) / self.variance(link.mean(eta - step))
        return namespace(eta).log(ratio) / (2 * step)

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        """Return each row's log-likelihood at a perfect fit. Weights count as frequencies."""
        return weights * self.log_prob(y, y, dispersion)

    def log_peak(self, y: Array, dispersion: Array) -> Array:
        """Return the log-density at a perfect fit, where each row has its own dispersion."""
        return self.log_prob(y, y, dispersion)

    def likelihood_dispersion(self, deviance: float, rows: int, total_weight: float) -> float:
        """Return the dispersion at which the log-likelihood is reported, as R chooses it."""
        return deviance / total_weight if self.estimates_dispersion else 1.0
