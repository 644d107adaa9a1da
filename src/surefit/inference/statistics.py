"""The scalars that describe a fit, by R's conventions."""

import math
from dataclasses import dataclass

from surefit.engine.rows import Block, total, weigh
from surefit.inference.distributions import upper_p
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.loss import Loss
from surefit.solvers.null import null_deviance
from surefit.solvers.sums import Measures, saturated_loglik


@dataclass(frozen=True)
class Statistics:
    """What was measured on the data. The rest follows from it."""

    nobs: int
    rank: int | float
    """The degrees of freedom that the coefficients take, which need not be whole."""
    df_null: int
    deviance: float
    null_deviance: float
    pearson: float
    dispersion: float
    loglik: float
    parameters: int | float
    """The rank, and one more for an estimated dispersion or theta."""
    theta_se: float | None = None
    """The standard error of the negative binomial's theta or the Tweedie power, if that was
    estimated.
    """
    df_per_row: int = 1
    within_deviance: float | None = None
    """For least squares, the deviance of the absorbed effects alone."""
    events: float | None = None
    """The total of a response of counts or successes, without prior weights."""
    is_binary: bool = False
    """Whether such a response is 0 or 1 in every row."""

    @property
    def within_r_squared(self) -> float:
        return 1 - _ratio(self.deviance, self.within_deviance or 0.0)

    @property
    def df_resid(self) -> float:
        return self.nobs * self.df_per_row - self.rank

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self.parameters - 2 * self.loglik

    @property
    def r_squared(self) -> float:
        return 1 - _ratio(self.deviance, self.null_deviance)

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * _ratio(self.df_null, self.df_resid)

    @property
    def df_model(self) -> float:
        return self.df_null - self.df_resid

    @property
    def f_statistic(self) -> float:
        explained = max(self.null_deviance - self.deviance, 0.0)
        return _ratio(_ratio(explained, self.df_model), self.dispersion)

    @property
    def f_p_value(self) -> float:
        return upper_p(self.f_statistic, self.df_model, self.df_resid)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan


def log_likelihood(sample: ModelFrame, deviance: float, loss: Loss) -> float:
    """Return the log-likelihood that goes with a deviance, or NaN if there is none."""
    rows, likelihood = sample.rows.coarse(), sample.spec.likelihood
    if not likelihood.family.has_likelihood or sample.spec.is_pseudolikelihood:
        return math.nan
    dispersion = likelihood.family.likelihood_dispersion(deviance, sample.nobs, loss.weight)
    if not dispersion > 0:
        return math.inf
    best = loss.saturated if dispersion == 1 else saturated_loglik(rows, likelihood, dispersion)
    return best - deviance / (2 * dispersion)


def statistics_of(
    sample: ModelFrame, measures: Measures, rank: float, loss: Loss, theta_se: float | None
) -> Statistics:
    """Gather the statistics."""
    spec, nobs = sample.spec, sample.nobs
    likelihood, intercept = spec.likelihood, spec.design.has_constant
    estimated = likelihood.family.estimates_dispersion
    deviance = max(measures.deviance, 0.0)
    events, others = None, 1
    if likelihood.family.discrete and not likelihood.has_classes:
        events, others = sample.rows.coarse().run_light(_events)
    return Statistics(
        nobs=nobs,
        rank=rank,
        df_null=nobs * likelihood.df_per_row - intercept * likelihood.n_predictors,
        deviance=deviance,
        null_deviance=null_deviance(sample.rows.coarse(), likelihood, intercept, spec.has_offset),
        pearson=measures.pearson,
        dispersion=sample.dispersion(measures.pearson, rank),
        loglik=log_likelihood(sample, deviance, loss),
        parameters=rank + estimated + bool(theta_se),
        theta_se=theta_se,
        df_per_row=likelihood.df_per_row,
        events=events,
        is_binary=not others,
    )


def _events(block: Block) -> tuple[float, int]:
    """Also tell whether any response is neither 0 nor 1."""
    y = block.response
    counts = weigh(y, block.trials)
    return float(total(counts, block.repeats)), int((y != y * y).any())
