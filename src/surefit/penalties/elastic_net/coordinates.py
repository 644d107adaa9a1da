"""The quadratic of a table with more columns than rows, minimised by coordinate descent."""

import numpy as np

from surefit.arrays import Array, Flags, Floats
from surefit.linalg.matrix import Dense
from surefit.penalties.elastic_net.curvature import Written
from surefit.penalties.elastic_net.quadratic import Curvature, Thresholds

SWEEPS = 150
"""Past this many, the columns are so correlated that the active-set method finishes sooner."""


class Wide(Dense):
    """A design in Fortran order, with nothing to add or subtract."""

    def tdot(self, values: Array) -> Floats:
        if values.ndim == 1:
            return super().tdot(values)
        from surefit.linalg.kernels.coordinates import products

        return np.asarray(products(self.values.T, np.ascontiguousarray(values.T)).T)


class Factored(Curvature):
    """The Hessian as A @ A.T, which costs no more to make than the columns do to copy."""

    def __init__(self, root: Floats, intercept: bool) -> None:
        """With an intercept in line 0, the other lines are made orthogonal to it, in place."""
        self.root = root
        self.rounds = 50 + 5 * len(root)
        self.last_step = np.zeros(len(root))
        self.shares = np.zeros(len(root))
        """How much of the intercept's line was taken from each: the column's weighted mean."""
        if intercept:
            self.shares[1:] = root[1:] @ root[0] / (root[0] @ root[0])
            root -= np.outer(self.shares, root[0])

    def times(self, vector: Floats) -> Floats:
        return self.root @ (vector @ self.root)

    def solve(self, chosen: Flags, ridge: Floats, target: Floats) -> Floats:
        lines, solution = self.root[chosen], np.zeros(len(target))
        some = Written(lines @ lines.T)
        solution[chosen] = some.solve(chosen[chosen], ridge[chosen], target[chosen])
        return solution

    def minimise(
        self, penalty: Thresholds, coef: Floats, gradient: Floats, slack: Floats
    ) -> Floats:
        from surefit.linalg.kernels.coordinates import descend

        gradient = gradient - self.shares * gradient[0]
        best, is_done = descend(self.root, coef, self.last_step, gradient, *penalty, slack, SWEEPS)
        if not is_done:
            best = super().minimise(penalty, best, gradient - self.times(best - coef), slack)
        self.last_step = best - coef  # a lasso's path is straight until a sign changes
        best[0] -= self.shares @ self.last_step
        return best
