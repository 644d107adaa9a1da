"""What a column of weights means: precisions, a survey's design, or repeated rows."""

from dataclasses import dataclass
from typing import Any

from surefit.arrays import Floats
from surefit.families.power import Gaussian, PositivePower
from surefit.formula.extras import Extras
from surefit.likelihoods import Likelihood

PRIOR, SAMPLING, FREQUENCY = "prior", "sampling", "frequency"


@dataclass(frozen=True)
class Sampling:
    """Survey weights: each row stands for this many members of a population.

    Their scale makes no difference, and the standard errors are design-based, as in R's `svyglm`.

    Args:
        column: The column's name, or for `fit_arrays` an array.

    Example:
        >>> import surefit
        >>> rows = {"y": [1, 2, 6], "pw": [100, 100, 200]}
        >>> surefit.fit("y ~ 1", rows, weights=surefit.Sampling("pw")).se.round(3).tolist()
        [1.701]
    """

    column: Any


@dataclass(frozen=True)
class Frequency:
    """Counts of identical rows. The fit is the one that repeating each row would give.

    Args:
        column: The column's name, or for `fit_arrays` an array.

    Example:
        >>> import surefit
        >>> rows = {"y": [1, 2, 6], "n": [100, 100, 200]}
        >>> surefit.fit("y ~ 1", rows, weights=surefit.Frequency("n")).nobs
        400
    """

    column: Any


@dataclass(frozen=True)
class Weighting:
    """How the weights, trials and exposure of a row make up its weight in the likelihood."""

    kind: str = PRIOR
    inferred: bool = False
    """Whether bare weights were taken for sampling weights, because they cannot be counts."""
    divisor: float = 1.0
    """Sampling weights are divided by their mean, so that the deviance is that of the sample."""
    exposure_power: float = 0.0
    """The weight is multiplied by the exposure to this power."""

    def applied(self, weights: Floats | None, exposure: Floats | None) -> Floats | None:
        """Return the weights as the likelihood uses them."""
        if weights is not None and self.divisor != 1:
            weights = weights / self.divisor
        if exposure is None:
            return weights
        factors = exposure**self.exposure_power
        return factors if weights is None else weights * factors


def exposure_power(likelihood: Likelihood, extras: Extras) -> float:
    """Return the power under which a total is fitted as its rate, weighted by the exposure.

    A total over an exposure e has a variance that grows as e. Where the variance is the mean to a
    power, an offset alone would make it grow as e to that power: 0 for the gaussian family, 2 for
    the gamma and 3 for the inverse Gaussian. Other families keep the offset alone, as in R.
    """
    family = likelihood.family
    has_log_exposure = extras.exposure is not None and likelihood.link.name == "log"
    if isinstance(family, Gaussian | PositivePower) and has_log_exposure:
        return family.power - 1.0
    return 0.0
