"""What `estimate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from surefit.inference.estimate import MeanEstimate

if TYPE_CHECKING:
    from surefit.results.plots import EstimatePlots


@dataclass(frozen=True)
class Estimate(MeanEstimate):
    """The maximum-likelihood estimate of one distribution's mean.

    It has the attributes `mean`, `se`, `nobs`, `dispersion` and `family`.

    Example:
        >>> coin = surefit.estimate(7, "binomial", trials=10)
        >>> coin.mean, round(coin.se, 3)
        (0.7, 0.145)
    """

    @property
    def plot(self) -> "EstimatePlots":
        """`plot.likelihood()`, or just `plot()`, draws the likelihood curve."""
        from surefit.results.plots import EstimatePlots

        return EstimatePlots(self)
