"""D'WD with its largest factor eliminated, whose own block is diagonal."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats
from surefit.linalg.levels.sums import spans_of
from surefit.linalg.levels.tables import CrossTable, CrossTables


class SchurComplement:
    """What is left among the levels of the other factors. A level without rows stands alone."""

    def __init__(self, tables: CrossTables, weights: Floats) -> None:
        """`weights` is the diagonal of D'WD."""
        spans, sizes = spans_of(tables.sizes), tables.sizes
        self.tables, self.largest = tables, int(np.argmax(sizes))
        self.others = [f for f in range(len(sizes)) if f != self.largest]
        weights = np.where(weights > 0, weights, 1.0)
        self.eliminated = spans[self.largest]
        self.kept = np.r_[: self.eliminated.start, self.eliminated.stop : len(weights)]
        self.inverse, self.weights = 1 / weights[self.eliminated], weights[self.kept]
        self._spans = spans_of([sizes[f] for f in self.others])

    @cached_property
    def _across(self) -> list[CrossTable]:
        return [self.tables.between(self.largest, f) for f in self.others]

    @cached_property
    def _among(self) -> list[list[CrossTable | None]]:
        others = self.others
        return [[None if f == g else self.tables.between(f, g) for g in others] for f in others]

    @property
    def is_cheap_to_write(self) -> bool:
        """Whether writing it out takes less than a few dozen products with it."""
        tables = [x.tocsr() for x in self._across if not isinstance(x, np.ndarray)]
        neighbours = sum((np.diff(x.indptr) for x in tables), np.zeros(len(self.inverse)))
        return float(neighbours @ neighbours) <= 8 * sum(x.size for x in self._across) + 1e5

    def _solve_largest(self, own: Floats, values: Floats) -> None:
        """Turn its right-hand sides into its solutions, given the other factors' values."""
        for table, span in zip(self._across, self._spans, strict=True):
            own -= table @ values[span]
        own *= self.inverse[:, None]

    def _back(self, own: Floats) -> Floats:
        return np.concatenate([own[:0], *(table.T @ own for table in self._across)])

    def reduced(self, targets: Floats) -> Floats:
        """Eliminate the largest factor from some right-hand sides, which are columns."""
        return targets[self.kept] - self._back(targets[self.eliminated] * self.inverse[:, None])

    def completed(self, solutions: Floats, targets: Floats | None = None) -> Floats:
        """Add the largest factor's part to some solutions. Without `targets`, those are zero."""
        whole = np.empty((len(self.kept) + len(self.inverse), solutions.shape[1]))
        whole[self.kept] = solutions
        whole[self.eliminated] = 0.0 if targets is None else targets[self.eliminated]
        self._solve_largest(whole[self.eliminated], solutions)
        return whole

    def __matmul__(self, values: Floats) -> Floats:
        own = np.zeros((len(self.inverse), values.shape[1]))
        self._solve_largest(own, values)
        product = self.weights[:, None] * values + self._back(own)
        for span, row in zip(self._spans, self._among, strict=True):
            for other, table in zip(self._spans, row, strict=True):
                if table is not None:
                    product[span] += table @ values[other]
        return product

    def _through(self, first: int, second: CrossTable) -> Any:
        """Return what two of the other factors share through the largest."""
        table, inverse = self._across[first], self.inverse[:, None]
        if not isinstance(table, np.ndarray):
            return table.T @ (second * inverse)
        pieces = (slice(k, k + 8192) for k in range(0, len(table), 8192))  # to stay in cache
        return sum((table[rows] * inverse[rows]).T @ second[rows] for rows in pieces)

    def written(self) -> Any:
        """Return it as a sparse matrix."""
        blocks: list[list[Any]] = [[None] * len(self._spans) for _ in self._spans]
        for f, table in enumerate(self._across):
            for g in range(f + 1):
                own = self._among[g][f]
                own = sparse.diags_array(self.weights[self._spans[f]]) if own is None else own
                blocks[g][f] = sparse.csr_array(own) - sparse.csr_array(self._through(g, table))
                blocks[f][g] = blocks[g][f].T.tocsr()
        return sparse.block_array(blocks, format="csr")
