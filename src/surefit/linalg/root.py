"""A square root R of a covariance matrix R @ R.T, in a form that need not be written out.

Variances computed from a root are sums of squares, so they lose nothing to cancellation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from surefit.arrays import Array, Flags, Floats, Integers, namespace
from surefit.linalg.matrix import Matrix

PANEL = 64


@dataclass(frozen=True)
class Root:
    """A diagonal part and a dense part, so that a large factor takes one entry for each level.

    Column k of the diagonal part holds `diagonal[k]` in row `positions[k]`. The dense columns
    `dense` follow those. If there is a `mixing` matrix, `dense @ mixing` is added to them instead.
    """

    dense: Floats
    positions: Integers = field(default_factory=lambda: np.arange(0))
    diagonal: Floats = field(default_factory=lambda: np.empty(0))
    mixing: Floats | None = None

    @property
    def height(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        if self.mixing is None:
            return len(self.positions) + self.dense.shape[1]
        return int(self.mixing.shape[1])

    def scaled(self, factor: float) -> "Root":
        dense = np.ascontiguousarray(self.dense * factor)
        return replace(self, dense=dense, diagonal=self.diagonal * factor)

    def times(self, values: Floats) -> Floats:
        """Return R @ values, for a vector or a matrix."""
        size = len(self.positions)
        product = self.dense @ (values[size:] if self.mixing is None else self.mixing @ values)
        if size:
            product[self.positions] += (values[:size].T * self.diagonal).T
        return product

    def after(self, weights: Floats) -> Floats:
        """Return weights @ R, for a vector or a matrix."""
        return self._joined(weights[..., self.positions] * self.diagonal, weights @ self.dense)

    def rows(self, chosen: Integers) -> Floats:
        """Write out some rows."""
        own = (np.asarray(chosen)[:, None] == self.positions) * self.diagonal
        return self._joined(own, self.dense[chosen])

    def _joined(self, own: Floats, dense: Floats) -> Floats:
        if self.mixing is None:
            return np.concatenate([own, dense], axis=-1) if own.shape[-1] else dense
        result = dense @ self.mixing
        result[..., : own.shape[-1]] += own
        return result

    def panels(self) -> Iterator[Floats]:
        """Write out a few columns at a time, so that X @ R is never held whole."""
        size = len(self.positions)
        for start in range(0, max(self.width, 1), PANEL):
            stop = min(start + PANEL, self.width)
            if self.mixing is None:
                panel = np.zeros((self.height, stop - start))
                own = self.dense[:, max(start - size, 0) : max(stop - size, 0)]
                panel[:, panel.shape[1] - own.shape[1] :] = own
            else:
                panel = self.dense @ self.mixing[:, start:stop]
            columns = np.arange(start, min(stop, size))
            panel[self.positions[columns], columns - start] += self.diagonal[columns]
            yield panel

    def row_lengths(self) -> Floats:
        """Return the standard deviations, also where their squares would not fit in a float."""
        lengths = np.zeros(self.height)
        for part in [self.dense] if self.mixing is None else self.panels():
            with np.errstate(all="ignore"):
                own = np.sqrt(np.vecdot(part, part))
            extreme = np.flatnonzero((own < 1e-140) | (own > 1e140))
            own[extreme] = np.hypot.reduce(part[extreme], axis=1, initial=0.0)
            lengths = np.hypot(lengths, own)
        if self.mixing is None:
            lengths[self.positions] = np.hypot(lengths[self.positions], self.diagonal)
        return lengths

    def without_rows(self, flags: Flags) -> "Root":
        """Return it with zeros in some rows."""
        diagonal = np.where(flags[self.positions], 0.0, self.diagonal)
        return replace(self, dense=np.where(flags[:, None], 0.0, self.dense), diagonal=diagonal)

    def variances(self, matrix: Matrix) -> Array:
        """Return the squared length of each row of `matrix` @ R."""
        variances = matrix.dot(np.zeros(matrix.width))
        for part in map(matrix.dot, self.panels()):
            variances = variances + (part * part).sum(axis=1)
        return variances

    def covariances(self, matrix: Matrix) -> Array:
        """Return those among each row's several predictors, shaped like an information."""
        parts = (matrix.dot(x).reshape(matrix.n_predictors, -1, x.shape[1]) for x in self.panels())
        return sum(namespace(part).einsum("jnr,knr->jkn", part, part) for part in parts)


def narrow_root(root: Floats) -> Floats:
    """Return a root of the same covariance that has no more columns than rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T
