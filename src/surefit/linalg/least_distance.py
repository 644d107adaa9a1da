"""The shortest step that satisfies some linear inequalities."""

import numpy as np

from surefit.arrays import Floats


def least_forces(rows: Floats, slack: Floats) -> Floats:
    """Return f, where f @ rows is the shortest step z for which slack + rows @ z is not negative.

    This is Lawson and Hanson's least-distance problem, whose dual is non-negative least squares.
    """
    from scipy.optimize import nnls

    lengths = np.linalg.norm(rows, axis=1).clip(1e-300)
    if (worst := -(slack / lengths).min()) <= 0:
        return np.zeros(len(rows))
    stacked = np.vstack([rows.T, -slack / worst]) / lengths
    weights = nnls(stacked, np.eye(len(stacked))[-1], maxiter=100 * len(rows))[0]
    return np.asarray(worst * weights / (1 - stacked[-1] @ weights) / lengths)
