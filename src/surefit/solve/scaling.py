"""The rescaled columns on which gradient descent works. They are never written out."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.matrix import column_sums
from surefit.passes.rows import Block, Rows
from surefit.solve.basis import Basis


@dataclass(frozen=True)
class Scaling:
    """Column j of the scaled design is (column j of `basis` - shifts[j]) * factors[j]."""

    basis: Basis
    shifts: Floats
    factors: Floats
    """0 for an aliased column, whose coefficient therefore never moves."""

    @classmethod
    def of(cls, rows: Rows, basis: Basis, scale: str | None, intercept: bool) -> "Scaling":
        """`basis` must be the design's own columns, centred."""
        shifts, sizes = -basis.centre, np.ones(rows.width)
        if scale == "max":
            sizes = np.max(rows.run(lambda block: [block.design.peaks()]), axis=0)
        elif scale == "standard":
            sums, squares = basis.bind(rows).run(_moments)
            if intercept:  # without one, centring would change the model
                shifts = np.concatenate([[0.0], sums[1:] / rows.height])
            sizes = np.sqrt(squares / rows.height - shifts**2)
        factors = np.zeros(rows.width)
        factors[basis.columns] = 1 / sizes[basis.columns]
        return cls(basis, shifts, factors)

    def working(self, scaled: Floats) -> Floats:
        """Turn coefficients of the scaled columns into those of the basis."""
        working = scaled * self.factors
        working[0] -= self.shifts @ working
        return working

    def scaled(self, working: Floats) -> Floats:
        """Undo `working`."""
        scaled = working.copy()
        scaled[0] += self.shifts @ working
        return np.divide(scaled, self.factors, out=0 * scaled, where=self.factors > 0)

    def gradient(self, gradient: Floats) -> Floats:
        """Turn a gradient in the basis into one for the scaled columns."""
        return (gradient - gradient[0] * self.shifts) * self.factors

    def curvatures(self, hessian: Floats) -> Floats:
        """Return the eigenvalues, in rising order, that a Hessian has for the scaled columns."""
        for _ in range(2):
            hessian = ((hessian - np.outer(self.shifts, hessian[0])) * self.factors[:, None]).T
        kept = self.basis.columns
        return np.linalg.eigvalsh(hessian[np.ix_(kept, kept)])


def _moments(block: Block) -> tuple[Floats, Floats]:
    squares = block.design.map_entries(lambda x, _: x * x, np.zeros(block.design.width))
    return column_sums(block.design), column_sums(squares)
