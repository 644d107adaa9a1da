"""What the user can say about the penalty."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

from surefit.errors import FormulaError, choose, option


@dataclass(frozen=True)
class ElasticNet:
    """Minimise deviance / (2 n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) / 2 * |b|^2).

    b are the coefficients of the standardised columns, without the intercept, and n is the total
    prior weight. Results are reported in the original units.

    Args:
        alpha: The strength, or `"cv"` to choose it by cross-validation.
        l1_ratio: 1 for the lasso, 0 for ridge, or between.
        standardize: If false, b are the coefficients in the original units.
        steps: How many values of alpha the path has. By default 100 for `"cv"`, else a few.
        folds: How many folds. Those of a classifier keep the classes' shares.
        groups: A column (for `fit_arrays`, an array) whose groups are each kept in one fold.
        rule: `"min"` for the least held-out deviance, or `"1se"` for the largest alpha that is
            within one standard error of it.
        seed: For dealing out the folds.
    """

    alpha: float | str = "cv"
    l1_ratio: float = 1.0
    _: KW_ONLY
    standardize: bool = True
    steps: int | None = None
    folds: int = 10
    groups: Any = None
    rule: str = "min"
    seed: int = 0

    def __post_init__(self) -> None:
        alpha, ratio = self.alpha, self.l1_ratio
        if not (self.validates or (isinstance(alpha, Real) and 0 < alpha < math.inf)):
            raise FormulaError(
                f"{option('alpha')} must be a positive number, or cv. For no penalty, leave it out."
            )
        if not (isinstance(ratio, Real) and 0 <= ratio <= 1):
            raise FormulaError(f"{option('l1_ratio')} must be from 0 (ridge) to 1 (lasso).")
        choose("rule", self.rule, ["min", "1se"])
        for name, least, most in ("steps", 2, 1000), ("folds", 2, 1000), ("seed", 0, 2**63):
            value = getattr(self, name)
            unset = name == "steps" and value is None
            if not (unset or (isinstance(value, Integral) and least <= int(value) <= most)):
                raise FormulaError(f"{option(name)} must be a whole number from {least} to {most}.")
        if self.groups is not None and not self.validates:
            raise FormulaError(f"{option('groups')} is for {option('alpha', 'cv')}.")

    @property
    def validates(self) -> bool:
        """Whether alpha is to be chosen."""
        return isinstance(self.alpha, str) and self.alpha == "cv"
