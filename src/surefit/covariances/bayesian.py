"""The covariance of a model with smooths or random terms, which takes their penalty as a prior.

Its intervals allow for the bias that shrinking brings. `root` covers every column before those of
the largest random group, and the free coefficients depend only on its last columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers
from surefit.covariances.base import Covariance
from surefit.formula.design import Design
from surefit.inference.estimand import Estimand
from surefit.linalg.border import Pattern
from surefit.linalg.matrix import Grouped, Matrix
from surefit.linalg.root import PANEL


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
class Satterthwaite:
    """How uncertain the variances are, given that the strengths were estimated."""

    changes: Floats
    """For each independent error in the strengths, the free covariance's relative change."""
    dispersion_df: float

    def __call__(self, rows: Floats) -> Floats:
        """Return the degrees of freedom that go with some rows of a root."""
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
        free = rows[:, rows.shape[1] - self.changes.shape[-1] :]
        spread = (((free @ self.changes) * free).sum(axis=2) ** 2).sum(axis=0)
        return np.asarray(2 / (np.nan_to_num(spread) + 2 / self.dispersion_df))


@dataclass(frozen=True)
class Bayesian(Covariance):
    listed: int
    random_columns: tuple[int, int]
    """Where any other random terms start and stop."""
    largest: LargestGroup | None
    satterthwaite: Satterthwaite | None

    kind, is_robust = "bayesian", False

    def __str__(self) -> str:
        return "model-based, allowing for the penalties"

    def suits(self, design: Design) -> bool:
        """Tell whether its parts have the shapes that a fit of this design would give them."""
        group, own = self.largest, design.width - design.before_largest
        if self.listed != design.listed or (group is None) != (not own):
            return False
        return not group or (group.is_valid(*self.root.dense.shape) and group.roots[0].size == own)

    def record(self) -> dict[str, Any]:
        blank = dict.fromkeys(("cluster", "groups", "strata", "strata_count"))
        return {"kind": self.kind, **blank, "df": self.df}

    @cached_property
    def _listed_root(self) -> Floats:
        return self.root.dense[: self.listed]

    def coefficient_df(self) -> Floats | float:
        return self.satterthwaite(self._listed_root) if self.satterthwaite else self.df

    def standard_errors(self) -> Floats:
        return np.hypot.reduce(self._listed_root, axis=1, initial=0.0)

    def matrix(self) -> Floats:
        return self._listed_root @ self._listed_root.T

    def _estimand(self, values: Floats, root: Floats) -> Estimand:
        df = self.satterthwaite(root) if self.satterthwaite else self.df
        return Estimand(values, root, df, self.satterthwaite)

    def of_coefficients(self, values: Floats, columns: Integers) -> Estimand:
        return self._estimand(values[columns], self.root.rows(columns))

    def of_functions(self, values: Floats, gradients: Floats) -> Estimand:
        """The random effects are held, so that the errors are about the population of groups."""
        gradients = gradients[:, : self.root.height].copy()
        gradients[:, slice(*self.random_columns)] = 0.0
        return self._estimand(values, gradients @ self.root.dense[: gradients.shape[1]])

    def of_predictors(self, design: Matrix) -> Array:
        if not (group := self.largest):
            return self.root.variances(design)
        assert isinstance(design, Grouped)
        own = np.einsum("jn,jkn->kn", design.values, group.roots[:, :, design.levels])
        variances, root = (own * own).sum(axis=0), self.root.dense
        centred, corner = root.copy(), group.centred_root
        if corner.size:
            centred[: len(corner), -corner.shape[1] :] = corner
        present, places = np.unique(design.levels, return_inverse=True)
        pattern = Pattern(group.starts, group.columns, len(root))
        lines = [pattern.matrix(line)[present] for line in group.coupling]
        for start in range(0, root.shape[1], PANEL):
            part = design.left.dot(root[:, start : start + PANEL])
            for line, values in zip(lines, design.values, strict=True):
                part = part - values[:, None] * (line @ centred[:, start : start + PANEL])[places]
            variances += (part * part).sum(axis=1)
        return variances
