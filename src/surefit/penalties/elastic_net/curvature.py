"""The Hessian of the mean deviance over two, among a working set of columns."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from surefit.arrays import Flags, Floats
from surefit.penalties.elastic_net.quadratic import Curvature

DAMPINGS = [10.0**k for k in range(-13, 3, 2)]


class Written(Curvature):
    """A matrix, which serves many steps because BFGS updates keep it current."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.rounds = 50 + 5 * len(matrix)

    def times(self, vector: Floats) -> Floats:
        return self.matrix @ vector

    def solve(self, chosen: Flags, ridge: Floats, target: Floats) -> Floats:
        solution = np.zeros(len(target))
        if not chosen.any():
            return solution
        system = self.matrix.compress(chosen, 0).compress(chosen, 1)
        diagonal = (system.diagonal() + ridge[chosen]).clip(1e-300)
        # Damping makes duplicate columns solvable. It slows the steps, but moves no optimum.
        for damping in DAMPINGS:
            np.fill_diagonal(system, diagonal * (1 + damping))
            *_, found, failed = lapack.dposv(system.T, target[chosen])
            if not failed:
                solution[chosen] = found
                break
        return solution

    def learn(self, step: Floats, change: Floats) -> None:
        expected = self.times(step)
        seen, modelled = float(step @ change), float(step @ expected)
        if modelled / 10 < seen < 10 * modelled:
            pair = np.array([change, expected])
            scaled = pair / [[seen], [-modelled]]
            self.matrix = blas.dgemm(1.0, pair.T, scaled, 1.0, self.matrix.T, overwrite_c=True).T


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
            along = float(direction @ image)
            if not along > 1e-13 * size:
                return solution if solution.any() else direction
            solution = solution + size / along * direction
            residual = residual - size / along * image
            previous, size = size, float(residual @ (residual * scale))
            if size <= 1e-4 * first:
                break
            direction = residual * scale + size / previous * direction
        return solution
