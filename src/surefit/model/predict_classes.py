"""Predictions of a multinomial model, which have a column for each class."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from surefit.arrays import Floats, to_numpy
from surefit.families.multinomial import odds_of
from surefit.inference.distributions import critical_value
from surefit.model.model import Model
from surefit.model.predict import Scored
from surefit.passes.sums import predictor_covariances


def scorer(model: Model) -> type[Scored]:
    """Return the class that scores this model."""
    return ScoredClasses if model.recipe.likelihood.family.lines else Scored


class ScoredClasses(Scored):
    """`eta` has a column for each class but the first."""

    @cached_property
    def eta(self) -> Floats:
        empty = np.empty((0, self.model.recipe.lines))
        return self.spread(self._linear_predictor(self.rows) if self.rows.height else empty)

    @cached_property
    def _covariances(self) -> Floats:
        root, lines = self.model.root, self.model.recipe.lines
        if not self.rows.height:
            return np.full((self.table.height, lines, lines), np.nan)
        return self.collect(lambda block: to_numpy(predictor_covariances(block, root)).T)

    @cached_property
    def se(self) -> Floats:
        return np.sqrt(np.einsum("nkk->nk", self._covariances)) + 0 * self.eta

    def means(self) -> Floats:
        return self.model.recipe.likelihood.link.mean(self.eta.T).T

    def classes(self) -> Any:
        means = self.means()
        return self._labels(np.nan_to_num(means).argmax(axis=1), np.isnan(means[:, 0]))

    def band(self, level: float) -> tuple[Floats, Floats]:
        """Return Wald's interval for each class's log odds against all the others, carried over."""
        logs, odds, others = odds_of(self.eta.T)
        reach = np.empty_like(logs)
        for k in range(len(logs)):
            slopes = -odds / others[k].clip(1e-300)
            slopes[k] = 1.0
            variances = np.einsum("jn,njk,kn->n", slopes[1:], self._covariances, slopes[1:])
            reach[k] = critical_value(level, self.model.df) * np.sqrt(variances.clip(0))
        centre = logs - np.log(others)
        return expit(centre - reach).T, expit(centre + reach).T
