"""D'WD with its largest factor eliminated, whose own block is diagonal."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Floats
from surefit.linalg.levels.sums import spans_of
from surefit.linalg.levels.tables import CrossTables


class SchurComplement:
    """What is left among the levels of the `others`. A level without rows stands alone."""

    def __init__(self, tables: CrossTables, weights: Floats) -> None:
        """`weights` is the diagonal of D'WD."""
        spans, sizes = spans_of(tables.sizes), tables.sizes
        self.largest = int(np.argmax(sizes))
        others = [f for f in range(len(sizes)) if f != self.largest]
        weights = np.where(weights > 0, weights, 1.0)
        self.eliminated = spans[self.largest]
        self.kept = np.r_[: self.eliminated.start, self.eliminated.stop : len(weights)]
        self.inverse, self.weights = 1 / weights[self.eliminated], weights[self.kept]
        self._spans = spans_of([sizes[f] for f in others])
        self._across = [tables.between(self.largest, f) for f in others]
        self._among = [[None if f == g else tables.between(f, g) for g in others] for f in others]

    @property
    def is_cheap_to_write(self) -> bool:
        """Whether writing it out takes less than a few dozen products with it."""
        tables = [x.tocsr() for x in self._across if not isinstance(x, np.ndarray)]
        neighbours = sum((np.diff(x.indptr) for x in tables), np.zeros(len(self.inverse)))
        return float(neighbours @ neighbours) <= 8 * sum(x.size for x in self._across) + 1e5

    def _through(self, values: Floats) -> Floats:
        """Return each eliminated level's weighted sum of the other factors' values."""
        parts = (x @ values[span] for x, span in zip(self._across, self._spans, strict=True))
        return functools.reduce(np.add, parts)

    def _back(self, values: Floats) -> Floats:
        return np.concatenate([values[:0], *(table.T @ values for table in self._across)])

    def reduced(self, targets: Floats) -> Floats:
        """Eliminate the largest factor from some right-hand sides, which are columns."""
        return targets[self.kept] - self._back(targets[self.eliminated] * self.inverse[:, None])

    def completed(self, solutions: Floats, targets: Floats | None = None) -> Floats:
        """Add the largest factor's part to some solutions. Without `targets`, those are zero."""
        whole = np.empty((len(self.kept) + len(self.inverse), solutions.shape[1]))
        whole[self.kept] = solutions
        whole[self.eliminated] = 0.0 if targets is None else targets[self.eliminated]
        for table, span in zip(self._across, self._spans, strict=True):
            whole[self.eliminated] -= table @ solutions[span]
        whole[self.eliminated] *= self.inverse[:, None]
        return whole

    def __matmul__(self, vector: Floats) -> Floats:
        product = self.weights * vector - self._back(self._through(vector) * self.inverse)
        for span, row in zip(self._spans, self._among, strict=True):
            for other, table in zip(self._spans, row, strict=True):
                if table is not None:
                    product[span] += table @ vector[other]
        return product

    def written(self) -> Any:
        """Return it as a sparse matrix."""
        inverse = sparse.diags_array(self.inverse)
        blocks: list[list[Any]] = [[None] * len(self._spans) for _ in self._spans]
        for f, table in enumerate(self._across):
            scaled = inverse @ table
            for g in range(f + 1):
                own = self._among[g][f]
                own = sparse.diags_array(self.weights[self._spans[f]]) if own is None else own
                blocks[g][f] = sparse.csr_array(own) - sparse.csr_array(self._across[g].T @ scaled)
                blocks[f][g] = blocks[g][f].T.tocsr()
        return sparse.block_array(blocks, format="csr")
