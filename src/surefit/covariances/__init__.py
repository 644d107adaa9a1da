"""The variance of the estimates: one file for each way of estimating it, and each listed here."""

from surefit.covariances.base import Covariance, Unavailable
from surefit.covariances.bayesian import Bayesian
from surefit.covariances.cluster_option import Cluster
from surefit.covariances.clustered import Clustered
from surefit.covariances.few_clusters import FewClusters
from surefit.covariances.model_based import ModelBased
from surefit.covariances.sandwich import HC, Bread, Heteroscedastic
from surefit.covariances.survey import DesignBased
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.weights import SAMPLING
from surefit.solvers.optimum import Optimum

__all__ = [
    "COVARIANCES",
    "HC",
    "Cluster",
    "Covariance",
    "Unavailable",
    "covariance_with_rows",
    "estimate_covariance",
]

COVARIANCES: dict[str, type[Covariance]] = {
    each.kind: each
    for each in (
        Unavailable,
        ModelBased,
        Heteroscedastic,
        Clustered,
        FewClusters,
        DesignBased,
        Bayesian,
    )
}


def estimate_covariance(sample: ModelFrame, optimum: Optimum, variant: str | None) -> Covariance:
    """Estimate the HC or CR kind asked for, or else what the weights and clusters call for."""
    return covariance_with_rows(sample, optimum, variant).without_rows()


def covariance_with_rows(sample: ModelFrame, optimum: Optimum, variant: str | None) -> Covariance:
    """Do the same, and let it refer to the rows for what it is asked later."""
    spec = sample.spec
    if variant in HC:
        return Heteroscedastic.estimate(Bread.of(sample, optimum), variant)
    if variant:
        return FewClusters.estimate(Bread.of(sample, optimum), variant)
    if spec.extras.other_clusters:
        return Clustered.estimate(Bread.of(sample, optimum))
    if spec.extras.strata is not None or spec.weighting.kind == SAMPLING:
        return DesignBased.estimate(Bread.of(sample, optimum))
    if spec.extras.cluster is not None:
        return Clustered.estimate(Bread.of(sample, optimum))
    return ModelBased.estimate(sample, optimum)
