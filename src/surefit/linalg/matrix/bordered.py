"""The Gram matrix of a design in which one factor has very many levels."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefit.arrays import Floats, Integers


@dataclass
class Bordered:
    """A symmetric matrix whose block among the `inner` columns is diagonal. It merges by `+`."""

    inner: Integers
    entries: Floats
    """That diagonal."""
    outer: Integers
    border: Floats
    """The whole rows of the other, `outer`, columns."""

    @classmethod
    def of(cls, gram: "Gram", inner: Integers) -> "Bordered":
        """Keep just the diagonal of a matrix's block among some columns."""
        if isinstance(gram, Bordered) and np.array_equal(gram.inner, inner):
            return gram
        full = np.asarray(gram)
        outer = np.setdiff1d(np.arange(len(full)), inner)
        return cls(inner, full.diagonal()[inner], outer, full[outer])

    def __len__(self) -> int:
        return int(self.border.shape[1])

    def __add__(self, other: "Bordered") -> "Bordered":
        return Bordered(
            self.inner, self.entries + other.entries, self.outer, self.border + other.border
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        full = np.zeros((len(self), len(self)))
        full[self.outer], full[:, self.outer] = self.border, self.border.T
        full[self.inner, self.inner] = self.entries
        return full

    def diagonal(self) -> Floats:
        diagonal = np.empty(len(self))
        diagonal[self.inner] = self.entries
        diagonal[self.outer] = self.border[np.arange(len(self.outer)), self.outer]
        return diagonal

    def restricted(self, columns: Integers) -> "Bordered":
        """Return the matrix of just these columns."""
        inner = np.isin(self.inner, columns)
        outer = np.isin(self.outer, columns)
        places = (np.searchsorted(columns, x) for x in (self.inner[inner], self.outer[outer]))
        return Bordered(
            next(places), self.entries[inner], next(places), self.border[outer][:, columns]
        )


Gram: TypeAlias = Floats | Bordered


def with_columns(gram: Gram, positions: Integers, columns: Floats) -> Gram:
    """Write some columns, and so the rows that mirror them, into a Gram matrix."""
    if isinstance(gram, Bordered) and np.isin(positions, gram.outer).all():
        gram.border[:, positions] = columns[gram.outer]
        gram.border[np.searchsorted(gram.outer, positions)] = columns.T
        return gram
    full = np.asarray(gram)
    full[:, positions], full[positions] = columns, columns.T
    return full
