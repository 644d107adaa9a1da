"""The record of a path of penalties."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Validation:
    """The held-out deviance per unit of weight at each alpha, and its standard error."""

    folds: int
    rule: str
    deviances: list[float]
    errors: list[float]


@dataclass(frozen=True)
class Shrinkage:
    """An elastic net's settings, and its path."""

    alpha: float
    l1_ratio: float
    standardize: bool
    alphas: list[float]
    nonzero: list[int]
    deviances: list[float]
    paths: dict[str, list[float]]
    """The larger coefficients at each alpha."""
    costs: list[float]
    """What each of those is multiplied by in the penalty."""
    validation: Validation | None
