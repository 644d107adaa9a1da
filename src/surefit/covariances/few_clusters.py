"""CR2 and CR3: clustered covariances that undo how the fit shrinks each cluster's residuals.

Let Q be an orthonormal basis of the weighted design, and M = Q'Q over one cluster's rows. The
cluster's score is multiplied by (I - M) to the power -1/2 for CR2, or -1 for CR3.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, to_numpy
from surefit.covariances.base import Covariance
from surefit.covariances.cluster_sums import cluster_totals
from surefit.covariances.clustered import clustered_root, nested_factors
from surefit.covariances.sandwich import FULL_LEVERAGE, Bread
from surefit.engine.rows import Block
from surefit.errors import DataError, FormulaError, quote
from surefit.linalg.levels.sums import at_rows
from surefit.model_frame.frame import ModelFrame

POWERS = {"CR2": -0.5, "CR3": -1.0}

MOST_WORK = 2e10
"""The rows times the square of the parameters."""
MOST_PARAMETERS = 400


@dataclass(frozen=True)
class FewClusters(Covariance):
    """For CR2, `df` is the least of the coefficients' own."""

    cluster: str
    groups: int
    variant: str
    by_coefficient: list[float] | None
    """Satterthwaite's degrees of freedom."""

    kind = "few clusters"

    @classmethod
    def estimate(cls, bread: Bread, variant: str) -> "FewClusters":
        name, rank = bread.sample.spec.extras.clusters[0], bread.root.width
        orthonormal, size = _orthonormal_basis(bread, variant)
        derivatives = bread.derivatives

        def columns(block: Block) -> Iterator[Floats]:
            score, weights = (to_numpy(each)[:, None] for each in derivatives(block))
            basis = orthonormal(block)
            yield basis * score
            for column in (basis * weights).T:
                yield basis * column[:, None]

        contrasts = bread.optimum.basis.raw_root(bread.root).rows(np.arange(bread.rows.width))
        satterthwaite = _Satterthwaite(np.pad(contrasts, [(0, 0), (0, size - rank)]))
        meat, groups = np.zeros((rank, rank)), 0
        for _, sums in cluster_totals(bread.rows, columns, size * (size + 1)):
            leverages, axes = np.linalg.eigh(sums[:, size:].reshape(-1, size, size))
            # What a cluster's own rows alone determine has no residual to restore.
            factors = np.where(leverages < FULL_LEVERAGE, abs(1 - leverages) ** POWERS[variant], 0)
            along = np.einsum("gjk,gj->gk", axes, sums[:, :size]) * factors
            scores = np.einsum("gjk,gk->gj", axes[:, :rank], along)
            meat, groups = meat + scores.T @ scores, groups + len(sums)
            if variant == "CR2":
                satterthwaite.add(leverages, axes, factors)
        root = clustered_root(bread, meat, name, groups)
        if variant == "CR3":
            return cls(root, groups - 1.0, name, groups, variant, None)
        own = satterthwaite.degrees_of_freedom(groups - 1.0)
        return cls(root, float(own.min(initial=groups - 1)), name, groups, variant, own.tolist())

    def coefficient_df(self) -> Floats | float:
        return self.df if self.by_coefficient is None else np.array(self.by_coefficient)

    def __str__(self) -> str:
        return f"clustered by {quote(self.cluster)} ({self.groups:,} groups, {self.variant})"

    def heading(self) -> str:
        if self.by_coefficient is None:
            return super().heading()
        most = max(self.by_coefficient, default=self.df)
        return f"{self}; t on Satterthwaite's degrees of freedom, {self.df:.3g} to {most:.3g}"


def _orthonormal_basis(bread: Bread, variant: str) -> tuple[Callable[[Block], Floats], int]:
    """Return what gives Q before its weights, with the design's own part first, and its width."""
    sample, within = bread.sample, bread.optimum.within
    if sample.spec.likelihood.has_classes:
        raise FormulaError(f"{variant} is not offered for a response of several classes.")
    root, panels = bread.root.rows(np.arange(bread.root.height)), []
    size = root.shape[1]
    nested = nested_factors(sample) if within else []
    if within and not all(nested):  # factors that are nested in the clusters change nothing
        schur, weights = within.system.schur, within.system.weights
        levels = np.flatnonzero(weights[schur.eliminated]) + schur.eliminated.start
        levels = levels[:0] if nested[schur.largest] else levels
        _check_size(variant, sample, size + len(levels) + len(schur.kept))
        largest = np.zeros((len(weights), len(levels)))
        largest[levels, np.arange(len(levels))] = weights[levels] ** -0.5
        panels = [largest, *within.other_factors(variant)]
    size += sum(panel.shape[1] for panel in panels)
    _check_size(variant, sample, size)

    def basis(block: Block) -> Floats:
        effects = (at_rows(panel, block.levels) for panel in panels)
        return np.hstack([to_numpy(block.dot(root)), *effects])

    return basis, size


def _check_size(variant: str, sample: ModelFrame, size: int) -> None:
    most = min(MOST_PARAMETERS, int(math.sqrt(MOST_WORK / sample.rows.height)))
    if size > most:
        raise DataError(
            f"On this many rows {variant} takes at most {most} parameters, and there are {size:,}. "
            "Absorbed levels that lie within the clusters do not count. Absorb such a factor, or "
            "use the default kind of clustered errors."
        )


class _Satterthwaite:
    """Gathers the trace of the matrix whose quadratic form is a variance, and its squared norm."""

    def __init__(self, contrasts: Floats) -> None:
        self.contrasts = contrasts
        self.trace, self.squares = np.zeros((2, len(contrasts)))
        self.shared = np.zeros((len(contrasts), *contrasts.shape[1:] * 2))

    def add(self, leverages: Floats, axes: Floats, factors: Floats) -> None:
        adjusted = (self.contrasts @ axes) * factors[:, None]
        own = (adjusted**2 * leverages[:, None]).sum(axis=2)
        common = (adjusted * leverages[:, None]) @ axes.swapaxes(1, 2)
        overlap = (common**2).sum(axis=2)
        self.trace += (own - overlap).sum(axis=0)
        self.squares += (own**2 - 2 * own * overlap).sum(axis=0)
        self.shared += common.transpose(1, 2, 0) @ common.transpose(1, 0, 2)

    def degrees_of_freedom(self, otherwise: float) -> Floats:
        """A coefficient that was left out gets `otherwise`."""
        found = self.trace**2 / (self.squares + (self.shared**2).sum(axis=(1, 2)))
        return np.where(found > 0, found, otherwise)
