"""The Hessian of the mean deviance over two, among a working set of columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from surefit.arrays import Flags, Floats


class Curvature(ABC):
    """Vectors have one entry for each column of the set."""

    rounds: int
    """How many changes of the active set one subproblem is worth."""

    @abstractmethod
    def times(self, vector: Floats) -> Floats:
        """Return H @ vector."""

    @abstractmethod
    def solve(self, chosen: Flags, ridge: Floats, target: Floats) -> Floats:
        """Solve (H + diag(ridge)) x = target among the chosen columns. The others get 0."""

    def learn(self, step: Floats, change: Floats) -> None:  # noqa: B027
        """Take note of how a step changed the gradient."""


class Written(Curvature):
    """A matrix, which serves many steps because BFGS updates keep it current."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.rounds = matrix, 50 + 5 * len(matrix)

    def times(self, vector: Floats) -> Floats:
        return self.matrix @ vector

    def solve(self, chosen: Flags, ridge: Floats, target: Floats) -> Floats:
        system, solution = self.matrix[chosen][:, chosen], np.zeros(len(target))
        diagonal = (system.diagonal() + ridge[chosen]).clip(1e-300)
        # Damping makes duplicate columns solvable. It slows the steps, but moves no optimum.
        for damping in 10.0 ** np.arange(-13, 3, 2):
            np.fill_diagonal(system, diagonal * (1 + damping))
            *_, found, failed = lapack.dposv(system, target[chosen]) if chosen.any() else (0.0, 0)
            if not failed:
                solution[chosen] = found
                break
        return solution

    def learn(self, step: Floats, change: Floats) -> None:
        expected = self.times(step)
        seen, modelled = float(step @ change), float(step @ expected)
        if modelled / 10 < seen < 10 * modelled:
            self.matrix += np.outer(change, change / seen) - np.outer(expected, expected / modelled)


class Implicit(Curvature):
    """Only products, each a pass, so that no matrix of a large set is ever formed."""

    rounds = 8

    def __init__(self, product: Callable[[Floats], Floats], diagonal: Floats) -> None:
        """`diagonal` need only be roughly right."""
        self.product, self.diagonal = product, diagonal

    def times(self, vector: Floats) -> Floats:
        return self.product(vector)

    def solve(self, chosen: Flags, ridge: Floats, target: Floats) -> Floats:
        """By preconditioned conjugate gradients, to two digits."""
        scale = chosen / (self.diagonal + ridge)
        solution, residual = np.zeros(len(target)), target * chosen
        direction = residual * scale
        size = first = float(residual @ direction)
        for _ in range(500):
            image = (self.times(direction) + ridge * direction) * chosen
            if not (along := float(direction @ image)) > 1e-13 * size:
                return solution if solution.any() else direction
            solution = solution + size / along * direction
            residual = residual - size / along * image
            previous, size = size, float(residual @ (residual * scale))
            if size <= 1e-4 * first:
                break
            direction = residual * scale + size / previous * direction
        return solution
