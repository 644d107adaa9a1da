"""The errors of the effects of many levels outside the largest random group, held sparsely."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats, Integers
from surefit.errors import DataError
from surefit.linalg.remainder import SparseRemainder
from surefit.linalg.sparse_cholesky import Elimination, SparseCholesky


@dataclass(frozen=True)
class Entries:
    """Those of a sparse matrix."""

    rows: Integers
    columns: Integers
    values: Floats

    def is_valid(self, height: int, width: int) -> bool:
        return (
            self.rows.shape == self.columns.shape == self.values.shape == (self.values.size,)
            and (self.rows.dtype.kind == self.columns.dtype.kind == "i" or not self.values.size)
            and bool(((self.rows >= 0) & (self.rows < height)).all())
            and bool(((self.columns >= 0) & (self.columns < width)).all())
            and bool(np.isfinite(self.values).all())
        )

    def matrix(self, height: int, width: int) -> Any:
        at = self.rows.astype(np.intp), self.columns.astype(np.intp)  # JSON's [] has no type
        return sparse.csr_array((self.values, at), (height, width), float)


@dataclass(frozen=True)
class OtherGroups:
    """Given the free and smooth coefficients, the effects' errors are `loadings` times noise.

    That noise has `size` entries, and `precision` is the lower triangle of its inverse covariance.
    They are in an order that keeps its factor sparse.
    """

    size: int
    loadings: Entries
    precision: Entries

    @classmethod
    def of(cls, remainder: SparseRemainder, dispersion: float) -> "OtherGroups":
        effects, components = remainder.effects, remainder.scaling.structure.components
        by_term = [
            sparse.kron(factor, sparse.identity(components[number].copies), format="coo")
            for number, factor in zip(effects.numbers, remainder.factors, strict=True)
        ]
        scaling = sparse.block_diag(by_term, format="coo") * math.sqrt(dispersion)
        ranks = effects.plan.ranks
        rows, columns = ranks[effects.block.rows], ranks[effects.block.columns]
        lower = rows >= columns
        return cls(
            len(effects.columns),
            Entries(effects.columns[scaling.row], ranks[scaling.col], scaling.data),
            Entries(rows[lower], columns[lower], remainder.block[lower]),
        )

    def is_valid(self, height: int) -> bool:
        size = self.size
        has_shapes = self.loadings.is_valid(height, size) and self.precision.is_valid(size, size)
        return 0 < size <= min(height, self.precision.values.size) and has_shapes

    @cached_property
    def _factor(self) -> SparseCholesky:
        lower, every = self.precision, np.arange(self.size)
        at = np.r_[lower.rows, lower.columns, every], np.r_[lower.columns, lower.rows, every]
        plan = Elimination.of(sparse.csr_array((np.ones(len(at[0]), bool), at)), every)
        factor = plan.factored(plan.places(lower.rows, lower.columns), lower.values)
        if factor is None:
            raise DataError("The covariance of this model's random effects is damaged.")
        return factor

    def _on_noise(self, gradients: Any) -> Any:
        return gradients @ self.loadings.matrix(gradients.shape[1], self.size)

    def root(self, gradients: Any) -> Floats:
        """Return a root for some functions, whose gradients are the rows of a SciPy matrix."""
        on_noise = self._on_noise(gradients)
        if not on_noise.count_nonzero():
            return np.empty((gradients.shape[0], 0))
        root = self._factor.whitened(on_noise.toarray())
        return root[:, root.any(axis=0)]

    def variances(self, gradients: Any) -> Floats:
        """Return just their variances."""
        on_noise = self._on_noise(gradients)
        if not on_noise.count_nonzero():
            return np.zeros(gradients.shape[0])
        return self._factor.inverse_forms(on_noise)
