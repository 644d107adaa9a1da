"""A path of falling alphas."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.engine.progress import announce
from surefit.penalties.elastic_net.proximal import ON_THE_PATH, Proximal
from surefit.penalties.elastic_net.settings import PathSettings


@dataclass(frozen=True)
class Point:
    """The solution at one alpha. Only the working coefficients that are not zero are held."""

    alpha: float
    deviance: float
    columns: Integers
    values: Floats

    def working(self, width: int) -> Floats:
        full = np.zeros(width)
        full[self.columns] = self.values
        return full

    @classmethod
    def of(cls, solver: Proximal) -> "Point":
        columns = np.flatnonzero(solver.working != 0)
        return cls(solver.alpha, solver.point.deviance, columns, solver.working[columns])


def alphas_for(solver: Proximal, settings: PathSettings) -> Floats:
    """Space them evenly in their logarithm, from where the first coefficient enters."""
    if isinstance(settings.alpha, tuple):
        return np.array(settings.alpha)
    top = solver.largest_alpha() or 1.0
    if settings.validates:
        tall = solver.bound.height * solver.likelihood.df_per_row > solver.bound.width
        return np.geomspace(top, top * (1e-4 if tall else 1e-2), settings.steps or 100)
    if (alpha := float(settings.alpha)) >= top:
        top = 2 * alpha
    # Without a lasso part there are no signs to find on the way.
    decades = min(math.log10(top / alpha), 8) * (4 if settings.l1_ratio else 0.5)
    return np.geomspace(top, alpha, settings.steps or 2 + int(decades))


def follow(solver: Proximal, alphas: Floats) -> Iterator[Point]:
    """Solve at each alpha, starting from the one before."""
    for number, alpha in enumerate(alphas.tolist(), 1):
        announce(f"The path: alpha {number} of {len(alphas)}, {alpha:.3g}")
        solver.solve(alpha, ON_THE_PATH)
        yield Point.of(solver)
