"""BFGS updates, kept as a list of steps and of the changes that they made in the gradient."""

from collections.abc import Callable

from surefit.arrays import Floats

MEMORY = 20


class Secants:
    """Corrects an approximate Hessian by what recent steps showed of the true one."""

    def __init__(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._pairs: list[tuple[Floats, Floats, float]] = []

    def record(self, point: Floats, gradient: Floats) -> None:
        """Note the gradient of the function being maximised."""
        if self._last:
            step, change = point - self._last[0], self._last[1] - gradient
            if (curvature := float(step @ change)) > 0:
                self._pairs = [*self._pairs[1 - MEMORY :], (step, change, curvature)]
            elif step.any():
                self._pairs = []
        self._last = point, gradient

    def solve(self, gradient: Floats, approximate: Callable[[Floats], Floats]) -> Floats:
        """Return the quasi-Newton step, given a solver for the approximate Hessian."""
        shares = []
        for step, change, curvature in reversed(self._pairs):
            shares.append(step @ gradient / curvature)
            gradient = gradient - shares[-1] * change
        direction = approximate(gradient)
        for step, change, curvature in self._pairs:
            direction = direction + (shares.pop() - change @ direction / curvature) * step
        return direction
