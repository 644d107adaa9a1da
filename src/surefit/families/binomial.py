"""The binomial family, and its quasi-likelihood twin."""

import numpy as np

from surefit.arrays import Array, namespace
from surefit.families.base import Family, as_floats
from surefit.families.links import LINKS, Link
from surefit.families.special import divergence, stirling_gap


class Binomial(Family):
    """Successes in a number of trials; with one trial, the Bernoulli distribution.

    The mean is the probability of success. While fitting, `y` is the share of successes.

    Example:
        >>> family = surefit.Binomial()
        >>> fit = surefit.fit("vote ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        0.007
    """

    default_link = canonical_link = "logit"
    convex_links = ("sqrt", "probit", "cloglog", "log", "identity")
    means = (0.0, 1.0)
    discrete = True
    takes_trials = True
    quasi: str | None = "quasibinomial"

    def natural_parameter(self, mean: Array) -> Array:
        return LINKS["logit"].link(as_floats(mean))

    def log_partition(self, theta: Array) -> Array:
        return -LINKS["logit"].log_tails(as_floats(theta))[1]

    def log_base(self, y: Array, dispersion: float = 1.0, *, trials: Array = 1) -> Array:
        y = as_floats(y)
        xp = namespace(y)
        top, left, right = (xp.special("gammaln", k + 1) for k in (0 * y + trials, y, trials - y))
        return top - left - right

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def log_prob(
        self, y: Array, mean: Array, dispersion: float = 1.0, *, trials: Array = 1
    ) -> Array:
        """Compute the log of the probability of some successes.

        Args:
            y: The number of successes.
            mean: The chance of each.
            dispersion: It is not used.
            trials: The number of trials.

        Returns:
            One value for each count.

        Example:
            >>> surefit.Binomial().log_prob([1], 0.5, trials=2).round(3)
            array([-0.693])
        """
        y, mean, trials = as_floats(y), as_floats(mean), as_floats(trials)
        with np.errstate(all="ignore"):
            return self.log_base(y, trials=trials) + trials * self._exponent(y / trials, mean)

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        log_mean, log_complement = link.log_tails(eta)
        failures = 1 - y
        if (y * failures).any():
            return 2 * (divergence(y, log_mean) + divergence(failures, log_complement))
        return -2 * (y * log_mean + failures * log_complement)

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        up, down = link.hazards(eta)
        return y * up - (1 - y) * down, up * down

    def rough_score(self, y: Array, eta: Array, link: Link) -> Array:
        return y - link.mean(eta) if link.name == "logit" else super().rough_score(y, eta, link)

    def observed_information(self, y: Array, eta: Array, link: Link) -> Array:
        (up, down), curvature = link.hazards(eta), link.curvature(eta)
        return y * up * (up - curvature) + (1 - y) * down * (down + curvature)

    def variance_growth(self, eta: Array, link: Link) -> Array:
        up, down = link.hazards(eta)
        return up - down

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        if not (y * (1 - y)).any():
            return 0 * y
        ways = stirling_gap(trials) - stirling_gap(trials * y) - stirling_gap(trials * (1 - y))
        return weights / trials * ways


class Quasibinomial(Binomial):
    """The binomial mean and variance, with the variance scaled by an estimated dispersion.

    Example:
        >>> family = surefit.Quasibinomial()
        >>> fit = surefit.fit("vote ~ age", "examples/anes96.csv", family=family)
        >>> fit.coef.round(3).to_dict()["age"]
        0.007
    """

    estimates_dispersion = True
    has_likelihood = False
    quasi = None
