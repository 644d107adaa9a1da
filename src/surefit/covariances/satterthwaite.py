"""Degrees of freedom for a model with random terms, whose variances were estimated."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from surefit.arrays import Floats

NORMAL_FROM = 1e6
"""Where the dispersion is known, more degrees of freedom than this count as infinitely many."""


@dataclass(frozen=True)
class Satterthwaite:
    """A variance that has a relative error of e counts as a mean square on 2 / e² degrees.

    The methods take rows of a root of the covariance, whose last columns are the free
    coefficients'.
    """

    changes: Floats
    """For each independent error in the strengths, the free covariance's relative change."""
    dispersion_df: float
    is_restricted: bool = True
    """Whether the variances are REML's. Maximum likelihood's are too small with few groups."""

    def df(self, rows: Floats) -> Floats:
        """Return each row's degrees of freedom."""
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
        return self.df_of_free(rows[:, rows.shape[1] - self.changes.shape[-1] :])

    def df_of_free(self, free: Floats) -> Floats:
        """Do the same with just the free columns of rows that have length 1."""
        errors = np.nan_to_num(((free @ self.changes) * free).sum(axis=2))
        df = 2 / ((errors**2).sum(axis=0) + 2 / self.dispersion_df).clip(1e-300)
        if not self.is_restricted:
            # One Newton step towards REML would raise each variance by this share of its new value.
            df = _allowing_for_bias(df, np.trace(self.changes, axis1=1, axis2=2) @ errors / 2)
        return np.where(df > NORMAL_FROM, math.inf, df) if math.isinf(self.dispersion_df) else df

    def joint_df(self, rows: Floats) -> float:
        """Return those of an F test, by Fai and Cornelius's rule, as lmerTest applies it.

        F is the mean of the squared t of some uncorrelated combinations, and the rule matches its
        expectation.
        """
        _, _, axes = np.linalg.svd(rows, full_matrices=False)
        each = self.df(axes)
        if len(each) == 1 or np.ptp(1 / each) < 1e-9:
            return float(each.min())
        if each.min() <= 2:
            return min(float(each.max()), 2.0)
        excess = float(np.mean(2 / (each - 2)))
        return 2 + 2 / excess

    def unit_free(self, rows: Floats) -> Floats:
        """Return rows with the same span that do not depend on the units of these.

        They are uncorrelated, and run from the combination whose variance is the best known to the
        one whose variance is the least.
        """
        axes = np.linalg.qr((rows / np.linalg.norm(rows, axis=1, keepdims=True)).T)[0].T
        free = axes[:, axes.shape[1] - self.changes.shape[-1] :]
        changes = free @ self.changes @ free.T
        turned = np.linalg.eigh((changes @ changes).sum(axis=0))[1].T @ axes
        return np.asarray(turned * np.arange(1, len(turned) + 1)[:, None])


def _allowing_for_bias(df: Floats, bias: Floats) -> Floats:
    """Lower the degrees of freedom until a 95% interval is as wide as REML's would be.

    With G groups and p terms between them, the bias is p / G, and REML has G - p degrees.
    """
    kept = (1 - bias).clip(0.2, 1.0)
    reach = special.stdtrit((df * kept).clip(1, NORMAL_FROM), 0.975) / np.sqrt(kept)
    return np.where(bias > 1 / NORMAL_FROM, np.fmin(special.stdtridf(0.975, reach), df), df)
