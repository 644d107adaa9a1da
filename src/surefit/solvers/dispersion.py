"""The log-likelihood of a perfect fit, as a function of the dispersion."""

import math

from surefit.engine.rows import Block, Rows, total
from surefit.likelihoods import Likelihood
from surefit.solvers.sums import saturated_loglik


def peak_loglik(rows: Rows, likelihood: Likelihood, dispersion: float, nobs: int) -> float:
    """A prior weight divides its row's dispersion. A quasi family is taken as if it were normal."""
    family = likelihood.family
    if not family.is_shaped_by_dispersion:
        return saturated_loglik(rows.coarse(), likelihood, 1.0) - nobs * math.log(dispersion) / 2

    def task(block: Block) -> float:
        weights = block.single().weights
        own = dispersion / (1 + 0 * block.response if weights is None else weights)
        return float(total(family.log_peak(block.response, own), block.repeats))

    return rows.run(task)


def greatest_loglik(rows: Rows, likelihood: Likelihood, deviance: float, nobs: int) -> float:
    """Return the log-likelihood that goes with a deviance, at the dispersion that suits it best."""
    from scipy.optimize import minimize_scalar

    def loss(log_dispersion: float) -> float:
        dispersion = math.exp(log_dispersion)
        return deviance / (2 * dispersion) - peak_loglik(rows, likelihood, dispersion, nobs)

    start = math.log(deviance / nobs)
    return -float(minimize_scalar(loss, (start, start + 0.5), options={"xtol": 1e-6}).fun)
