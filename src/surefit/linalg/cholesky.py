"""A Cholesky factorisation that is blind to the columns' units and knows its own accuracy."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Floats, Integers
from surefit.matrix import Bordered, Gram


@dataclass(frozen=True)
class Cholesky:
    """Holds a `root` with inverse(gram) = root @ root.T.

    It is upper triangular, after any columns that were eliminated have been moved to the front.
    """

    tall: Floats
    """The root's other columns."""
    amplification: float
    """The largest column norm of the unit-free root. Rounding errors grow by its square."""
    inner: Integers = field(default_factory=lambda: np.arange(0))
    """The eliminated columns, each of which has only its entry of `lone` in the root."""
    lone: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, gram: Gram) -> "Cholesky | None":
        """Factor a symmetric matrix, or return None if it is not positive definite."""
        if not len(gram):
            return cls(np.empty((0, 0)), 1.0)
        diagonal = gram.diagonal()
        if not (diagonal.min() > 0 and diagonal.max() < math.inf):
            return None
        if isinstance(gram, Bordered):
            return cls._eliminated(gram, diagonal)
        scale = diagonal**-0.5
        scaled = gram * scale
        scaled *= scale[:, None]
        upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
        if failed:
            return None
        root, _ = lapack.dtrtri(upper, overwrite_c=True)
        amplification = math.sqrt(np.vecdot(root.T, root.T).max())
        root *= scale[:, None]
        return cls(root, amplification) if math.isfinite(amplification) else None

    @classmethod
    def _eliminated(cls, gram: Bordered, diagonal: Floats) -> "Cholesky | None":
        """Factor only what is left of the outer columns after the inner ones."""
        lone = gram.entries**-0.5
        coupling = gram.border[:, gram.inner] * lone
        if not (rest := cls.of(gram.border[:, gram.outer] - coupling @ coupling.T)):
            return None
        tall = np.empty((len(gram), len(gram.outer)))
        tall[gram.outer], tall[gram.inner] = rest.tall, (coupling.T @ rest.tall) * -lone[:, None]
        amplification = math.sqrt((diagonal @ (tall * tall)).max(initial=1.0))
        return cls(tall, amplification, gram.inner, lone) if math.isfinite(amplification) else None

    @cached_property
    def root(self) -> Floats:
        """The root written out."""
        return self.joined(self.tall)

    def joined(self, tall: Floats, scale: float = 1.0) -> Floats:
        """Write out `scale` times a root with other `tall` columns."""
        if not len(self.inner):
            return tall * scale
        root = np.zeros((len(tall), len(self.inner) + tall.shape[1]))
        root[self.inner, np.arange(len(self.inner))] = self.lone * scale
        root[:, len(self.inner) :] = tall * scale
        return root

    def outer(self, columns: Integers) -> Integers:
        """Return those of the columns that were not eliminated."""
        return np.setdiff1d(columns, self.inner) if len(self.inner) else columns

    def solve(self, vector: Floats) -> Floats:
        """Return inverse(gram) @ vector."""
        solution = self.tall @ (vector @ self.tall)
        if len(self.inner):
            solution[self.inner] += vector[self.inner] * self.lone**2
        return solution


def largest_singular_value(matrix: Any) -> float:
    """Return the 2-norm: exactly for a small matrix, by power iteration for a large one."""
    if min(matrix.shape) <= 64 and isinstance(matrix, np.ndarray):
        return float(lapack.dgesdd(matrix, compute_uv=False)[1][0]) if matrix.size else 0.0
    vector = np.random.default_rng(0).standard_normal(matrix.shape[1])
    for _ in range(12):
        vector = matrix.T @ (matrix @ (vector / np.linalg.norm(vector)))
    return float(np.sqrt(np.linalg.norm(vector)))
