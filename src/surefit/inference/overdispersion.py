"""A test of overdispersion that holds for small expected counts too.

Pearson's statistic divides each squared residual by the variance V. Where V is tiny, one event
then outweighs all the other rows, and chi-squared is no reference. Here a count y with mean m adds

    ((y - m)**2 - V' (y - m) - V) / (V + 1),

whose mean is zero. For large counts the sum is Pearson's statistic less its expectation, and for
small ones it is the score test, which looks for pairs of events. It is referred to the chi-squared
distribution that has its first three cumulants.

Pearson's own test is kept where it holds: for counts that are not small, and have no exposure. Time
at risk ends with the event, which biases Pearson's statistic even for larger counts.
"""

import math
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, to_numpy
from surefit.engine.rows import Block
from surefit.families import Binomial, NegativeBinomial, Poisson
from surefit.inference.distributions import upper_p
from surefit.likelihoods import Likelihood
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.within import level_sums

MATTERS = 1.5
"""A variance of more than this many times the family's is worth a caution."""
LARGE_VARIANCE = 2.0
"""Counts are not small if the harmonic mean of their variances is at least this."""
ALWAYS_MEASURED = 100_000
"""A fit of more rows than this takes the further pass only if its summary needs the result."""


@dataclass(frozen=True)
class ExcessVariance:
    """How the counts vary about their fitted means. All NaN if no row has two events or trials."""

    pearson_ratio: float
    """Pearson's statistic over its degrees of freedom."""
    ratio: float
    """The same ratio of variances, estimated with little weight on tiny expected counts."""
    p_value: float


def has_excess_test(spec: ModelSpec) -> bool:
    """Tell whether the response is of counts whose variance is quadratic in the mean."""
    is_known = isinstance(spec.likelihood.family, Poisson | Binomial | NegativeBinomial)
    return is_known and not (spec.classes or spec.is_pseudolikelihood)


class _Counts:
    """A block as counts, each with the variance V = mean + c * mean**2."""

    def __init__(self, block: Block, likelihood: Likelihood, coef: Floats) -> None:
        family, ones = likelihood.family, np.ones(len(block.response))
        trials, weights = (
            ones if x is None else to_numpy(x) for x in (block.trials, block.weights)
        )
        self.copies = weights / trials  # the likelihood takes a count's weight as so many copies
        self.y = trials * to_numpy(block.response)
        self.mean = trials * to_numpy(likelihood.mean(block.predictor(coef)))
        if family.takes_trials:
            self.c, self.is_several = -1 / trials, trials > 1.5
        else:
            self.c, self.is_several = ones / family.parameters.get("theta", math.inf), self.y > 1.5
        self.variance = self.mean * (1 + self.c * self.mean)
        self.share = self.variance / (self.variance + 1)

    def sums(self) -> Floats:
        c, v, share, residual = self.c, self.variance, self.share, self.y - self.mean
        slope = 1 + 2 * c * self.mean
        second = 2 * (1 + c) * share**2
        terms = (
            np.ones(len(v)),
            self.is_several,
            1 / v.clip(1e-12),
            (residual * (residual - slope) - v) / (v + 1),
            share * (c > -1),
            share * (1 + c),
            second,
            second * (2 * slope**2 + 4 * (1 + 2 * c) * v) / (v + 1),
        )
        return np.array([self.copies @ term for term in terms])


def excess_variance(
    sample: ModelFrame, coef: Floats, rank: float, pearson: float
) -> ExcessVariance:
    """Measure it on the fitted rows, which have any absorbed effects in their offset."""
    likelihood = sample.spec.likelihood
    sums = sample.rows.run(lambda block: _Counts(block, likelihood, coef).sums())
    size, several, inverses, excess, scale, expected, second, third = map(float, sums)
    if not (several and size > rank and second > 0):
        return ExcessVariance(math.nan, math.nan, math.nan)
    # Fitting takes from each row's term its leverage times its part of `expected`.
    lost = rank * (_per_level(sample, coef) if sample.spec.design.absorbed else expected / size)
    left = max(1 - lost / expected, 1 / size)
    excess, second, third = excess + lost, second * left, third * left
    stretch = third / (4 * second)
    df = second / (2 * stretch**2)
    p_value = upper_p(max(df + excess / stretch, 0.0), df)
    if inverses * LARGE_VARIANCE <= size and not _has_exposure(sample):
        p_value = upper_p(pearson, size - rank)
    return ExcessVariance(pearson / (size - rank), 1 + excess / (scale * left), p_value)


def _has_exposure(sample: ModelFrame) -> bool:
    """A rate has its exposure as its prior weight."""
    spec = sample.spec
    return not spec.likelihood.family.takes_trials and bool(spec.has_offset or spec.precisions)


def _per_level(sample: ModelFrame, coef: Floats) -> float:
    """Return what an absorbed effect takes on average. Its rows' leverages go as their V."""
    likelihood = sample.spec.likelihood

    def columns(block: Block) -> list[Floats]:
        counts = _Counts(block, likelihood, coef)
        weights = counts.copies * counts.variance
        return [weights, weights * counts.share * (1 + counts.c)]

    sums = level_sums(sample.rows, sum(sample.spec.design.absorbed_sizes), columns)
    weights, taken = sums[sums[:, 0] > 0].T
    return float(np.mean(taken / weights))
