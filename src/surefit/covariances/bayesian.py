"""The covariance of a model with smooths or random terms, which takes their penalty as a prior.

Its intervals allow for the bias that shrinking brings. `root` covers every column before those of
the largest random group, and the free coefficients depend only on its last columns. Where other
groups have many levels too, it lacks a column for each of their effects, and `other_groups` stands
for those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Array, Floats, Integers
from surefit.covariances.base import Covariance
from surefit.covariances.other_groups import OtherGroups
from surefit.covariances.satterthwaite import Satterthwaite
from surefit.inference.distributions import Reference
from surefit.inference.estimand import Estimand
from surefit.linalg.border import Pattern
from surefit.linalg.matrix import Grouped, Matrix, Parallel
from surefit.linalg.matrix.appended import entries_of
from surefit.linalg.root import PANEL
from surefit.model_frame.spec import ModelSpec
from surefit.wording import say

GRADIENT_ENTRIES = 5_000_000
"""How many entries of the rows' gradients in the effects are held at a time."""


@dataclass(frozen=True)
class LargestGroup:
    """A level's errors are `roots` times noise of its own, less `coupling` times the others'."""

    roots: Floats
    starts: Integers
    columns: Integers
    coupling: Floats
    centred_root: Floats
    """The unpenalised corner of the root, for the centred columns that `coupling` refers to."""

    def is_valid(self, height: int, width: int) -> bool:
        size, starts, columns = len(self.roots), self.starts, self.columns
        if not all(each.dtype.kind == "i" and each.ndim == 1 for each in (starts, columns)):
            return False
        return bool(
            self.roots.shape == (size, size, len(starts) - 1)
            and self.coupling.shape == (size, len(columns))
            and (starts[0], starts[-1]) == (0, len(columns))
            and (np.diff(starts) >= 0).all()
            and ((columns >= 0) & (columns < height)).all()
            and len(self.centred_root) <= height
            and self.centred_root.shape[-1] <= width
        )


@dataclass(frozen=True)
class VarianceErrors:
    """How wrong the random effects' covariance may be, and what goes with that.

    That covariance has a line for each of a level's coefficients, in every random term. A row of
    `own` or `shared` is for an independent error of one standard deviation. It holds the change in
    each entry of the covariance, and last that in the average linear predictor.
    """

    own: Floats
    """For those errors that the coefficients' root does not have."""
    shared: Floats | None
    """For that root's last columns, under maximum likelihood."""
    dispersion: Floats
    """The change in the dispersion with the `own` errors."""
    mean_less_mode: float
    """Under REML the coefficients are a joint mode with the effects. With rare events that is too
    high for the population, and this is what to add to the linear predictor.
    """

    def is_valid(self, lines: int, width: int) -> bool:
        shared = self.own[:0] if self.shared is None else self.shared
        has_entries = self.own.shape[1:] == shared.shape[1:] == (lines**2 + 1,)
        return has_entries and self.dispersion.shape == (len(self.own),) and len(shared) <= width


@dataclass(frozen=True)
class Bayesian(Covariance):
    listed: int
    largest: LargestGroup | None
    satterthwaite: Satterthwaite | None
    variance_errors: VarianceErrors | None = None
    other_groups: OtherGroups | None = None

    kind, is_robust = "bayesian", False

    def __str__(self) -> str:
        return say("model-based, allowing for the smooths and random terms")

    def suits(self, spec: ModelSpec) -> bool:
        """Tell whether its parts have the shapes that a fit of this model would give them."""
        design, group = spec.design, self.largest
        own = design.width - design.before_largest
        if self.listed != len(spec.names) or (group is None) != (not own):
            return False
        lines = sum(
            (x.stop - x.start) // design.groups[x.group].size for x in design.spans if x.group
        )
        errors = self.variance_errors
        if errors and not errors.is_valid(lines, self.root.width):
            return False
        if self.other_groups and not (group and self.other_groups.is_valid(self.root.height)):
            return False
        return not group or (group.is_valid(*self.root.dense.shape) and group.roots[0].size == own)

    def record(self) -> dict[str, Any]:
        blank = dict.fromkeys(("cluster", "groups", "strata", "strata_count"))
        return {"kind": self.kind, **blank, "df": self.df}

    @cached_property
    def _listed_root(self) -> Floats:
        return self.root.dense[: self.listed]

    @cached_property
    def _listed_reference(self) -> Reference:
        return self._reference_of(self._listed_root)

    def _reference_of(self, root: Floats) -> Reference:
        return self.satterthwaite.each(root) if self.satterthwaite else Reference(self.df)

    def coefficient_reference(self) -> Reference:
        return self._listed_reference

    def coefficient_df(self) -> Floats | float:
        return self._listed_reference.df

    @property
    def has_own_df(self) -> bool:
        return bool(self.satterthwaite)

    def reference(self, columns: Integers, weights: Floats | None = None) -> Reference:
        """Some coefficients get lmerTest's. Combinations get the same whatever their units."""
        if not self.satterthwaite:
            return Reference(self.df)
        rows = self.root.rows(columns)
        if weights is not None:
            rows = self.satterthwaite.unit_free(weights @ rows)
        return self.satterthwaite.joint(rows)

    def standard_errors(self) -> Floats:
        return np.hypot.reduce(self._listed_root, axis=1, initial=0.0)

    def matrix(self) -> Floats:
        return self._listed_root @ self._listed_root.T

    def of_functions(self, values: Floats, gradients: Floats) -> Estimand:
        """A gradient in some levels' effects brings in their uncertainty."""
        height, group = self.root.height, self.largest
        root = self.root.after(np.pad(gradients, [(0, 0), (0, height)])[:, :height])
        noise, through_levels = [], sparse.csr_array((len(values), height))
        if group and gradients[:, height:].any():
            by_level = gradients[:, height:].reshape(len(values), len(group.roots), -1)
            present = np.flatnonzero(by_level.any(axis=(0, 1)))
            by_level = by_level[:, :, present]
            for line, own in zip(self._couplings(present), by_level.swapaxes(0, 1), strict=True):
                through_levels += sparse.csr_array(own) @ line
            root -= through_levels @ self._centred_root
            own = np.einsum("fjl,jkl->fkl", by_level, group.roots[:, :, present])
            noise.append(own.reshape(len(values), -1))
        if self.other_groups:
            direct = sparse.csr_array(gradients[:, :height])
            direct.resize(through_levels.shape)
            noise.append(self.other_groups.root(direct - through_levels))
        root = np.hstack([*noise, root])
        return Estimand(values, root, self._reference_of(root))

    def with_variances(self, estimand: Estimand, gradients: Floats) -> Estimand:
        """Add to `of_functions` the errors that come through the entries of `VarianceErrors`."""
        errors, root = self.variance_errors, estimand.root.copy()
        assert errors
        if errors.shared is not None:
            root[:, -len(errors.shared) :] += gradients @ errors.shared.T
        return replace(estimand, root=np.hstack([gradients @ errors.own.T, root]))

    @cached_property
    def _centred_root(self) -> Floats:
        assert self.largest
        centred, corner = self.root.dense.copy(), self.largest.centred_root
        if corner.size:
            centred[: len(corner), -corner.shape[1] :] = corner
        return centred

    def _couplings(self, levels: Integers) -> list[Any]:
        """Return those of some of the largest group's levels, as a sparse matrix for each line."""
        assert self.largest
        pattern = Pattern(self.largest.starts, self.largest.columns, self.root.height, False)
        return [pattern.matrix(line)[levels] for line in self.largest.coupling]

    def of_predictors(self, design: Matrix) -> Array:
        if not (group := self.largest):
            return super().of_predictors(design)
        if isinstance(design, Parallel):
            thresholds = self.root.dense[: design.own]
            return design.covariances(self.of_predictors, thresholds @ thresholds.T)
        assert isinstance(design, Grouped)
        own = np.einsum("jn,jkn->kn", design.values, group.roots[:, :, design.levels])
        variances = (own * own).sum(axis=0)
        for start in range(0, self.root.width, PANEL):
            part = self._at_rows(design, slice(start, start + PANEL))
            variances += (part * part).sum(axis=1)
        if self.other_groups:
            longest = int(np.diff(group.starts).max()) * len(group.roots)
            step = max(GRADIENT_ENTRIES // max(longest, 1), 1)
            for start in range(0, design.height, step):
                rows = slice(start, start + step)
                variances[rows] += self.other_groups.variances(self._gradients(design.select(rows)))
        return variances

    def _gradients(self, design: Matrix) -> Any:
        """Return how each row's predictor moves with the effects outside the largest group."""
        assert isinstance(design, Grouped)
        index, entries = entries_of(design.left)
        at = np.tile(np.arange(design.height), len(index)), index.ravel()
        gradients = sparse.csr_array((entries.ravel(), at), (design.height, self.root.height))
        for line, values in zip(self._couplings(design.levels), design.values, strict=True):
            gradients -= sparse.diags_array(values) @ line
        return gradients

    @property
    def has_df_by_row(self) -> bool:
        return bool(self.variance_errors and self.satterthwaite)

    def reference_of_predictors(self, design: Matrix) -> Reference:
        assert self.satterthwaite
        if isinstance(design, Parallel):  # that of the average predictor serves for all
            design = design.as_one(np.full((design.own, design.base.height), 1 / design.own))
        assert isinstance(design, Grouped)
        free = self._at_rows(design, slice(-self.satterthwaite.changes.shape[-1], None))
        errors = np.sqrt(self.of_predictors(design)).clip(1e-300)
        df, scale = self.satterthwaite.of_free(free / errors[:, None])
        return Reference(df.clip(None, self.df), scale)

    def _at_rows(self, design: Grouped, columns: slice) -> Floats:
        """Return how each row's predictor moves with some of the root's columns."""
        present, places = np.unique(design.levels, return_inverse=True)
        part = design.left.dot(np.ascontiguousarray(self.root.dense[:, columns]))
        for line, values in zip(self._couplings(present), design.values, strict=True):
            part = part - values[:, None] * (line @ self._centred_root[:, columns])[places]
        return np.asarray(part)


@dataclass(frozen=True, kw_only=True)
class BayesianSandwich(Bayesian):
    """The same with robust, clustered or survey errors. No test has more than their `df`."""

    sandwich: Covariance
    """Those errors, for the listed coefficients."""

    kind, is_robust = "bayesian sandwich", True

    def __str__(self) -> str:
        return str(self.sandwich)

    def heading(self) -> str:
        return str(self) if self.satterthwaite else self.sandwich.heading()

    def brief(self, title_of: Callable[[str], str]) -> str:
        return self.sandwich.brief(title_of)

    def record(self) -> dict[str, Any]:
        return self.sandwich.record()

    @property
    def settings(self) -> dict[str, Any]:
        return self.sandwich.settings

    @property
    def has_own_df(self) -> bool:
        return bool(self.satterthwaite) or self.sandwich.has_own_df

    @property
    def needs_rows(self) -> bool:
        return self.sandwich.needs_rows

    def without_rows(self) -> Covariance:
        return replace(self, sandwich=self.sandwich.without_rows())

    def of_functions(self, values: Floats, gradients: Floats) -> Estimand:
        estimand = super().of_functions(values, gradients)
        if self.satterthwaite:
            return estimand
        return replace(estimand, reference=self.sandwich.reference_of_functions(gradients))

    def _reference_of(self, root: Floats) -> Reference:
        df, scale = super()._reference_of(root)
        return Reference(np.minimum(df, self.df) if self.satterthwaite else df, scale)

    def coefficient_reference(self) -> Reference:
        if self.satterthwaite:
            return self._listed_reference
        return self.sandwich.coefficient_reference()

    def coefficient_df(self) -> Floats | float:
        return self.coefficient_reference().df

    def reference(self, columns: Integers, weights: Floats | None = None) -> Reference:
        if not self.satterthwaite:
            return self.sandwich.reference(columns, weights)
        df, scale = super().reference(columns, weights)
        return Reference(min(float(df), self.df), scale)
