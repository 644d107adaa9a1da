"""A Cholesky factorisation of a matrix that is written out."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Floats, Integers
from surefit.linalg.root import Root
from surefit.linalg.system import LinearSystem


class DenseSystem(LinearSystem):
    """A Cholesky factorisation of the whole matrix. Its root is upper triangular."""

    @classmethod
    def of(cls, gram: Floats) -> "DenseSystem | None":
        """Factor a symmetric matrix, or return None if it is not positive definite."""
        if not len(gram):
            return cls(Root(np.empty((0, 0))), 1.0, 0.0)
        diagonal = gram.diagonal()
        if not (diagonal.min() > 0 and diagonal.max() < math.inf):
            return None
        scale = diagonal**-0.5
        scaled = gram * scale
        scaled *= scale[:, None]
        upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
        if failed:
            return None
        root, _ = lapack.dtrtri(upper, overwrite_c=True)
        amplification = math.sqrt(np.vecdot(root.T, root.T).max())
        root *= scale[:, None]
        if not math.isfinite(amplification):
            return None
        return cls(Root(root), amplification, -2 * float(np.log(root.diagonal()).sum()))

    def solve(self, vector: Floats) -> Floats:
        return self.root.dense @ (vector @ self.root.dense)

    @staticmethod
    def condition_number(root: Root, columns: Integers) -> float:
        inverse = root.dense[columns]
        if not inverse.size:
            return 1.0
        upper, _ = lapack.dtrtri(inverse)
        lengths = np.sqrt(np.vecdot(upper.T, upper.T))
        upper /= lengths
        inverse *= lengths[:, None]
        return largest_singular_value(upper) * largest_singular_value(inverse)


def largest_singular_value(matrix: Any) -> float:
    """Return the 2-norm: exactly for a small matrix, by power iteration for a large one."""
    if min(matrix.shape) <= 64 and isinstance(matrix, np.ndarray):
        return float(lapack.dgesdd(matrix, compute_uv=False)[1][0]) if matrix.size else 0.0
    vector = np.random.default_rng(0).standard_normal(matrix.shape[1])
    for _ in range(12):
        vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
    return float(np.sqrt(np.linalg.norm(vector)))
