"""Degrees of freedom for CR2, which come from how unevenly the clusters inform an estimate.

Each function here works in an orthonormal basis of the weighted design. A variance is a quadratic
form in the errors, and its own variance is found as if those were independent.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.inference.distributions import Reference

MOST_PAIRED_WORK = 2e11
"""Beyond this, so many clusters make their pairs' part of a joint test's df negligible."""


class Leverages(NamedTuple):
    """Some clusters' shares of the information, as eigenvalues and eigenvectors."""

    values: Floats
    axes: Floats
    factors: Floats
    """By how much each cluster's residuals are enlarged along each axis."""


@dataclass(frozen=True)
class ClusterDf:
    clusters: Callable[[], Iterable[Leverages]]
    coefficients: Floats
    """Each coefficient, as a combination in the basis."""
    groups: int

    def each(self, contrasts: Floats) -> Floats:
        """Return Satterthwaite's degrees of freedom. A row of zeros gets those of CR1."""
        contrasts = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True).clip(1e-300)
        trace, squares = np.zeros((2, len(contrasts)))
        step = max(2**23 // max(contrasts.shape[1], 1) ** 2, 1)
        for start in range(0, len(contrasts), step):
            some, shared = slice(start, start + step), np.zeros((1, 1, 1))
            for adjusted, common in self._adjusted(contrasts[some]):
                own, overlap = (adjusted**2).sum(axis=2), (common**2).sum(axis=2)
                trace[some] += (own - overlap).sum(axis=0)
                squares[some] += (own**2 - 2 * own * overlap).sum(axis=0)
                shared = shared + common.transpose(1, 2, 0) @ common.transpose(1, 0, 2)
            squares[some] += (shared**2).sum(axis=(1, 2))
        found = trace**2 / squares
        return np.where(found > 0, found, self.groups - 1.0)

    def joint(self, contrasts: Floats) -> Reference:
        """Return the reference of Pustejovsky and Tipton's approximate Hotelling test.

        It takes the estimated covariance for a Wishart matrix with the same total variance.
        """
        rank = len(contrasts)
        contrasts = np.linalg.qr((contrasts / np.linalg.norm(contrasts, axis=1)[:, None]).T)[0].T
        expected = sum((_gram(x) - _gram(y)).sum(axis=0) for x, y in self._adjusted(contrasts))
        sizes, axes = np.linalg.eigh(expected)
        if not sizes[0] > 1e-9:  # some combination rests on one cluster alone
            return Reference(0.0)
        contrasts = (axes / np.sqrt(sizes)).T @ contrasts
        total, commons = 0.0, []
        has_pairs = self.groups * contrasts.size**2 <= MOST_PAIRED_WORK
        for adjusted, common in self._adjusted(contrasts):
            overlap = _gram(common)
            total += _spread(_gram(adjusted) - overlap) - has_pairs * _spread(overlap)
            commons += [common] * has_pairs
        if has_pairs:
            total += _spread_of_pairs(np.concatenate(commons))
        wishart_df = rank * (rank + 1) / total
        return Reference(wishart_df - rank + 1, (wishart_df - rank + 1) / wishart_df)

    def _adjusted(self, contrasts: Floats) -> Iterable[tuple[Floats, Floats]]:
        """Yield, by cluster and contrast, the adjusted weights and their part within the design."""
        for values, axes, factors in self.clusters():
            roots = np.sqrt(values.clip(0))[:, None]
            adjusted = (contrasts @ axes) * factors[:, None] * roots
            yield adjusted, (adjusted * roots) @ axes.swapaxes(1, 2)


def _gram(rows: Floats) -> Floats:
    return np.asarray(rows @ rows.swapaxes(1, 2))


def _spread(blocks: Floats) -> float:
    """Add up the trace of each symmetric block's square, and the square of its trace."""
    return float((blocks**2).sum() + (np.trace(blocks, axis1=1, axis2=2) ** 2).sum())


def _spread_of_pairs(common: Floats) -> float:
    """Do the same for the blocks common[i] @ common[j].T of all pairs, without forming them."""
    groups, rank, size = common.shape
    flat, total = common.reshape(groups, -1), 0.0
    for column in range(size):
        sums = (common[:, :, column].T @ flat).reshape(rank, rank, size)
        total += float((sums * (sums + sums.swapaxes(0, 1))).sum())
    return total
