"""The maximum-likelihood estimate of one distribution's mean."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.errors import DataError, FormulaError, choose
from surefit.families import Family, Likelihood
from surefit.formula.expressions import column_expression
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.inference.distributions import critical_value
from surefit.io import Role
from surefit.io.frames import MappingTable
from surefit.passes.response import (
    SAMPLE,
    classes_of,
    outline_of,
    read_response,
    read_weights,
    refuse_fractions,
)
from surefit.passes.weights import PRIOR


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
        """Return twice the log-likelihood that each of `means` loses against the estimate."""
        # The mean is sufficient, so the sample can be replaced by `size` copies of it.
        means, identity = np.atleast_1d(means).astype(float), Likelihood.of(self.family, "identity")
        with np.errstate(all="ignore"):
            unit = self.family.unit_deviance(np.full(len(means), self.mean), means, identity.link)
        return np.asarray(self.size * unit / self.dispersion)

    def conf_int(self, level: float = 0.95, method: str = "profile") -> Interval:
        """Return the likelihood interval, which stays in range, or the `"wald"` one."""
        choose("method", method, ["profile", "wald"])
        df = self.nobs - 1 if self.family.estimates_dispersion else math.inf
        critical = critical_value(level, df)
        if method == "wald" or not self.dispersion > 0:
            return Interval(self.mean - critical * self.se, self.mean + critical * self.se)
        return Interval(*(self._root(edge, critical**2) for edge in self.family.means))

    def _root(self, edge: float, target: float) -> float:
        from scipy.optimize import brentq

        inner, step = self.mean, self.se or 1 / self.size
        for _ in range(200 * (self.mean != edge)):
            outer = inner + math.copysign(min(step, abs(edge - inner) / 2), edge - inner)
            if self.deviance(outer)[0] > target:
                inner = inner if self.se or inner != self.mean else inner + (outer - inner) * 1e-9
                low, high = sorted((inner, outer))
                return float(brentq(lambda m: self.deviance(m)[0] - target, low, high, xtol=1e-300))
            inner, step = outer, 2 * step
        return edge


def estimate_mean(sample: Any, family: Family, trials: Any) -> MeanEstimate:
    """Check the sample as a response is checked, and estimate."""
    if family.lines:
        raise FormulaError('For the shares of several classes, fit "y ~ 1" with that family.')
    columns = {SAMPLE: [sample] if np.isscalar(sample) else sample}
    if trials is not None:
        height = MappingTable(columns).height
        columns["trials"] = np.full(height, trials) if np.isscalar(trials) else trials
    extras = Extras(trials=None if trials is None else "trials")
    frame = Frame(MappingTable(columns), dict.fromkeys(columns, Role.NUMBER) | {SAMPLE: Role.AUTO})
    weights = read_weights(frame, extras, family, PRIOR)
    outline = outline_of(frame, name := column_expression(SAMPLE), extras, family)
    classes = classes_of(outline, name, extras, family)
    response = read_response(frame, name, extras, family, weights, outline, classes, PRIOR)
    if family.quasi and not outline.is_whole(family, PRIOR):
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
