"""A factorisation of a sparse positive definite matrix that may have a few full rows."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import splu

from surefit.arrays import Floats

MOST_FULL = 200


class SparseFactor:
    """A level that meets most others, such as a year, is kept out of the sparse factor.

    The search for a good order would take time that grows with the square of such a row's length.
    """

    def __init__(self, matrix: Any) -> None:
        matrix = matrix.tocsr()
        lengths = np.diff(matrix.indptr)
        full = np.argsort(-lengths)[:MOST_FULL]
        self.full = full[lengths[full] > 10 * math.sqrt(len(lengths))]
        self.others = np.setdiff1d(np.arange(len(lengths)), self.full)
        rows = matrix[self.others]
        self.sparse = splu(
            rows[:, self.others].tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
        )
        if self.full.size:
            self.border = rows[:, self.full].toarray()
            self.solved = self.sparse.solve(self.border)
            corner = matrix[self.full][:, self.full].toarray()
            self.corner = lu_factor(corner - self.border.T @ self.solved)

    def solve(self, targets: Floats) -> Floats:
        """Return the inverse times some columns."""
        if not self.full.size:
            return np.asarray(self.sparse.solve(targets))
        solutions = np.empty_like(targets)
        first = self.sparse.solve(targets[self.others])
        last = lu_solve(self.corner, targets[self.full] - self.border.T @ first)
        solutions[self.full], solutions[self.others] = last, first - self.solved @ last
        return solutions
