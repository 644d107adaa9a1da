"""A fitted model, without any training rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Floats
from surefit.linalg import Cone, NullSpace
from surefit.passes.sample import Recipe


@dataclass(frozen=True)
class Runaway:
    """In a limiting fit, the directions in which the coefficients may go to infinity."""

    free: NullSpace
    cone: Cone
    """In the coordinates of `free`, the rows that every such direction sends to +infinity."""


@dataclass(frozen=True)
class Model:
    """The recipe, and what was estimated."""

    recipe: Recipe
    finite: Floats
    """The coefficients, with 0 for columns that were left out."""
    root: Floats
    """The covariance is root @ root.T. In this form no variance is lost to cancellation."""
    df: float
    """The degrees of freedom of the t distribution; infinite for the normal."""
    aliased: NullSpace | None = None
    runaway: Runaway | None = None

    @cached_property
    def coef(self) -> Floats:
        """The coefficients as reported: NaN if not identified, infinite if they run away."""
        coef = self.finite.copy()
        if self.runaway:
            free = self.runaway.free
            sides = self.runaway.cone.sides(free.vectors * free.support)
            coef[sides != 0] = sides[sides != 0] * math.inf
        if self.aliased:
            coef[self.aliased.columns] = np.nan
        return coef

    @cached_property
    def se(self) -> Floats:
        """The standard errors."""
        peaks = abs(self.root).max(axis=1, initial=1e-300)
        lengths = peaks * np.linalg.norm(self.root / peaks[:, None], axis=1)
        return np.where(np.isfinite(self.coef), lengths, np.nan)

    def duplicates(self) -> dict[str, list[str]]:
        """Return, for each aliased column, those of which it is a combination."""
        if not self.aliased:
            return {}
        names, support = self.recipe.design.names, self.aliased.support
        return {
            names[column]: [names[j] for j in np.flatnonzero(support[:column, k])]
            for k, column in enumerate(self.aliased.columns)
        }
