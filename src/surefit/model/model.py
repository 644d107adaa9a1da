"""A fitted model, without any training rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.covariances import Covariance, Unavailable
from surefit.engine.rows import Rows
from surefit.io import ArrayTable, Table
from surefit.linalg import NullSpace
from surefit.model.baseline import Baseline
from surefit.model.components import Components
from surefit.model.findings import Findings
from surefit.model_frame.frame import ModelFrame
from surefit.model_frame.spec import ModelSpec
from surefit.solvers.absorbed.effects import AbsorbedEffects
from surefit.solvers.limit import RecessionCone
from surefit.solvers.within import with_effects


@dataclass(frozen=True)
class Model:
    """The specification, and what was estimated."""

    spec: ModelSpec
    finite: Floats
    """The coefficients, with 0 for columns that were left out. Penalised ones come last."""
    covariance: Covariance
    aliased: NullSpace | None = None
    recession: RecessionCone | None = None
    absorbed: AbsorbedEffects | None = None
    components: Components | None = None
    spanned_cluster: str | None = None
    """A column of clusters to each of which the columns give an effect, with no error measured."""
    baseline: Baseline | None = None
    small_blocks: str | None = None
    """A factor whose levels each hold a few whole clusters, which the model compares."""
    findings: Findings | None = None

    @cached_property
    def coef(self) -> Floats:
        """The coefficients as reported: NaN if not identified, infinite if they run away."""
        coef = self.finite.copy()
        if self.recession:
            free = self.recession.free
            sides = self.recession.cone.sides(free.vectors * free.support)
            coef[sides != 0] = sides[sides != 0] * math.inf
        if self.aliased:
            coef[self.aliased.columns] = np.nan
        if self.aliased and self.spec.segment:
            # A segment may lack a reference level. What stands in for it would have a false name.
            coef[self.aliased.support.any(axis=1)] = np.nan
        if self.absorbed:
            sides = self.absorbed.coefficient_sides()
            coef[sides != 0] = sides[sides != 0] * math.inf
        return coef[: len(self.spec.layout.columns)]

    @cached_property
    def in_use(self) -> "Model":
        """The model without what it need not read: instruments, or terms that a penalty dropped."""
        spec, design = self.spec, self.spec.design
        if design.instruments:
            return replace(self, spec=spec.without_instruments)
        is_shrunk = isinstance(self.covariance, Unavailable) or design.auto
        if not is_shrunk or self.aliased or self.recession:
            return self
        used = np.bincount(spec.whole_layout.columns, self.finite != 0, design.width) > 0
        unused = {x for x in design.spans if x.term and not used[x.start : x.stop].any()}
        if not unused or len(unused) == len(design.spans):
            return self
        kept = np.concatenate([np.arange(x.start, x.stop) for x in design.spans if x not in unused])
        offset_columns = [name for offset in spec.offsets for name in offset.variables]
        design = design.without(unused, offset_columns)
        coef = self.finite[spec.whole_layout.coefficients_of(kept)]
        covariance = Unavailable.for_coefficients(len(coef))
        return Model(replace(spec, design=design), coef, covariance, baseline=self.baseline)

    @cached_property
    def undetermined(self) -> NullSpace | None:
        """What leaves a row with no prediction. A risk score does without what its sets share."""
        return self.aliased.of_zeros() if self.aliased and self.spec.risk else self.aliased

    def needed_for(self, table: Table) -> "Model":
        """Return `in_use`, except for a matrix: that is quicker to multiply whole."""
        is_whole = isinstance(table, ArrayTable) and not self.spec.design.instruments
        return self if is_whole else self.in_use

    def with_effects(self, sample: ModelFrame) -> ModelFrame:
        """Return some rows with any absorbed effects in their offset."""
        return sample.mapped(with_effects(self.absorbed.offsets)) if self.absorbed else sample

    @cached_property
    def se(self) -> Floats:
        """The standard errors."""
        return np.where(np.isfinite(self.coef), self.covariance.standard_errors(), np.nan)

    @property
    def df(self) -> float:
        """The degrees of freedom of the t distribution; infinite for the normal."""
        return self.covariance.df

    @property
    def identified(self) -> Integers:
        """The columns that are not aliased."""
        return np.setdiff1d(np.arange(len(self.coef)), self.aliased.columns if self.aliased else [])

    @property
    def kept(self) -> Integers:
        """The columns that were fitted: in a limiting fit, fewer still."""
        return np.setdiff1d(self.identified, self.recession.free.columns if self.recession else [])

    @property
    def free(self) -> Integers:
        """Those, and then the smooths' straight parts."""
        lines = np.arange(len(self.coef), len(self.unpenalised_names))
        return np.append(
            self.kept, np.setdiff1d(lines, self.aliased.columns if self.aliased else [])
        )

    def is_estimable(self, weights: Floats) -> bool:
        """Tell whether a combination of the coefficients is the same whichever were left out."""
        spaces = filter(None, [self.aliased, self.recession.free if self.recession else None])
        own = ((x.vectors * x.support)[: len(weights)] for x in spaces)
        vectors = np.hstack([np.empty((len(weights), 0)), *own])
        parts = abs(weights) @ abs(vectors)
        return bool(
            np.isfinite(weights).all()
            and (abs(weights @ vectors) <= 1e-8 * parts + 1e-13 * abs(weights).max()).all()
        )

    def in_the_limit(self, rows: Rows, eta: Floats) -> Floats:
        """Send the rows that run away to infinity, or to NaN if their way is not determined."""
        if not (recession := self.recession):
            return eta
        sides = rows.collect(lambda b: recession.cone.sides(recession.free.coordinates(b.design)))
        return np.where(sides == 0, eta, sides * math.inf)

    @property
    def unpenalised_names(self) -> list[str]:
        """Those of the coefficients, and then of the smooths' straight parts."""
        design = self.spec.design
        return self.spec.names + (
            design.unpenalised.names[design.listed :] if design.smooths else []
        )

    def duplicates(self) -> dict[str, list[str]]:
        """Return, for each aliased column, those of which it is a combination."""
        if not self.aliased:
            return {}
        names, support = self.unpenalised_names, self.aliased.support
        return {
            names[column]: [names[j] for j in np.flatnonzero(support[:, k]) if j != column]
            for k, column in enumerate(self.aliased.columns)
            if not (self.absorbed and names[column] in self.absorbed.summary.free_columns)
        }
