"""A SciPy sparse block."""

from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection
from surefit.linalg.matrix.base import EntryMap, Matrix
from surefit.linalg.matrix.dense import Dense


class Sparse(Matrix):
    """Rows in CSR form, without duplicate entries. SciPy's products are compiled already."""

    def __init__(self, csr: Any) -> None:
        self.csr = csr
        self.height, self.width = csr.shape

    def dot(self, coef: Floats) -> Array:
        return self.csr @ coef

    def tdot(self, values: Array) -> Floats:
        return np.asarray(self.csr.T @ values)

    def gram(self, weights: Array | None) -> Floats:
        weighted = self.csr
        if weights is not None:
            weighted = self._with(self.csr.data * np.repeat(weights, np.diff(self.csr.indptr)))
        return np.asarray((self.csr.T @ weighted).toarray())

    def map_entries(self, function: EntryMap, by_column: Floats) -> Matrix:
        return Sparse(self._with(function(self.csr.data, by_column[self.csr.indices])))

    def moved(self, xp: NumPy) -> Matrix:
        return Dense(xp.convert(self.csr.toarray()))

    def select(self, rows: Selection) -> Matrix:
        return Sparse(self.csr[rows])

    def restricted(self, columns: Integers) -> Matrix:
        return Sparse(self.csr[:, columns])

    def peaks(self) -> Floats:
        return np.asarray(abs(self.csr).max(axis=0).toarray()).ravel()

    def _with(self, data: Floats) -> Any:
        return type(self.csr)((data, self.csr.indices, self.csr.indptr), shape=self.csr.shape)


class CompiledSparse(Sparse):
    """`Sparse`, with its Gram matrix by a compiled kernel."""

    def gram(self, weights: Array | None) -> Floats:
        from surefit.linalg.kernels.sparse import gram

        csr, weights = self.csr, np.ones(self.height) if weights is None else weights
        arrays = csr.data, csr.indices.astype(np.int32, copy=False), csr.indptr.astype(np.int64)
        half = gram(*map(np.ascontiguousarray, (*arrays, weights)), self.width)
        return half + half.T - np.diag(half.diagonal())

    def restricted(self, columns: Integers) -> Matrix:
        return CompiledSparse(self.csr[:, columns])
