"""What the user can say about the penalty."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from surefit.errors import FormulaError, choose, option


@dataclass(frozen=True)
class PathSettings:
    """The fields of `ElasticNet`, which describes them."""

    alpha: Any = "cv"
    l1_ratio: float = 1.0
    _: KW_ONLY
    standardize: bool = True
    steps: int | None = None
    folds: Any = 10
    groups: Any = None
    rule: Literal["min", "1se"] = "min"
    seed: int = 0
    unpenalised: Any = ()

    def __post_init__(self) -> None:
        ratio, names = self.l1_ratio, self.unpenalised
        alphas = np.ravel(np.array(self.alpha, object)).tolist()
        are_positive = all(isinstance(x, Real) and 0 < float(x) < math.inf for x in alphas)
        if not alphas or not (are_positive or alphas == ["cv"]):
            raise FormulaError(
                f"{option('alpha')} must be a positive number, a list of them, or cv. For no "
                "penalty, leave it out."
            )
        if np.ndim(self.alpha):
            falling = tuple(sorted(set(map(float, alphas)), reverse=True))
            object.__setattr__(self, "alpha", falling if falling[1:] else falling[0])
        object.__setattr__(
            self, "unpenalised", (names,) if isinstance(names, str) else tuple(names)
        )
        if not (isinstance(ratio, Real) and 0 <= ratio <= 1):
            raise FormulaError(f"{option('l1_ratio')} must be from 0 (ridge) to 1 (lasso).")
        choose("rule", self.rule, ["min", "1se"])
        for name, least, most in ("steps", 2, 1000), ("folds", 2, 1000), ("seed", 0, 2**63):
            value = getattr(self, name)
            unset = value is None if name == "steps" else name == "folds" and self.has_own_folds
            if not (unset or (isinstance(value, Integral) and least <= int(value) <= most)):
                raise FormulaError(f"{option(name)} must be a whole number from {least} to {most}.")
        if self.groups is not None and not self.validates:
            raise FormulaError(f"{option('groups')} is for {option('alpha', 'cv')}.")
        if self.has_own_folds and (self.groups is not None or not self.validates):
            raise FormulaError(
                f"Folds of your own are for {option('alpha', 'cv')}, and take no "
                f"{option('groups')}."
            )

    @property
    def has_own_folds(self) -> bool:
        return isinstance(self.folds, str) or np.ndim(self.folds) > 0

    @property
    def dealt_by(self) -> Any:
        """The column that decides which rows share a fold, if there is one."""
        return self.folds if self.has_own_folds else self.groups

    @property
    def validates(self) -> bool:
        """Whether alpha is to be chosen."""
        return isinstance(self.alpha, str | tuple)
