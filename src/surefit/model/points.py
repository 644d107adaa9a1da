"""A scorecard: the points that each term gives a row, and the terms that cost it most."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.errors import FormulaError, option
from surefit.formula.design import Design
from surefit.model.contributions import columns_by_term, spans_by_term, term_names
from surefit.model.sketch import Sketch
from surefit.model_frame.labels import TIMES, Labeller
from surefit.model_frame.spec import ModelSpec

BASE = "Base"
ROUNDING = 1e-9
"""A term that adds no more than this above its mean costs nothing."""


@dataclass(frozen=True)
class Points:
    """The scale of a scorecard. A score falls as the event gets likelier."""

    base_score: float = 600
    base_odds: float = 50
    double_odds: float = 20
    whole_points: bool = False
    """Whether the base and each term's points are rounded, so that the score is their sum."""
    at_base: dict[str, float] = field(default_factory=dict)
    """What each term adds to the log odds where it gives no points."""

    def __post_init__(self) -> None:
        is_finite = math.isfinite(self.base_score + self.base_odds + self.double_odds)
        if not (is_finite and self.base_odds > 0 and self.double_odds != 0):
            raise FormulaError(
                "A scorecard needs positive base_odds, and double_odds that is not 0."
            )

    @property
    def slope(self) -> float:
        """The points for one unit of the log odds."""
        return -self.double_odds / math.log(2)

    def of_term(self, label: str, log_odds: Any) -> Any:
        return self._rounded(self.unrounded(label, log_odds))

    def unrounded(self, label: str, log_odds: Any) -> Any:
        return self.slope * (log_odds - self.at_base.get(label, 0.0))

    def of_base(self, intercept: float) -> float:
        at_even_odds = self.base_score - self.double_odds * math.log2(self.base_odds)
        log_odds = intercept + sum(self.at_base.values())
        return float(self._rounded(at_even_odds + self.slope * log_odds))

    def _rounded(self, points: Any) -> Any:
        return (
            np.floor(points + 0.5) if self.whole_points else points
        ) + 0.0  # which turns -0 into 0

    def of_rows(self, spec: ModelSpec, terms: Floats) -> Floats:
        """Turn the columns of `terms_of` into those of `point_names`."""
        columns = dict(zip(term_names(spec), terms.T, strict=True))
        intercept = columns.pop("Intercept", np.zeros(len(terms)))
        is_known = np.isfinite(terms).all(axis=1)
        base = self.of_base(float(intercept[is_known][0])) if is_known.any() else math.nan
        own = (self.of_term(label, values) for label, values in columns.items())
        return np.column_stack([np.where(is_known, base, np.nan), *own])


def point_names(spec: ModelSpec) -> list[str]:
    """Name the columns that add up to a row's score."""
    if spec.likelihood.link.name != "logit" or spec.risk:
        raise FormulaError(
            f"Points are log odds on another scale, so they need {option('family', 'binomial')} "
            f"with the logit link. For other models there is {option('kind', 'terms')}."
        )
    return [BASE, *(name for name in term_names(spec) if name != "Intercept")]


@dataclass(frozen=True)
class Reasons:
    """Ranks the variables by how far they raise a row's prediction above the training rows'."""

    top: int
    terms: dict[str, list[str]]
    """By each reason's name, the terms that read its columns, such as x and its square."""
    means: dict[str, float]
    """By the same names, what those terms add to the linear predictor on average."""
    sign: int
    """-1 where the mean falls as the linear predictor rises."""

    @classmethod
    def of(cls, spec: ModelSpec, sketch: Sketch, top: int) -> "Reasons":
        if not (type(top) is int and 1 <= top <= 100):
            raise FormulaError(f"{option('top')} takes a whole number from 1 to 100.")
        columns, labeller = columns_by_term(spec.design), Labeller(spec)
        if spec.likelihood.has_classes or not sketch.means.keys() >= columns.keys():
            raise FormulaError(
                "Reasons need one linear predictor, and training rows that have a finite one."
            )
        names, terms = dict[frozenset[str], str](), dict[str, list[str]]()
        for label, own in _with_interactions(spec.design, columns).items():
            if own:
                name = names.setdefault(frozenset(own), TIMES.join(map(labeller.column, own)))
                terms.setdefault(name, []).append(label)
        means = {name: sum(sketch.means[x] for x in own) for name, own in terms.items()}
        return cls(top, terms, means, -1 if spec.likelihood.link.is_decreasing else 1)

    @property
    def columns(self) -> list[str]:
        return [f"reason_{k + 1}" for k in range(self.top)]

    def of_rows(self, spec: ModelSpec, terms: Floats) -> Any:
        """Name each row's reasons, the costliest first. None stands where it has no more."""
        columns = dict(zip(term_names(spec), terms.T, strict=True))
        costs = np.zeros((len(terms), len(self.terms) + self.top))
        for own, (name, labels) in zip(costs.T, self.terms.items(), strict=False):
            own[:] = self.sign * (sum(columns[x] for x in labels) - self.means[name])
        order = np.argsort(-costs, axis=1, kind="stable")[:, : self.top]
        is_cost = np.take_along_axis(costs, order, 1) > ROUNDING
        return np.array([*self.terms, None], object)[np.where(is_cost, order, -1)]


def _with_interactions(design: Design, columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Give the terms that interact all of each other's columns.

    How they divide their sum depends on the reference levels and the zeros of the numbers. That
    is not so for found pairs, which are centred.
    """
    sets: list[set[str]] = []
    for label, (span, *_) in spans_by_term(design).items():
        if len(span.term) > 1 and not (span.group or design.is_found(span.term)):
            whole = set(columns[label]).union(*(x for x in sets if x.intersection(columns[label])))
            sets = [*(x for x in sets if not x & whole), whole]
    joined = dict(columns)
    for whole in sets:
        within = (label for label, own in columns.items() if own and whole.issuperset(own))
        joined |= {label: [x for x in design.roles if x in whole] for label in within}
    return joined
