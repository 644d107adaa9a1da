"""A quadratic plus the penalty, minimised by an active-set method.

With the signs of the coefficients fixed, that is a linear system. So the answer is exact, and the
correlation between columns, which slows coordinate descent, costs nothing.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Integers
from surefit.penalties.elastic_net.curvature import Curvature


class Thresholds(NamedTuple):
    """Each coefficient b costs lasso * |b| + ridge * b**2 / 2."""

    lasso: Floats
    ridge: Floats

    def of(self, coef: Floats) -> float:
        return float(self.lasso @ abs(coef) + self.ridge @ coef**2 / 2)

    def among(self, columns: Integers) -> "Thresholds":
        return Thresholds(self.lasso[columns], self.ridge[columns])

    def unmet(self, coef: Floats, gradient: Floats) -> Floats:
        """Return by how much each KKT condition fails, given the log-likelihood's mean gradient."""
        pull = gradient - self.ridge * coef
        held = (abs(pull) - self.lasso).clip(0)
        return np.where(coef == 0, held, abs(pull - self.lasso * np.sign(coef)))


def minimise(
    curvature: Curvature, penalty: Thresholds, coef: Floats, gradient: Floats, slack: Floats
) -> Floats:
    """Return the best coefficients for the quadratic with this gradient at `coef`.

    A coefficient stays zero if its KKT condition fails by no more than its `slack`.
    """
    settled = False
    for _ in range(curvature.rounds):
        active = (coef != 0) | (penalty.lasso == 0)
        pull = gradient - penalty.ridge * coef
        entering = _entering(penalty.unmet(coef, gradient) * ~active / slack, int(active.sum()))
        if settled and not entering.any():
            break
        signs = np.where(coef == 0, np.sign(pull), np.sign(coef))
        while True:
            step = curvature.solve(active | entering, penalty.ridge, pull - penalty.lasso * signs)
            if not (contrary := entering & (step * signs < 0)).any():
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
    flags, room = excess > 1, max(active // 2, 10)
    return flags & (excess >= np.partition(excess, -room)[-room]) if flags.sum() > room else flags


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

    safe = trial(first := float(reach.min()))
    for length in 4.0 ** -np.arange(5):
        if length > first and crossing.sum() > 1 and (bolder := trial(length))[0] < safe[0]:
            return bolder[1]
    return safe[1]
