"""A sparse Cholesky factorisation, planned once for all the matrices that have the same entries."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spilu

from surefit import limits
from surefit.arrays import Flags, Floats, Integers
from surefit.linalg.border import WRITTEN_ENTRIES, Pattern


class TooMuchFill(Exception):
    """The factor would have more than `limits.FACTOR_ENTRIES`."""


@dataclass(frozen=True)
class Elimination:
    """The `order` in which the columns go, and the entries that each has in the lower factor."""

    order: Integers
    factor: Pattern
    head: int
    """From this column on, the factor is a full triangle."""

    @classmethod
    def of(cls, matrix: Any, order: Integers) -> "Elimination":
        """Plan for a symmetric SciPy matrix, of which only the positions of the entries count."""
        from surefit.linalg.kernels import cholesky

        ordered = Pattern.of(matrix[order][:, order], True)
        given = ordered.starts, ordered.columns
        lengths, parents = cholesky.column_lengths(*given, limits.FACTOR_ENTRIES)
        if lengths.sum() > limits.FACTOR_ENTRIES:
            raise TooMuchFill
        head = _quickest_head(lengths)
        lengths[head:] = np.arange(len(order) - head, 0, -1)
        starts = np.append(0, lengths.cumsum())
        rows = cholesky.factor_rows(*given, parents, starts, head)
        return cls(order, Pattern(starts, rows, len(order), True), head)

    @cached_property
    def ranks(self) -> Integers:
        """Each column's position in the order."""
        return np.argsort(self.order)

    @cached_property
    def triangle(self) -> Flags:
        """Picks the full triangle's entries out of the transpose of a square."""
        return ~np.tri(len(self.order) - self.head, k=-1, dtype=bool)

    def places(self, rows: Integers, columns: Integers) -> Integers:
        """Find where the factor keeps some of the matrix's entries."""
        rows, columns = self.ranks[rows], self.ranks[columns]
        return self.factor.positions(np.minimum(rows, columns), np.maximum(rows, columns)[None])[0]

    def factored(self, places: Integers, entries: Floats) -> "SparseCholesky | None":
        """Factor the matrix with these entries, or return None if it is not positive definite."""
        from surefit.linalg.kernels import cholesky

        starts, values = self.factor.starts, np.zeros(len(self.factor.columns))
        values[places] = entries
        if not cholesky.eliminate(starts, self.factor.columns, self.head, values):
            return None
        tail = values[starts[self.head] :]
        if not self.on_triangle(partial(lapack.dpotrf, overwrite_a=True), tail):
            return None
        return SparseCholesky(self, values) if np.isfinite(values[starts[:-1]]).all() else None

    def on_triangle(self, routine: Any, tail: Floats) -> bool:
        """Apply one of LAPACK's routines to the full triangle in place. Tell whether it worked."""
        if not len(tail):
            return True
        square = np.zeros(self.triangle.shape)
        square[self.triangle] = tail
        result, failed = routine(square.T, lower=True)
        tail[:] = result.T[self.triangle]
        return not failed


@dataclass(frozen=True)
class SparseCholesky:
    """The matrix is F @ F.T, where F is a lower triangle with its rows in the matrix's order."""

    plan: Elimination
    values: Floats

    @property
    def _arrays(self) -> tuple[Integers, Integers, Floats]:
        return self.plan.factor.starts, self.plan.factor.columns, self.values

    @property
    def pivots(self) -> Floats:
        """The triangle's diagonal, in the matrix's order."""
        return self.values[self.plan.factor.starts[self.plan.ranks]]

    def whitened(self, lines: Floats) -> Floats:
        """Return the inverse of F times each line."""
        from surefit.linalg.kernels import cholesky

        lines = np.ascontiguousarray(lines.take(self.plan.order, axis=1))
        cholesky.forward(*self._arrays, lines)
        return lines

    def finished(self, whitened: Floats) -> Floats:
        """Return the inverse of F.T times each line, which completes a solve."""
        from surefit.linalg.kernels import cholesky

        lines = np.array(whitened, order="C")
        cholesky.backward(*self._arrays, lines)
        return lines.take(self.plan.ranks, axis=1)

    @cached_property
    def inverse(self) -> Floats:
        """The matrix's inverse, at just the entries that the factor has."""
        from surefit.linalg.kernels import cholesky

        plan, (starts, rows, values) = self.plan, self._arrays
        inverse, first = np.zeros(len(values)), starts[plan.head]
        inverse[first:] = values[first:]
        plan.on_triangle(partial(lapack.dpotri, overwrite_c=True), inverse[first:])
        cholesky.invert(starts, rows, plan.head, values, inverse)
        return inverse

    def inverse_forms(self, rows: Any) -> Floats:
        """Return x @ inverse @ x for each row x of a SciPy matrix."""
        from surefit.linalg.kernels import cholesky

        ordered = sparse.csr_array(rows[:, self.plan.order])
        own = Pattern.of(ordered, True)
        forms: Floats = cholesky.known_forms(
            *self._arrays[:2], self.inverse, own.starts, own.columns, ordered.data
        )
        unknown, step = np.flatnonzero(np.isnan(forms)), max(WRITTEN_ENTRIES // own.width, 1)
        for start in range(0, len(unknown), step):
            chosen = unknown[start : start + step]
            lines = ordered[chosen].toarray()
            cholesky.forward(*self._arrays, lines)
            forms[chosen] = np.vecdot(lines, lines)
        return forms


def least_degree_first(matrix: Any, root: Any) -> Integers:
    """Return an order that keeps the factor sparse, for a matrix with the entries of root.T @ root.

    It is COLAMD's, with the rows that are nearly full put last. SciPy gives that only with a
    factorisation, so this asks for an incomplete one, of a triangle that holds a faint `root`.
    """
    lengths = np.diff(matrix.indptr)
    is_full = lengths > 10 * math.sqrt(len(lengths))
    order, full = np.flatnonzero(~is_full), np.flatnonzero(is_full)
    if len(order):
        top, bottom = sparse.eye_array(len(order)), sparse.eye_array(root.shape[0])
        faint = 1e-9 * (root[:, order] != 0)
        triangle = sparse.block_array([[top, None], [faint, bottom]], format="csc")
        triangle.indices, triangle.indptr = (
            each.astype(np.intc) for each in (triangle.indices, triangle.indptr)
        )
        settings = {"panel_size": 1, "relax": 1, "options": {"SymmetricMode": True}}
        found = spilu(triangle, 0.5, 1, permc_spec="COLAMD", diag_pivot_thresh=0.0, **settings)
        order = order[np.argsort(found.perm_c[: len(order)])]
    return np.append(order, full[np.argsort(lengths[full], kind="stable")])


def _quickest_head(lengths: Integers) -> int:
    """Choose where LAPACK takes over. It is some fifty times as quick, but skips no zeros."""
    left = np.arange(len(lengths), -1, -1.0)
    costs = np.append(0, (lengths**2).cumsum()) + left**3 / 50 + 5 * left**2
    entries = np.append(0, lengths.cumsum()) + left * (left + 1) / 2
    return int(np.where(entries <= limits.FACTOR_ENTRIES, costs, np.inf).argmin())
