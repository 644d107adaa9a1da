"""A Cholesky factorisation that is blind to the columns' units and knows its own accuracy."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Floats


@dataclass(frozen=True)
class Cholesky:
    """Holds the upper triangular `root` with inverse(gram) = root @ root.T."""

    root: Floats
    amplification: float
    """The largest column norm of the unit-free root. Rounding errors grow by its square."""

    @classmethod
    def of(cls, gram: Floats) -> "Cholesky | None":
        """Factor a symmetric matrix, or return None if it is not positive definite."""
        if not gram.size:
            return cls(gram, 1.0)
        diagonal = gram.diagonal()
        if not (np.isfinite(diagonal).all() and diagonal.min() > 0):
            return None
        scale = 1 / np.sqrt(diagonal)
        scaled = gram * scale
        scaled *= scale[:, None]
        upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
        if failed:
            return None
        root, _ = lapack.dtrtri(upper, overwrite_c=True)
        amplification = float(np.sqrt(np.einsum("ij,ij->j", root, root).max()))
        root *= scale[:, None]
        return cls(root, amplification) if np.isfinite(amplification) else None

    def solve(self, vector: Floats) -> Floats:
        """Return inverse(gram) @ vector."""
        return self.root @ (self.root.T @ vector)


def largest_singular_value(matrix: Floats) -> float:
    """Return the 2-norm: exactly for a small matrix, by power iteration for a large one."""
    if min(matrix.shape) <= 64:
        return float(np.linalg.svd(matrix, compute_uv=False).max(initial=0.0))
    vector = np.random.default_rng(0).standard_normal(matrix.shape[1])
    for _ in range(12):
        vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
    return float(np.sqrt(np.linalg.norm(vector)))
