"""The variance of the estimates: one file for each way of estimating it, and each listed here."""

from surefit.covariances.base import Covariance, Unavailable
from surefit.covariances.clustered import Cluster, Clustered
from surefit.covariances.model_based import ModelBased
from surefit.covariances.sandwich import HC, Bread, Heteroscedastic
from surefit.covariances.survey import DesignBased
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.weights import SAMPLING
from surefit.solvers.optimum import Optimum

__all__ = ["COVARIANCES", "HC", "Cluster", "Covariance", "Unavailable", "estimate_covariance"]

COVARIANCES: dict[str, type[Covariance]] = {
    each.kind: each for each in (Unavailable, ModelBased, Heteroscedastic, Clustered, DesignBased)
}


def estimate_covariance(sample: ModelFrame, optimum: Optimum, sandwich: str | None) -> Covariance:
    """Estimate the HC kind that was asked for, or else what the weights and clusters call for."""
    spec = sample.spec
    if sandwich:
        return Heteroscedastic.estimate(Bread.of(sample, optimum), sandwich)
    if spec.extras.strata is not None or spec.weighting.kind == SAMPLING:
        return DesignBased.estimate(Bread.of(sample, optimum))
    if spec.extras.cluster is not None:
        return Clustered.estimate(Bread.of(sample, optimum), spec.extras.cluster)
    return ModelBased.estimate(sample, optimum)
