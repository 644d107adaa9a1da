"""The limit of the fit as the separated rows' linear predictors go to infinity."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Floats
from surefit.errors import ConvergenceError
from surefit.linalg import Cone, NullSpace
from surefit.passes.rows import Rows
from surefit.solve.basis import Basis
from surefit.solve.newton import Problem, Separated, maximise
from surefit.solve.optimum import Optimum
from surefit.solve.separation import Separation


@dataclass(frozen=True)
class Limit:
    """All the separated rows, and the fit to the others."""

    separation: Separation
    basis: Basis
    """Of the whole design: its null space holds the columns that are aliased in any case."""
    sides: Floats
    rest: Rows
    optimum: Optimum | None = None
    """None if no row is left, or if the fit to the rest failed."""
    failure: ConvergenceError | None = None

    def cone(self, rows: Rows, free: NullSpace) -> Cone:
        """Return the cone of new rows that every separating direction sends to +infinity."""
        positions = np.flatnonzero(self.separation.rows)
        points = rows.take(positions).collect(lambda block: free.coordinates(block.design))
        return Cone.spanned_by(self.sides[positions, None] * points)


def set_aside(problem: Problem, first: Separated, budget: int) -> Limit:
    """Remove separated rows until an estimate exists, which proves that none is left."""
    rows, found, sides = problem.rows, first.separation, problem.sides()
    while True:
        positions = np.flatnonzero(~found.rows)
        limit = Limit(found, first.basis, sides, rows.take(positions))
        if not positions.size:
            return limit
        try:
            rest = replace(problem, rows=limit.rest, columns=first.basis.columns)
            return replace(limit, optimum=maximise(rest, budget))
        except ConvergenceError as failure:
            return replace(limit, failure=failure)
        except Separated as more:
            flags = found.rows.copy()
            flags[positions[more.separation.rows]] = True
            found = Separation(flags, found.direction + more.separation.direction)
