"""The rescaled columns on which gradient descent works. They are never written out."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats
from surefit.engine.rows import Rows
from surefit.solvers.basis import Basis
from surefit.solvers.moments import moments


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
            means, variances = moments(basis.bind(rows), weighted=False)
            if intercept:  # without one, centring would change the model
                shifts = means.copy()
                shifts[basis.intercepts] = 0.0
            sizes = np.sqrt(variances + (means - shifts) ** 2)
        factors = np.zeros(rows.width)
        factors[basis.columns] = 1 / sizes[basis.columns]
        return cls(basis, shifts, factors)

    def working(self, scaled: Floats) -> Floats:
        """Turn coefficients of the scaled columns into those of the basis."""
        return self._shifted(scaled * self.factors, -1)

    def scaled(self, working: Floats) -> Floats:
        """Undo `working`."""
        scaled = self._shifted(working.copy(), 1)
        return np.divide(scaled, self.factors, out=0 * scaled, where=self.factors > 0)

    def _shifted(self, coef: Floats, sign: int) -> Floats:
        for position, own_sign, slopes in self.basis.layout.intercepts:
            coef[position] += sign * own_sign * (self.shifts[slopes] @ coef[slopes])
        return coef

    def gradient(self, gradient: Floats) -> Floats:
        """Turn a gradient in the basis, or each row of a matrix, to the scaled columns."""
        shifted = gradient.copy()
        for position, sign, slopes in self.basis.layout.intercepts:
            shifted[..., slopes] -= sign * gradient[..., position, None] * self.shifts[slopes]
        return shifted * self.factors

    def curvatures(self, hessian: Floats) -> Floats:
        """Return the eigenvalues, in rising order, that a Hessian has for the scaled columns."""
        hessian = self.gradient(self.gradient(hessian).T)
        kept = self.basis.columns
        return np.linalg.eigvalsh(hessian[np.ix_(kept, kept)])
