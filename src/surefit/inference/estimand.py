"""Some estimated quantities, with the Wald tests and intervals that their covariance gives."""

import math
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.inference.distributions import Reference, wald_columns


@dataclass(frozen=True)
class Estimand:
    """Their covariance is root @ root.T, and `reference` is the distribution of each one's t."""

    values: Floats
    root: Floats
    reference: Reference
    reason: str = ""
    """Why some rows of the root are NaN."""

    def combined(self, weights: Floats) -> "Estimand":
        """Return some linear combinations of them, with the least of their degrees of freedom."""
        df = float(np.min(self.reference.df, initial=math.inf))
        return Estimand(weights @ self.values, weights @ self.root, Reference(df))

    def columns(self, level: float) -> dict[str, Floats]:
        """Return each with its own error, test and interval."""
        se = np.linalg.norm(self.root, axis=1) + 0 * self.values
        return wald_columns(self.values, se, self.reference, level)

    def chi_squared(self, rank: int) -> float:
        """Return Wald's statistic for `rank` independent values, or NaN if there is none."""
        se = np.linalg.norm(self.root, axis=1)
        if not (0 < rank <= self.root.shape[1] and (se > 0).all()):
            return math.nan
        axes, spectrum, _ = np.linalg.svd(self.root / se[:, None], full_matrices=False)
        if not spectrum[rank - 1] > 1e-13:
            return math.nan
        white = axes[:, :rank].T @ (self.values / se) / spectrum[:rank]
        return float(white @ white)
