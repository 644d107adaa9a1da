"""Newton's method with a smooth penalty, and with some coefficients held fixed."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Rows
from surefit.errors import ConvergenceError
from surefit.likelihoods import Likelihood
from surefit.linalg import LinearSystem
from surefit.solvers.basis import Basis
from surefit.solvers.newton_solver import NewtonSolver
from surefit.solvers.objective import NoProgress
from surefit.solvers.secant import Secants
from surefit.solvers.sums import Curvature, Evaluation


class Position(NamedTuple):
    """Where a smooth penalty is evaluated. `rows`, `working` and `information` are in the basis."""

    rows: Rows
    likelihood: Likelihood
    basis: Basis
    working: Floats
    information: LinearSystem

    @property
    def coef(self) -> Floats:
        """The coefficients as the user will see them."""
        return self.basis.to_raw(self.working)

    def in_basis(self, gradient: Floats) -> Floats:
        """Turn a gradient in `coef` into one in `working`."""
        return gradient @ self.basis.to_raw(np.eye(len(gradient)))


SmoothPenalty: TypeAlias = Callable[[Position], tuple[float, Floats]]
"""Gives what a penalty adds to the deviance, and the gradient of that in `working`."""


class PenalisedNewton(NewtonSolver):
    """Minimises the penalised deviance.

    The penalty's Hessian could cost a pass per column, so BFGS updates stand in for it.
    """

    penalised = True

    def __init__(
        self, rows: Rows, likelihood: Likelihood, basis: Basis, working: Floats, term: SmoothPenalty
    ) -> None:
        self.term, self._secants = term, Secants()
        self.held: list[int] = []
        """Design columns whose coefficients must not move."""
        super().__init__(rows, likelihood, basis, working)

    def _evaluate(
        self, working: Floats, curvature: Curvature, step: Floats | None = None
    ) -> Evaluation:
        plain = super()._evaluate(working, Curvature.EXPECTED, step)
        if curvature is Curvature.EXPECTED:
            return plain
        if not (factor := self.basis.factor(plain.hessian, math.inf)):
            return plain._replace(deviance=math.inf)
        position = Position(self.bound, self.likelihood, self.basis, working, factor)
        value, gradient = self.term(position)
        score = plain.gradient - gradient / 2  # the deviance is -2 times the log-likelihood
        return plain._replace(deviance=plain.deviance + value, gradient=score)

    def _direction(self, factor: LinearSystem) -> Floats:
        self._secants.record(self.working, self.point.gradient)
        if not self.held:
            return self._secants.solve(self.point.gradient, factor.solve)
        held = self.basis.raw_root(factor.root).rows(np.array(self.held))
        undo = factor.root.times(np.asarray(np.linalg.pinv(held, 0.0), np.float64))

        def allowed(step: Floats) -> Floats:
            return step - undo @ self.basis.to_raw(step)[self.held]

        # The result too: the updates would let rounding in a held coefficient grow.
        return allowed(self._secants.solve(self.point.gradient, lambda x: allowed(factor.solve(x))))

    def _rebase(self, basis: Basis) -> None:
        self._secants = Secants()
        super()._rebase(basis)


def constrained(
    like: NewtonSolver, held: list[int], starts: Iterable[Floats]
) -> tuple[float, Floats]:
    """Minimise the penalised deviance with some coefficients held as they are in the `starts`.

    There may be several minima. Return the lowest that any start leads to, and where it is.
    """
    assert isinstance(like, PenalisedNewton)
    found = []
    for start in starts:
        working = like.basis.from_raw(start)
        solver = PenalisedNewton(like.rows, like.likelihood, like.basis, working, like.term)
        solver.held = held
        with suppress(NoProgress):
            optimum = solver.converge(1e-7, 500)
            found.append((optimum.trace[-1].deviance, optimum.coef))
    if not found:
        raise ConvergenceError("The penalised fit did not converge with a coefficient held fixed.")
    return min(found, key=lambda each: each[0])
