"""Some estimated quantities, with the Wald tests and intervals that their covariance gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.inference.distributions import wald_columns, wald_result


@dataclass(frozen=True)
class Estimand:
    """Their covariance is root @ root.T, and `df` is that of their t distribution, or of each."""

    values: Floats
    root: Floats
    df: Floats | float
    df_of: Callable[[Floats], Floats] | None = None
    """If each combination has degrees of freedom of its own, this finds them from its root."""

    @property
    def joint_df(self) -> float:
        """Those of an F test.

        With `df_of`, they match the mean of a sum of independent t squares.
        """
        if not (self.df_of and len(self.values) > 1 and np.isfinite(self.root).all()):
            return float(np.min(self.df, initial=math.inf))
        _, sizes, axes = np.linalg.svd(self.root, full_matrices=False)
        each = self.df_of(axes[sizes > 1e-12 * sizes[0]])
        if not each.size or each.min() <= 2:
            return float(each.min(initial=2.0))
        mean = float((each / (each - 2)).sum())
        return 2 * mean / (mean - len(each))

    def combined(self, weights: Floats) -> "Estimand":
        """Return some linear combinations of them."""
        root = weights @ self.root
        df = self.df_of(root) if self.df_of else self.joint_df
        return Estimand(weights @ self.values, root, df, self.df_of)

    def columns(self, level: float) -> dict[str, Floats]:
        """Return each with its own error, test and interval."""
        se = np.linalg.norm(self.root, axis=1) + 0 * self.values
        return wald_columns(self.values, se, self.df, level)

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

    def joint_test(self, rank: int) -> tuple[float, float]:
        """Test that all are zero. Return chi-squared, or F if `df` is finite, and the p-value."""
        return wald_result(self.chi_squared(rank), rank, self.joint_df)
