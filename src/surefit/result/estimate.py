"""What `estimate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from surefit.inference.estimate import MeanEstimate

if TYPE_CHECKING:
    from surefit.present.plots import EstimatePlots


@dataclass(frozen=True)
class Estimate(MeanEstimate):
    """The maximum-likelihood estimate of one distribution's mean."""

    @property
    def plot(self) -> "EstimatePlots":
        """`plot.likelihood()`, or just `plot()`, draws the likelihood curve."""
        from surefit.present.plots import EstimatePlots

        return EstimatePlots(self)
