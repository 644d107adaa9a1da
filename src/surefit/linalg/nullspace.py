"""Combinations of columns that vanish on the fitted rows, and tests of other rows against them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import EPS, Flags, Floats, Integers, Selection, to_numpy
from surefit.linalg.matrix import Matrix, magnitudes

NOISE = 16 * EPS
"""What rounding can leave of a sum that should be zero, relative to the sizes of its parts."""

FLOAT32_NOISE = 2.0**-23
"""The same for numbers that were stored as float32. It is five times their typical error."""

SLACK = 64
"""How far one row may exceed the noise that held on average over the fitted rows."""


@dataclass(frozen=True)
class NullSpace:
    """`vectors[:, k]` is 1 at `columns[k]` and otherwise involves only kept columns."""

    columns: Integers
    vectors: Floats
    sizes: Floats
    """The root mean square of every design column on the fitted rows."""
    rounding: Floats | None = None
    """If some columns were stored as float32, the share of each column that is rounding."""

    def __len__(self) -> int:
        return len(self.columns)

    def of_zeros(self) -> "NullSpace | None":
        """Keep the vectors of the columns that are zero in every row."""
        own = self.sizes[self.columns] == 0
        return NullSpace(self.columns[own], self.vectors[:, own], self.sizes, self.rounding) or None

    def padded(self, width: int) -> "NullSpace":
        """Return it for a design with further columns, which have no part in it."""
        padding = 0, width - len(self.sizes)
        vectors = np.pad(self.vectors, [padding, (0, 0)])
        rounding = None if self.rounding is None else np.pad(self.rounding, padding)
        return NullSpace(self.columns, vectors, np.pad(self.sizes, padding), rounding)

    def leading(self, before: int, width: int) -> "NullSpace | None":
        """Keep the vectors of the columns `before` one, in a design cut to this `width`."""
        own = self.columns < before
        rounding = None if self.rounding is None else self.rounding[:width]
        vectors = self.vectors[:width, own]
        return NullSpace(self.columns[own], vectors, self.sizes[:width], rounding) or None

    @cached_property
    def scales(self) -> Floats:
        """The typical size of the parts that cancel in each vector."""
        return self.sizes @ abs(self.vectors)

    @cached_property
    def _noise(self) -> Floats:
        """For each column, as a share of its values."""
        return np.full(len(self.sizes), NOISE) + (0.0 if self.rounding is None else self.rounding)

    @cached_property
    def noise(self) -> Floats:
        """What rounding typically leaves of each vector."""
        return (self._noise * self.sizes) @ abs(self.vectors)

    @cached_property
    def support(self) -> Flags:
        """Which entries of `vectors` are more than rounding error."""
        parts = abs(self.vectors) * self.sizes[:, None]
        support: Flags = parts > SLACK * self.noise
        support[self.columns, np.arange(len(self))] = True
        return support

    def apply(self, matrix: Matrix, mix: Floats) -> tuple[Floats, Floats]:
        """Return X @ vectors @ mix, and the rounding noise in it."""
        weights = (self._noise * abs(self.vectors).T).T @ abs(mix)
        return _with_noise(matrix, self.vectors @ mix, weights, self.sizes @ weights)

    @cached_property
    def _mixes(self) -> tuple[Floats, Floats, Floats]:
        # Two unrelated mixes stand in for all the vectors: no row cancels in both by accident.
        mixes = np.random.default_rng(0).uniform(1, 2, (len(self), 2))
        mixes /= self.scales.clip(1e-120)[:, None]
        weights = self._noise[:, None] * (abs(self.vectors) @ mixes)
        return self.vectors @ mixes, weights, self.sizes @ weights

    def probe(self, matrix: Matrix, columns: Selection = slice(None)) -> tuple[Floats, Floats]:
        """Return X times two mixes of the vectors, and how much of that could be rounding.

        `matrix` may have just some of the `columns`.
        """
        mixed, weights, typical = self._mixes
        values, noise = _with_noise(matrix, mixed[columns], weights[columns], typical)
        return values, SLACK * noise

    def reaches(self, matrix: Matrix) -> Flags:
        """Tell the rows on which some vector does not vanish."""
        values, noise = self.probe(matrix)
        return np.asarray((abs(values) > noise).any(axis=1))

    def coordinates(self, matrix: Matrix) -> Floats:
        """Return X @ vectors, with rounding noise set to zero."""
        values, noise = self.apply(matrix, np.eye(len(self)))
        return np.where(abs(values) > SLACK * noise, values, 0.0)


def _with_noise(
    matrix: Matrix, vectors: Floats, weights: Floats, typical: Floats
) -> tuple[Floats, Floats]:
    return to_numpy(matrix.dot(vectors)), to_numpy(magnitudes(matrix).dot(weights)) + typical
