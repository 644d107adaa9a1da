"""Holding smooths to one direction. A spline whose B-spline coefficients rise, rises itself."""

import math

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.solvers.laplace.criterion import Mode
from surefit.solvers.laplace.passes import working_model
from surefit.solvers.laplace.search import NoMode
from surefit.solvers.sums import Curvature


def constrained(
    rows: Rows, likelihood: Likelihood, mode: Mode, rises: Floats, budget: int
) -> tuple[Mode, Floats]:
    """Minimise the penalised deviance where `rises` times the coefficients is nowhere negative.

    Also return the directions in which the constraints hold it, orthonormal in the system's root.
    """
    scaling, pattern = mode.system.scaling, mode.model.pattern
    structure = scaling.structure
    accepted, lowest = mode.spherical, math.inf
    mode, blocked = _projected(mode, rises)
    trial = mode.spherical
    for _ in range(budget):
        model = working_model(rows, pattern, likelihood, scaling.times(trial), Curvature.STEERING)
        objective = model.deviance + float((structure.penalised_part(trial) ** 2).sum())
        if not objective <= lowest * (1 + 1e-12):
            trial = (trial + accepted) / 2
            continue
        accepted, lowest = trial, objective
        mode, blocked = _projected(Mode.of(model, scaling, trial, False), rises)
        if mode.decrement <= 1e-16 * model.mass:
            return mode, blocked
        trial = mode.spherical
    raise NoMode


def _projected(mode: Mode, rises: Floats) -> tuple[Mode, Floats]:
    """Solve the quadratic program through its dual, which is non-negative least squares."""
    from scipy.optimize import nnls

    system, width = mode.system, mode.system.structure.width
    whitened = rises @ system.scaling.times(system.root)
    lengths = np.linalg.norm(whitened, axis=1).clip(1e-300)
    whitened, slack = whitened / lengths[:, None], rises @ mode.coef[:width] / lengths
    if (worst := -slack.min()) <= 0:
        return mode, whitened[:0].T
    # Lawson and Hanson's least-distance problem: the shortest step that satisfies them all.
    stacked = np.vstack([whitened.T, -slack / worst])
    weights = nnls(stacked, np.eye(len(stacked))[-1], maxiter=100 * len(rises))[0]
    forces = worst * weights / (1 - stacked[-1] @ weights) / lengths
    push = np.pad(forces @ rises, (0, len(mode.coef) - width))
    axes, sizes, _ = np.linalg.svd(whitened[weights > 0].T, full_matrices=False)
    return Mode.at(mode.model, system, mode.spherical + system.solve(push)), axes[:, sizes > 1e-8]
