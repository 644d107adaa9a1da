"""What is left of the penalised information once the largest random group is eliminated.

It is T' @ reduced @ T + I, and is factored whole, or sparsely if other groups have many levels too.
"""

from abc import ABC, abstractmethod

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.linalg.dense_system import DenseSystem
from surefit.linalg.scaling import Scaling
from surefit.linalg.sparse_pattern import SparsePattern


class Indefinite(Exception):
    """The penalised information is not positive definite."""


class Remainder(ABC):
    """A factored remainder. Where the free coefficients are `held`, they take no part."""

    scaling: Scaling
    root: Floats
    """The last columns of a triangular root of the inverse, which end with the free coefficients'.

    The `dense_rows` have no entries in any others, and are upper triangular in these.
    """
    dense_rows: Integers | slice
    amplification: float

    @property
    def first_free(self) -> int:
        """The first of the free coefficients' columns in `root`."""
        return int(self.root.shape[1]) - len(self.scaling.structure.free)

    def columns(self, held: bool) -> Floats:
        return self.root[:, : self.first_free] if held else self.root

    def log_determinant(self, held: bool) -> float:
        return -2 * float(np.log(self.columns(held)[self.dense_rows].diagonal()).sum())

    def solve(self, vector: Floats, held: bool) -> Floats:
        root = self.columns(held)
        return root @ (vector @ root)

    @abstractmethod
    def inverse(self, root: Floats) -> "RemainderInverse":
        """Return what is needed of the inverse, in which only these columns of `root` count."""


class RemainderInverse(ABC):
    @abstractmethod
    def level_sum(self, number: int) -> Floats:
        """Add up a component's diagonal blocks, of which it has one for each copy."""

    @abstractmethod
    def covariance(self) -> Floats:
        """Return that of the design's coefficients, stored as the information is."""

    @abstractmethod
    def slopes(self) -> list[Floats]:
        """Differentiate the log-determinant in each component's factor."""


def _factored(matrix: Floats, penalised: int) -> DenseSystem:
    """Add the penalty to the first coefficients, in place, and factor."""
    matrix[np.diag_indices(penalised)] += 1.0
    if (dense := DenseSystem.of(matrix)) is None:
        raise Indefinite
    return dense


class DenseRemainder(Remainder):
    def __init__(self, reduced: Floats, scaling: Scaling) -> None:
        self.scaling, self.half = scaling, scaling.transposed(reduced).T
        dense = _factored(scaling.transposed(self.half), scaling.structure.penalised)
        self.root, self.amplification = dense.root.dense, dense.amplification
        self.dense_rows = slice(None)

    def inverse(self, root: Floats) -> RemainderInverse:
        return _DenseInverse(self, root)


class _DenseInverse(RemainderInverse):
    def __init__(self, remainder: DenseRemainder, root: Floats) -> None:
        self.remainder, self.spherical = remainder, root @ root.T

    def level_sum(self, number: int) -> Floats:
        structure = self.remainder.scaling.structure
        place, each = structure.places[number], structure.components[number]
        own = self.spherical[place, place].reshape(2 * (each.dimension, each.copies))
        return np.asarray(own.trace(axis1=1, axis2=3))

    def covariance(self) -> Floats:
        times = self.remainder.scaling.times
        return times(times(self.spherical).T)

    def slopes(self) -> list[Floats]:
        return self.remainder.scaling.slopes(2 * self.remainder.half, self.spherical)


class SparseRemainder(Remainder):
    """The other groups' effects are eliminated by a sparse factor, before the dense columns."""

    def __init__(self, reduced: Floats, scaling: Scaling, pattern: SparsePattern) -> None:
        assert pattern.effects
        self.reduced, self.scaling, self.pattern = reduced, scaling, pattern
        self.effects = effects = pattern.effects
        self.dense_rows = rows = effects.dense_rows
        self.factors = [scaling.factors[number] for number in effects.numbers]
        transposed = [factor.T for factor in self.factors]
        self.half = effects.times(reduced.take(effects.in_square), transposed)
        self.block = effects.times(self.half, transposed)
        """The penalised information among those effects."""
        self.block[effects.diagonal] += 1.0
        if (factor := effects.plan.factored(effects.in_factor, self.block)) is None:
            raise Indefinite
        self.factor = factor

        self.root = np.zeros((scaling.structure.size, len(rows)))
        self.root[rows] = np.eye(len(rows))
        of_dense = scaling.times(self.root)[effects.dense_columns]
        columns = scaling.transposed(reduced.take(effects.dense_in_square).T @ of_dense)
        side, corner = factor.whitened(columns[effects.rows].T), columns[rows]
        upper = _factored(corner - side @ side.T, self.first_free).root.dense
        self.root[rows], self.root[effects.rows] = upper, -factor.finished(upper.T @ side).T

        sizes = np.empty(len(self.root))
        sizes[effects.rows] = self.block[effects.diagonal]
        sizes[rows] = corner.diagonal() + (np.arange(len(rows)) < self.first_free)
        squares = np.append(sizes @ self.root**2, sizes[effects.rows] / factor.pivots**2)
        self.amplification = float(np.sqrt(squares.max()))

    def log_determinant(self, held: bool) -> float:
        return super().log_determinant(held) + 2 * float(np.log(self.factor.pivots).sum())

    def solve(self, vector: Floats, held: bool) -> Floats:
        solution, rows = super().solve(vector, held), self.effects.rows
        solution[rows] += self.factor.finished(self.factor.whitened(vector[None, rows]))[0]
        return solution

    def inverse(self, root: Floats) -> RemainderInverse:
        return _SparseInverse(self, root)


class _SparseInverse(RemainderInverse):
    """It is root @ root.T, plus the inverse of the effects' own block."""

    def __init__(self, remainder: SparseRemainder, root: Floats) -> None:
        self.remainder, self.effects, self.root = remainder, remainder.effects, root
        self.scaled = remainder.scaling.times(root)
        self.block = remainder.factor.inverse.take(self.effects.in_factor)

    def level_sum(self, number: int) -> Floats:
        structure, effects = self.remainder.scaling.structure, self.effects
        place, size = structure.places[number], structure.components[number].dimension
        lines = self.root[place].reshape(size, -1)
        if number not in effects.numbers:
            return lines @ lines.T
        own = np.searchsorted(effects.rows, np.r_[place]).reshape(size, -1)
        blocks = self.block.take([effects.block.positions(line, own) for line in own])
        return np.asarray(lines @ lines.T + blocks.sum(axis=-1))

    def covariance(self) -> Floats:
        from surefit.linalg.kernels.square import outer_products

        effects, factors, scaled = self.effects, self.remainder.factors, self.scaled
        own = outer_products(effects.block.starts, effects.block.columns, scaled[effects.columns])
        own += effects.times(effects.times(self.block, factors), factors)
        rest, dense = np.empty(len(effects.square.columns)), effects.dense_in_square
        rest[effects.in_square] = own
        rest[dense] = rest[effects.square.mirror[dense]] = scaled[effects.dense_columns] @ scaled.T
        return rest

    def slopes(self) -> list[Floats]:
        remainder, effects = self.remainder, self.effects
        left = remainder.pattern.rest_times(remainder.reduced, self.scaled)
        slopes = remainder.scaling.slopes(2 * left, self.root)
        halves, own = (effects.lines(x, remainder.factors) for x in (remainder.half, self.block))
        for number, half, inverse in zip(effects.numbers, halves, own, strict=True):
            slopes[number] += 2 * half @ inverse.T
        return slopes
