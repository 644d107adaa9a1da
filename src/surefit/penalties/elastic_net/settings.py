"""What the user can say about the penalty."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

from surefit.errors import FormulaError, choose, option


@dataclass(frozen=True)
class PathSettings:
    """The fields of `ElasticNet`, which describes them."""

    alpha: float | Literal["cv"] = "cv"
    l1_ratio: float = 1.0
    _: KW_ONLY
    standardize: bool = True
    steps: int | None = None
    folds: int = 10
    groups: Any = None
    rule: Literal["min", "1se"] = "min"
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
