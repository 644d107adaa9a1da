"""The maximum-likelihood estimate of one distribution's mean."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose
from surefit.families import Family
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.inference.distributions import critical_value
from surefit.io import Role
from surefit.io.frames import MappingTable
from surefit.likelihoods import likelihood_for
from surefit.model_frame.response import (
    SAMPLE,
    classes_of,
    read_response,
    read_weights,
    refuse_fractions,
    summarise_response,
)
from surefit.model_frame.weights import PRIOR
from surefit.options import IntervalMethod


class Interval(NamedTuple):
    """A confidence interval."""

    lower: float
    upper: float


@dataclass(frozen=True)
class MeanEstimate:
    """In an exponential family, the estimate of the mean is the sample's mean."""

    mean: float
    se: float
    nobs: int
    dispersion: float
    family: Family
    size: float = field(repr=False)
    """The number of observations, or of trials."""

    def deviance(self, means: Any) -> Floats:
        """Compare other means with the estimate.

        Args:
            means: One value, or several.

        Returns:
            Twice the log-likelihood that each loses.

        Example:
            >>> coin = surefit.estimate(7, "binomial", trials=10)
            >>> coin.deviance([0.5, 0.7]).round(3)
            array([1.646, 0.   ])
        """
        # The mean is sufficient, so the sample can be replaced by `size` copies of it.
        means = np.atleast_1d(means).astype(float)
        identity = likelihood_for(self.family, "identity")
        with np.errstate(all="ignore"):
            unit = identity.unit_deviance(np.full(len(means), self.mean), means)
        return np.asarray(self.size * unit / self.dispersion)

    def conf_int(self, level: float = 0.95, method: IntervalMethod = "profile") -> Interval:
        """Give a confidence interval for the mean.

        Args:
            level: Its coverage.
            method: `"profile"` inverts the likelihood-ratio test, and so stays in range. `"wald"`
                is symmetric.

        Returns:
            The pair `lower` and `upper`.

        Example:
            >>> coin = surefit.estimate(7, "binomial", trials=10)
            >>> [round(end, 3) for end in coin.conf_int()]
            [0.393, 0.915]
        """
        choose("method", method, ["profile", "wald"])
        df = self.nobs - 1 if self.family.estimates_dispersion else math.inf
        critical = critical_value(level, df)
        if method == "wald" or not self.dispersion > 0:
            return Interval(self.mean - critical * self.se, self.mean + critical * self.se)
        return Interval(*(self._root(edge, critical**2) for edge in self.family.means))

    def _root(self, edge: float, target: float) -> float:
        from scipy.optimize import brentq

        inner, step = self.mean, self.se or 1 / self.size
        if self.mean == edge:
            return edge
        for _ in range(200):
            outer = inner + math.copysign(min(step, abs(edge - inner) / 2), edge - inner)
            if self.deviance(outer)[0] > target:
                inner = inner if self.se or inner != self.mean else inner + (outer - inner) * 1e-9
                low, high = sorted((inner, outer))
                return float(brentq(lambda m: self.deviance(m)[0] - target, low, high, xtol=1e-300))
            inner, step = outer, 2 * step
        return edge


def estimate_mean(sample: Any, family: Family, trials: Any) -> MeanEstimate:
    """Check the sample as a response is checked, and estimate."""
    if family.categorical:
        raise FormulaError('For the shares of several classes, fit "y ~ 1" with that family.')
    columns = {SAMPLE: [sample] if np.isscalar(sample) else sample}
    if trials is not None:
        height = MappingTable(columns).height
        columns["trials"] = np.full(height, trials) if np.isscalar(trials) else trials
    extras = Extras(trials=None if trials is None else "trials")
    frame = Frame(MappingTable(columns), dict.fromkeys(columns, Role.NUMBER) | {SAMPLE: Role.AUTO})
    weights = read_weights(frame, extras, family, PRIOR)
    summary = summarise_response(frame, name := column_expression(SAMPLE), extras, family)
    classes = classes_of(summary, name, extras, likelihood_for(family), {})
    response = read_response(frame, name, extras, family, weights, summary, classes, PRIOR)
    if family.quasi and not summary.is_whole(family, PRIOR):
        refuse_fractions(frame, name, family, response)
    y = response.values
    used = slice(None) if frame.counted is None else frame.counted
    y, weights = y[used], np.ones(len(y))[used] if weights is None else weights[used]
    if not len(y):
        raise DataError("The sample has no values.")
    size = math.fsum(weights)
    mean = math.fsum(weights * y) / size
    variance, dispersion = float(family.variance(np.array(mean))), 1.0
    if family.estimates_dispersion:
        dispersion = float(weights @ (y - mean) ** 2 / variance / np.float64(len(y) - 1))
    return MeanEstimate(
        mean, math.sqrt(dispersion * variance / size), len(y), dispersion, family, size
    )
