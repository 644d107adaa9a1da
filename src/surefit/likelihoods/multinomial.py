"""Multinomial logistic regression: each class but the first has its own coefficients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats, Integers, namespace
from surefit.errors import DataError, listing, quote
from surefit.families.multinomial import class_covariance, log_odds_of, odds_of, sum_of_others
from surefit.likelihoods.classes import ClassLikelihood
from surefit.linalg.matrix import Matrix, Stacked
from surefit.sql.arithmetic import Arithmetic
from surefit.wording import quoted, say, some_of


class MultinomialLikelihood(ClassLikelihood):
    """Each eta is the log odds of a class against the first."""

    takes_offset = False
    is_stacked = True

    @property
    def df_per_row(self) -> int:
        return self.n_predictors

    @property
    def title(self) -> str:
        return "Multinomial logistic regression"

    def arranged(self, levels: list[Any], reference: int, is_ordered: bool, text: str) -> list[Any]:
        if any(isinstance(level, float) for level in levels):
            raise DataError(
                f"The response {quote(text)} has the values {listing(levels, 4)}, but a "
                "multinomial one is labels or whole numbers."
            )
        return [levels[reference], *levels[:reference], *levels[reference + 1 :]]

    def describe(self, classes: Sequence[object]) -> str:
        return say("{}, each against {}", some_of(classes[1:], 12), quoted(classes[0]))

    def expand(self, design: Matrix, intercept: bool) -> Matrix:
        return Stacked(design, self.n_predictors)

    def coefficient_names(self, columns: list[str], classes: Sequence[object]) -> list[str]:
        return [f"{label}:{name}" for label in classes[1:] for name in columns]

    def predictor_names(self, classes: Sequence[object]) -> list[str]:
        return list(map(str, classes[1:]))

    def link_scale(self, eta: Floats) -> Floats:
        return eta

    def predictors_for(self, shares: Floats) -> Floats:
        return self.family.natural_parameter(shares)

    def mean(self, eta: Array) -> Array:
        odds = namespace(eta).exp(log_odds_of(eta))
        return odds / odds.sum(0)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return self.deviance_at(y, list(eta))

    def deviance_at(self, y: Array, etas: Sequence[Array]) -> Array:
        """The other classes' odds are added up apart, so that a tiny deviance keeps its digits."""
        xp, highest = namespace(y), functools.reduce(namespace(y).maximum, etas).clip(0.0)
        own, others = -highest, xp.where(y == 0, 0.0, xp.exp(-highest))
        for k, eta in enumerate(etas, 1):
            own = xp.where(y == k, eta - highest, own)
            others = others + xp.where(y == k, 0.0, xp.exp(eta - highest))
        return 2 * (xp.log1p(others + xp.expm1(own)) - own)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        _, odds, others = odds_of(eta)
        total, seen = odds.sum(0), self.indicators(y)[1:]
        chances, complements = odds[1:] / total, others[1:] / total
        return seen * complements - (1 - seen) * chances, class_covariance(chances, complements)

    def correct(self, y: Array, eta: Array) -> Array:
        return (log_odds_of(eta).argmax(0) == y) + 0 * y

    def rough_score(self, y: Array, eta: Array) -> Array:
        return namespace(eta).stack(self.rough_scores(y, list(eta)))

    def rough_scores(self, y: Array, etas: Sequence[Array]) -> list[Array]:
        xp = namespace(y)
        highest = functools.reduce(xp.maximum, etas).clip(0.0)
        odds = [xp.exp(eta - highest) for eta in etas]
        share = 1 / sum(odds, xp.exp(-highest))
        return [xp.where(y == k, 1 - own * share, -own * share) for k, own in enumerate(odds, 1)]

    def _log_gradient(self, k: int, chances: Floats) -> Floats:
        gradient = -chances
        gradient[k] = sum_of_others(chances)[k]
        return gradient[1:]

    def class_gradient(self, k: int, eta: Floats) -> Floats:
        chances = self.mean(eta)
        return chances[k] * self._log_gradient(k, chances)

    def class_curvature(self, k: int, eta: Floats, move: Floats) -> Floats:
        chances = self.mean(eta)
        own = self._log_gradient(k, chances)
        above_average = move - (chances[1:] * move).sum(0)
        return chances[k] * (own * (own * move).sum(0) - chances[1:] * above_average)

    def rivals(self) -> Integers:
        classes = np.arange(self.family.classes)
        return np.array([np.delete(classes, k) for k in classes])

    def contrasts(self) -> Floats:
        by_class = np.eye(self.family.classes)[:, 1:]
        return by_class[:, None] - by_class[self.rivals()]

    def class_sql(self, k: int, sql: Arithmetic, combination: Callable[[Floats], str]) -> str:
        odds = (sql.clamped_exp(combination(-contrast)) for contrast in self.contrasts()[k])
        return f"1 / {sql.join('+', ['1e0', *odds])}"
