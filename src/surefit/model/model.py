"""A fitted model, without any training rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.linalg import Cone, NullSpace
from surefit.passes.rows import Rows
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
        with np.errstate(all="ignore"):
            lengths = np.sqrt(np.vecdot(self.root, self.root))
        extreme = np.flatnonzero((lengths < 1e-140) | (lengths > 1e140))  # whose squares do not fit
        lengths[extreme] = np.hypot.reduce(self.root[extreme], axis=1, initial=0.0)
        return np.where(np.isfinite(self.coef), lengths, np.nan)

    @property
    def identified(self) -> Integers:
        """The columns that are not aliased."""
        return np.setdiff1d(
            np.arange(len(self.finite)), self.aliased.columns if self.aliased else []
        )

    @property
    def kept(self) -> Integers:
        """The columns that were fitted: in a limiting fit, fewer still."""
        return np.setdiff1d(self.identified, self.runaway.free.columns if self.runaway else [])

    def is_estimable(self, weights: Floats) -> bool:
        """Tell whether a combination of the coefficients is the same whichever were left out."""
        spaces = filter(None, [self.aliased, self.runaway.free if self.runaway else None])
        vectors = np.hstack([np.empty((len(weights), 0)), *(x.vectors * x.support for x in spaces)])
        parts = abs(weights) @ abs(vectors)
        return bool(
            np.isfinite(weights).all()
            and (abs(weights @ vectors) <= 1e-8 * parts + 1e-13 * abs(weights).max()).all()
        )

    def in_the_limit(self, rows: Rows, eta: Floats) -> Floats:
        """Send the rows that run away to infinity, or to NaN if their way is not determined."""
        if not (runaway := self.runaway):
            return eta
        sides = rows.collect(lambda b: runaway.cone.sides(runaway.free.coordinates(b.design)))
        return np.where(sides == 0, eta, sides * math.inf)

    def duplicates(self) -> dict[str, list[str]]:
        """Return, for each aliased column, those of which it is a combination."""
        if not self.aliased:
            return {}
        names, support = self.recipe.names, self.aliased.support
        return {
            names[column]: [names[j] for j in np.flatnonzero(support[:, k]) if j != column]
            for k, column in enumerate(self.aliased.columns)
        }
