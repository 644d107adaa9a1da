"""The multinomial family: one linear predictor for each class but the first."""

import numpy as np

from surefit.arrays import Array, Floats, namespace
from surefit.errors import FormulaError, option
from surefit.families.base import Family, as_floats
from surefit.families.links import Link, Logit


def _with_reference(eta: Array) -> Array:
    return namespace(eta).concatenate([namespace(eta).zeros_like(eta[:1]), eta])


def odds_of(eta: Array) -> tuple[Array, Array, Array]:
    """Return each class's log odds against the likeliest, those odds, and the others' sum."""
    xp, logs = namespace(eta), _with_reference(eta)
    logs = logs - xp.amax(logs, 0)
    odds = xp.exp(logs)
    return logs, odds, xp.convert(1 - np.eye(len(logs))) @ odds  # 1 - p would cancel


class Softmax(Logit):
    """Each eta is the log odds of a class against the first. The mean has every class."""

    def mean(self, eta: Array) -> Array:
        odds = odds_of(eta)[1]
        return odds / odds.sum(0)


SOFTMAX = Softmax()


class Multinomial(Family):
    """One of several unordered classes. While fitting, `y` is the class's position."""

    default_link = canonical_link = "logit"
    means = (0.0, 1.0)
    discrete = classifies = True
    lines: int

    def __init__(self, classes: int = 2) -> None:
        """A fit sets `classes` from the response."""
        self.lines = classes - 1

    def link_named(self, name: str) -> Link:
        if name != "logit":
            raise FormulaError(
                f"The multinomial family has only the logit link. Drop {option('link')}."
            )
        return SOFTMAX

    def indicators(self, y: Array) -> Array:
        """Return T(y): a line for each class, which is 1 in its rows."""
        xp = namespace(y)
        return (y == xp.convert(np.arange(self.lines + 1.0))[:, None]) + xp.zeros(1)

    def natural_parameter(self, mean: Array) -> Array:
        logs = namespace(mean).log(as_floats(mean))
        return logs[1:] - logs[0]

    def log_partition(self, theta: Array) -> Array:
        logs, odds, _ = odds_of(as_floats(theta))
        return namespace(logs).log(odds.sum(0)) - logs[0]

    def log_base(self, y: Array, dispersion: float = 1.0) -> Array:
        return 0 * as_floats(y)

    def variance(self, mean: Array) -> Array:
        return self._covariance(mean[1:], 1 - mean[1:])

    def _covariance(self, chances: Array, complements: Array) -> Array:
        covariance, lines = -chances[:, None] * chances, list(range(len(chances)))
        covariance[lines, lines] = chances * complements
        return covariance

    def log_prob(self, y: Array, mean: Array, dispersion: float = 1.0) -> Array:
        """`mean` has a line for each class."""
        chances: Floats = np.asarray(mean, float)
        return np.log(np.choose(np.asarray(y, int), chances))

    def unit_deviance(self, y: Array, eta: Array, link: Link) -> Array:
        xp, seen = namespace(eta), self.indicators(y)
        log, odds, others = ((seen * each).sum(0) for each in odds_of(eta))
        return 2 * xp.where(log == 0, xp.log1p(others), xp.log(odds + others) - log)

    def derivatives(self, y: Array, eta: Array, link: Link) -> tuple[Array, Array]:
        _, odds, others = odds_of(eta)
        total, seen = odds.sum(0), self.indicators(y)[1:]
        chances, complements = odds[1:] / total, others[1:] / total
        return seen * complements - (1 - seen) * chances, self._covariance(chances, complements)

    def rough_score(self, y: Array, eta: Array, link: Link) -> Array:
        return (self.indicators(y) - link.mean(eta))[1:]

    def correct(self, y: Array, eta: Array, link: Link) -> Array:
        return (_with_reference(eta).argmax(0) == y) + 0 * y

    def pearson_squares(self, y: Array, eta: Array, score: Array, information: Array) -> Array:
        _, odds, others = ((self.indicators(y) * each).sum(0) for each in odds_of(eta))
        return others / odds

    def saturated_loglik(self, y: Array, weights: Array, trials: Array, dispersion: float) -> Array:
        return 0 * y
