"""A Cholesky factorisation of a matrix that is written out."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import DEVICE, Array, Floats, Integers, is_tensor, namespace, to_numpy
from surefit.linalg.root import Root
from surefit.linalg.system import LinearSystem

ON_DEVICE_FROM = 256
"""From this many columns, a fit that runs on a device factors its matrices there too."""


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
        gram = _placed(gram)
        scale = gram.diagonal() ** -0.5
        scaled = gram * scale
        scaled *= scale[:, None]
        if (upper := _cholesky(scaled)) is None:
            return None
        root = _inverse(upper, overwrite=True)
        amplification = math.sqrt(_column_squares(root).max())
        root *= scale[:, None]
        if not math.isfinite(amplification):
            return None
        root = to_numpy(root)
        return cls(Root(root), amplification, -2 * float(np.log(root.diagonal()).sum()))

    def solve(self, vector: Floats) -> Floats:
        return self.root.dense @ (vector @ self.root.dense)

    @staticmethod
    def condition_number(root: Root, columns: Integers) -> float:
        inverse = root.dense[columns]
        if not inverse.size:
            return 1.0
        inverse = _placed(inverse)
        upper = _inverse(inverse)
        lengths = _column_squares(upper) ** 0.5
        upper /= lengths
        inverse *= lengths[:, None]
        return largest_singular_value(upper) * largest_singular_value(inverse)


def _placed(matrix: Floats) -> Array:
    xp = DEVICE.get()
    return xp.convert(matrix) if xp and len(matrix) >= ON_DEVICE_FROM else matrix


def _cholesky(matrix: Array) -> Array | None:
    """Return the upper factor, or None unless the matrix is definite. It may be overwritten."""
    if is_tensor(matrix):
        upper, failed = namespace(matrix).linalg.cholesky_ex(matrix, upper=True)
    else:
        upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    return None if failed else upper


def _inverse(upper: Array, overwrite: bool = False) -> Array:
    """Invert an upper triangular matrix."""
    if not is_tensor(upper):
        return lapack.dtrtri(upper, overwrite_c=overwrite)[0]
    xp = namespace(upper)
    return xp.linalg.solve_triangular(upper, xp.diag(xp.ones(len(upper))), upper=True)


def _column_squares(matrix: Array) -> Array:
    return namespace(matrix).linalg.vecdot(matrix.T, matrix.T)


def largest_singular_value(matrix: Any) -> float:
    """Return the 2-norm: exactly for a small matrix, by power iteration for a large one."""
    if min(matrix.shape) <= 64 and isinstance(matrix, np.ndarray):
        return float(lapack.dgesdd(matrix, compute_uv=False)[1][0]) if matrix.size else 0.0
    xp = namespace(matrix)
    vector = xp.convert(np.random.default_rng(0).standard_normal(matrix.shape[1]))
    for _ in range(12):
        vector = matrix.T @ (matrix @ (vector / xp.linalg.norm(vector)))
    return math.sqrt(xp.linalg.norm(vector))
