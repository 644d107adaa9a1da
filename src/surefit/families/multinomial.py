"""The multinomial distribution."""

import numpy as np

from surefit.arrays import Array, Floats, namespace
from surefit.errors import FormulaError, option
from surefit.families.base import Family, as_floats
from surefit.families.links import LINKS, Link


class Multinomial(Family):
    """One of several unordered classes. Each but the first has its log odds against the first.

    Args:
        classes: How many there are. A fit takes that from the data.

    Example:
        >>> fit = surefit.fit("party ~ age", "examples/anes96.csv", family=surefit.Multinomial())
        >>> fit.classes
        ['Democrat', 'Independent', 'Republican']
    """

    default_link = canonical_link = "logit"
    means = (0.0, 1.0)
    discrete = classifies = categorical = True

    def __init__(self, classes: int = 2) -> None:
        self.classes = classes

    def link_named(self, name: str) -> Link:
        if name != "logit":
            raise FormulaError(
                f"The multinomial family has only the logit link. Drop {option('link')}."
            )
        return LINKS[name]

    def natural_parameter(self, mean: Array) -> Array:
        logs = namespace(mean).log(as_floats(mean))
        return logs[1:] - logs[0]

    def log_partition(self, theta: Array) -> Array:
        logs, odds, _ = odds_of(as_floats(theta))
        return namespace(logs).log(odds.sum(0)) - logs[0]

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        return 0 * as_floats(y)

    def variance(self, mean: Array) -> Array:
        return class_covariance(mean[1:], 1 - mean[1:])

    def log_prob(self, y: Array, mean: Array, dispersion: float = 1.0) -> Array:
        """Compute the log of the probability of some classes.

        Args:
            y: Each class's position.
            mean: A row of probabilities for each class.
            dispersion: It is not used.

        Returns:
            One value for each of `y`.

        Example:
            >>> surefit.Multinomial(3).log_prob([2], [[0.2], [0.3], [0.5]]).round(3)
            array([-0.693])
        """
        chances: Floats = np.asarray(mean, float)
        return np.log(np.choose(np.asarray(y, int), chances))


def log_odds_of(eta: Array) -> Array:
    """Return each class's log odds against the likeliest."""
    xp = namespace(eta)
    logs = xp.concatenate([xp.zeros_like(eta[:1]), eta])
    logs -= xp.amax(logs, 0)
    return logs


def odds_of(eta: Array) -> tuple[Array, Array, Array]:
    """Return those, the odds themselves, and for each class the sum of the others' odds."""
    logs = log_odds_of(eta)
    odds = namespace(eta).exp(logs)
    return logs, odds, sum_of_others(odds)


def sum_of_others(by_class: Array) -> Array:
    """Add up all the classes but each in turn. Subtracting it from the total would cancel."""
    return namespace(by_class).convert(1 - np.eye(len(by_class))) @ by_class


def class_covariance(chances: Array, complements: Array) -> Array:
    """Return the covariance of the classes' indicators in each row."""
    covariance, own = -chances[:, None] * chances, list(range(len(chances)))
    covariance[own, own] = chances * complements
    return covariance
