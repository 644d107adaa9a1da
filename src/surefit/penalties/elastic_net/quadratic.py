"""A quadratic plus the penalty, minimised by an active-set method.

With the signs of the coefficients fixed, that is a linear system. So the answer is exact, and the
correlation between columns, which slows coordinate descent, costs nothing.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Integers


class Thresholds(NamedTuple):
    """Each coefficient b costs lasso * |b| + ridge * b**2 / 2."""

    lasso: Floats
    ridge: Floats

    def of(self, coef: Floats) -> float:
        return float(self.lasso @ abs(coef) + self.ridge @ coef**2 / 2)

    def among(self, columns: Integers) -> "Thresholds":
        return Thresholds(self.lasso[columns], self.ridge[columns])

    def unmet(self, coef: Floats, gradient: Floats) -> Floats:
        """Return by how much each KKT condition fails, given the log-likelihood's mean gradient.

        One that holds with room to spare gets a negative number.
        """
        unmet, active = abs(gradient) - self.lasso, np.flatnonzero(coef != 0)
        own = coef[active]
        penalty_slope = self.ridge[active] * own + np.copysign(self.lasso[active], own)
        unmet[active] = abs(gradient[active] - penalty_slope)
        return unmet


class Curvature(ABC):
    """A Hessian. Vectors have one entry for each column of the working set."""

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

    def minimise(
        self, penalty: Thresholds, coef: Floats, gradient: Floats, slack: Floats
    ) -> Floats:
        """Return the best coefficients for the quadratic with this gradient at `coef`.

        A coefficient stays zero if its KKT condition fails by no more than its `slack`.
        """
        return _by_active_set(self, penalty, coef, gradient, slack)


def _by_active_set(
    curvature: Curvature, penalty: Thresholds, coef: Floats, gradient: Floats, slack: Floats
) -> Floats:
    settled = False
    for _ in range(curvature.rounds):
        active = (coef != 0) | (penalty.lasso == 0)
        excess = np.where(active, 0.0, abs(gradient) - penalty.lasso) / slack
        if settled and not excess.max() > 1:
            break
        pull = gradient - penalty.ridge * coef
        entering = _entering(excess, int(active.sum()))
        signs = np.where(coef == 0, np.sign(pull), np.sign(coef))
        while True:
            step = curvature.solve(active | entering, penalty.ridge, pull - penalty.lasso * signs)
            contrary = entering & (step * signs < 0)
            if not contrary.any():
                break
            entering &= ~contrary
        crossing = (penalty.lasso > 0) & ((coef + step) * signs < 0)
        if settled and not entering.any():
            break
        settled = not crossing.any()
        if not settled:
            step = _shortened(curvature, penalty, coef, gradient, step, crossing)
        coef, gradient = coef + step, gradient - curvature.times(step)
    return coef


def _entering(excess: Floats, active: int) -> Flags:
    """Take the worst few: too many at once would mostly have to leave again."""
    violates = excess > 1
    room = max(active // 2, 10)
    if violates.sum() <= room:
        return violates
    return violates & (excess >= np.partition(excess, -room)[-room])


def _shortened(
    curvature: Curvature,
    penalty: Thresholds,
    coef: Floats,
    gradient: Floats,
    step: Floats,
    crossing: Flags,
) -> Floats:
    """Stop coefficients at zero: all that cross if that is better, and else just the first."""
    reach = np.full(len(coef), np.inf)
    reach[crossing] = -coef[crossing] / step[crossing]

    def trial(length: float) -> tuple[float, Floats]:
        move = np.where(reach <= length, -coef, length * step)
        return float(move @ (curvature.times(move) / 2 - gradient)) + penalty.of(coef + move), move

    first = float(reach.min())
    safe_value, safe_move = trial(first)
    if crossing.sum() > 1:
        for length in 4.0 ** -np.arange(5):
            if length > first:
                value, move = trial(length)
                if value < safe_value:
                    return move
    return safe_move
