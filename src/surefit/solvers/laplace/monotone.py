"""Holding smooths to one direction. A spline whose B-spline coefficients rise, rises itself."""

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.linalg.least_distance import least_forces
from surefit.solvers.laplace.mode import Mode, PenalisedDeviance
from surefit.solvers.laplace.passes import WorkingModel
from surefit.solvers.sums import Curvature


def constrained(
    rows: Rows, likelihood: Likelihood, mode: Mode, rises: Floats, budget: int
) -> tuple[Mode, Floats]:
    """Minimise the penalised deviance where `rises` times the coefficients is nowhere negative.

    Also return the directions in which the constraints hold it, orthonormal in the system's root.
    """
    objective = _Monotone(rows, likelihood, mode, rises)
    objective.minimise(1e-8, budget)
    return objective.mode, objective.blocked


class _Monotone(PenalisedDeviance):
    """Each step leads to a point that satisfies the constraints, as all the way there does."""

    curvature = Curvature.STEERING

    def __init__(self, rows: Rows, likelihood: Likelihood, free: Mode, rises: Floats) -> None:
        self.rises = rises
        start, self.blocked = _projected(free, rises)
        super().__init__(rows, likelihood, start)

    def _start_nearer(self, far: Floats) -> None:
        """The free coefficients alone need not satisfy the constraints."""

    def minimum_of(self, model: WorkingModel) -> Mode:
        mode, self.blocked = _projected(super().minimum_of(model), self.rises)
        return mode


def _projected(mode: Mode, rises: Floats) -> tuple[Mode, Floats]:
    system, width = mode.system, mode.system.structure.width
    whitened = rises @ system.scaling.times(system.root)
    forces = least_forces(whitened, rises @ mode.coef[:width])
    if not len(held := whitened[forces > 0]):
        return mode, held.T
    push = np.pad(forces @ rises, (0, len(mode.coef) - width))
    axes, sizes, _ = np.linalg.svd(held.T / np.linalg.norm(held, axis=1), full_matrices=False)
    return Mode.at(mode.model, system, mode.spherical + system.solve(push)), axes[:, sizes > 1e-8]
