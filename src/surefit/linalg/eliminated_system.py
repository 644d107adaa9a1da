"""A factorisation that first eliminates a large factor, whose own block is diagonal."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Floats, Integers
from surefit.linalg.dense_system import DenseSystem, largest_singular_value
from surefit.linalg.matrix import Bordered
from surefit.linalg.root import Root
from surefit.linalg.system import LinearSystem


class EliminatedSystem(LinearSystem):
    """Only the Schur complement of the other columns is factored densely."""

    @classmethod
    def of(cls, gram: Bordered) -> "EliminatedSystem | None":
        """Factor a symmetric matrix, or return None if it is not positive definite."""
        diagonal = gram.diagonal()
        if not (diagonal.min(initial=1) > 0 and diagonal.max(initial=0) < math.inf):
            return None
        scales = gram.entries**-0.5
        coupling = gram.border[:, gram.inner] * scales
        if not (rest := DenseSystem.of(gram.border[:, gram.outer] - coupling @ coupling.T)):
            return None
        dense = np.empty((len(gram), len(gram.outer)))
        dense[gram.outer] = rest.root.dense
        dense[gram.inner] = (coupling.T @ rest.root.dense) * -scales[:, None]
        amplification = math.sqrt((diagonal @ (dense * dense)).max(initial=1.0))
        if not math.isfinite(amplification):
            return None
        log_determinant = rest.log_determinant + float(np.log(gram.entries).sum())
        return cls(Root(dense, gram.inner, scales), amplification, log_determinant)

    @staticmethod
    def condition_number(root: Root, columns: Integers) -> float:
        inverse = root.dense[np.setdiff1d(columns, root.positions)]
        if not (inverse.size and root.positions.size):
            return DenseSystem.condition_number(root, columns) if inverse.size else 1.0
        # With the eliminated columns first, the root and its inverse are block triangular.
        upper, _ = lapack.dtrtri(inverse)
        above = root.dense[root.positions] / root.diagonal[:, None]
        beside = -above @ upper
        lengths = np.sqrt(np.vecdot(beside.T, beside.T) + np.vecdot(upper.T, upper.T))
        design = _after_identity(beside / lengths, upper / lengths)
        inverted = _after_identity(above, inverse * lengths[:, None])
        return largest_singular_value(design) * largest_singular_value(inverted)


def _after_identity(above: Floats, below: Floats) -> Any:
    """Return [[I, above], [0, below]] as an operator."""
    from scipy.sparse.linalg import LinearOperator

    first, size = len(above), len(above) + len(below)

    def times(x: Floats) -> Floats:
        return np.append(x[:first] + above @ x[first:], below @ x[first:])

    def transposed_times(x: Floats) -> Floats:
        return np.append(x[:first], x[:first] @ above + x[first:] @ below)

    return LinearOperator((size, size), times, transposed_times, dtype=np.float64)
