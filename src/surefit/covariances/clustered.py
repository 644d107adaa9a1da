"""Clustered covariances: the sandwich of each cluster's summed scores."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.covariances.base import Covariance
from surefit.covariances.clusters import cluster_totals
from surefit.covariances.sandwich import Bread
from surefit.errors import DataError, FormulaError, quote
from surefit.linalg import Root


@dataclass(frozen=True)
class Cluster:
    """Standard errors that allow any correlation among rows with the same value in `column`.

    Tests and intervals use t on the number of clusters less the number of strata, or less one.

    Args:
        column: The column that names each row's cluster. Without it each row is its own.
        strata: The column that names the strata of a survey, within which clusters were drawn.

    For `fit_arrays`, each is an array of labels.

    Example:
        >>> import surefit
        >>> rows = {"y": [1, 2, 4, 7, 8, 9], "firm": list("aabbcc")}
        >>> surefit.fit("y ~ 1", rows, cov=surefit.Cluster("firm")).p_values.round(3).tolist()
        [0.126]
    """

    column: Any = None
    _: KW_ONLY
    strata: Any = None

    def __post_init__(self) -> None:
        if self.column is None and self.strata is None:
            raise FormulaError("Cluster needs a column, or strata=.")


@dataclass(frozen=True)
class Clustered(Covariance):
    cluster: str
    groups: int
    kind = "cluster"

    @classmethod
    def estimate(cls, bread: Bread, cluster: str) -> "Clustered":
        sample, rank = bread.sample, bread.root.width
        meat, groups = np.zeros((rank, rank)), 0
        for _, totals in cluster_totals(bread.rows, bread.scores, bread.root):
            meat, groups = meat + totals.T @ totals, groups + len(totals)
        meat *= groups / max(groups - 1, 1)
        if sample.spec.likelihood.is_least_squares:
            meat *= (sample.nobs - 1) / (sample.nobs - rank)
        return cls(clustered_root(bread, meat, cluster, groups), groups - 1.0, cluster, groups)

    def __str__(self) -> str:
        return f"clustered by {quote(self.cluster)} ({self.groups:,} groups)"


def clustered_root(bread: Bread, meat: Floats, cluster: str, groups: int) -> Root:
    """Return the sandwich's root, unless the clusters leave nothing to measure."""
    if groups < 2:
        raise DataError(
            f"Clustering needs two groups or more, but {quote(cluster)} has one.", [cluster]
        )
    root = bread.around_whitened(meat)
    if bread.typical_variance and bread.root.width and not root.row_lengths().any():
        raise DataError(
            f"The model fits each group of {quote(cluster)} exactly on average, so clustering by "
            "it leaves no variation to measure. Cluster by finer groups.",
            [cluster],
        )
    return root
