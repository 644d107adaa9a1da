"""Sandwich covariances, inverse(H) @ meat @ inverse(H), and the heteroscedasticity-consistent."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats
from surefit.covariances.base import Covariance
from surefit.covariances.model_based import inverse_information, residual_df
from surefit.engine.fusion import Fused
from surefit.engine.merge import Peak
from surefit.engine.rows import Block, Rows, weigh
from surefit.errors import DataError, FormulaError, option
from surefit.likelihoods.predictors import outer
from surefit.linalg import Root
from surefit.linalg.matrix import Bordered, Gram
from surefit.model_frame.frame import ModelFrame
from surefit.solvers.optimum import Optimum

HC = ("HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class Bread:
    """What every sandwich starts from. All but `sample` is in the optimum's basis."""

    sample: ModelFrame
    optimum: Optimum
    rows: Rows
    root: Root
    """Of the inverse information."""
    rank: int
    """How many coefficients and absorbed effects were estimated."""

    @classmethod
    def of(cls, sample: ModelFrame, optimum: Optimum) -> "Bread":
        if sample.nobs <= optimum.rank:
            raise DataError(
                "The model is saturated, so it has no residuals for robust errors to use."
            )
        return cls(
            sample,
            optimum,
            optimum.bind(sample.rows),
            inverse_information(sample, optimum),
            optimum.rank,
        )

    @property
    def derivatives(self) -> Callable[[Block], tuple[Array, ...]]:
        """A task that gives each row's score and information, with its weight."""
        likelihood, working = self.sample.spec.likelihood, self.optimum.working

        def formula(y: Array, prior: Array, eta: Array) -> tuple[Array, ...]:
            return tuple(weigh(each, prior) for each in likelihood.derivatives(y, eta))

        terms = Fused(formula, self.rows.compiled)
        return lambda block: terms(block.response, block.weights, block.predictor(working))

    @property
    def scores(self) -> Callable[[Block], Array]:
        derivatives = self.derivatives
        return lambda block: derivatives(block)[0]

    def around_whitened(self, meat: Floats) -> Root:
        """Return the sandwich's root, given the variance of the summed scores times `root`."""
        return self._finished(Root(self.root.times(self._meat_root(meat))))

    def around(self, meat: Gram) -> Root:
        """Return the sandwich's root, given a Gram matrix. A large factor stays eliminated."""
        root = self.root
        if not root.positions.size:
            return self.around_whitened(root.dense.T @ np.asarray(meat) @ root.dense)
        meat = Bordered.of(meat, root.positions)
        own, others = np.sqrt(meat.entries), root.dense[meat.outer]
        coupling = meat.border[:, meat.inner] / np.where(own > 0, own, 1.0)
        rest = others.T @ (meat.border[:, meat.outer] - coupling @ coupling.T) @ others
        first = root.dense[meat.inner].T * own + others.T @ coupling
        mixing = np.ascontiguousarray(np.hstack([first, self._meat_root(rest)]))
        return self._finished(Root(root.dense, root.positions, root.diagonal**2 * own, mixing))

    @property
    def typical_variance(self) -> float:
        return self.optimum.measures.pearson / self.sample.nobs

    def _meat_root(self, meat: Floats) -> Floats:
        values, vectors = np.linalg.eigh(meat)
        kept = values > max(1e-14 * values.max(initial=0), 1e-18 * self.typical_variance)
        return vectors[:, kept] * np.sqrt(values[kept]) if kept.any() else 0 * vectors[:, :1]

    def _finished(self, root: Root) -> Root:
        robust, plain = (self.optimum.basis.raw_root(each) for each in (root, self.root))
        # A variance that is zero by construction must not pass for a tiny one.
        zero = robust.row_lengths() < 1e-9 * math.sqrt(self.typical_variance) * plain.row_lengths()
        return robust.without_rows(zero).scaled(1.0)


@dataclass(frozen=True)
class Heteroscedastic(Covariance):
    """Each row has a variance of its own."""

    variant: str
    kind = "sandwich"

    @classmethod
    def estimate(cls, bread: Bread, variant: str) -> "Heteroscedastic":
        sample, rank = bread.sample, bread.rank
        if sample.spec.likelihood.has_classes and variant in ("HC2", "HC3"):
            raise FormulaError(
                f"{variant} needs one leverage per row. With several classes, use HC0 or HC1."
            )
        scale = math.sqrt(sample.nobs / (sample.nobs - rank)) if variant == "HC1" else 1.0
        root = bread.around(row_meat(bread, variant)).scaled(scale)
        return cls(root, residual_df(sample, rank), variant)

    def __str__(self) -> str:
        return f"robust ({self.variant})"

    def heading(self) -> str:
        return str(self)

    def record(self) -> dict[str, Any]:
        record = super().record()
        return record | {"kind": record.pop("variant")}


def row_meat(bread: Bread, variant: str = "HC0") -> Gram:
    """Add up the squares of the rows' scores, adjusted for their leverage if that is asked."""
    power = {"HC2": 1, "HC3": 2}.get(variant)
    derivatives = bread.derivatives
    root = bread.root

    def squares(block: Block) -> Array:
        return weigh(outer(derivatives(block.single())[0]), block.repeats)

    def leverage(block: Block, of_effects: Array = 0.0) -> Array:
        return derivatives(block.single())[1] * (root.variances(block.design) + of_effects)

    def task(block: Block, of_effects: Array = 0.0) -> tuple[Gram, Peak]:
        hat = leverage(block, of_effects)
        return block.design.information(squares(block) / (1 - hat) ** power), Peak(hat.max())

    if not power:
        return bread.rows.run(lambda block: block.design.information(squares(block)))
    if within := bread.optimum.within:
        of_effects = within.variances(bread.rows, variant)
        meat, highest = bread.rows.run_beside(of_effects, task)
    else:
        meat, highest = bread.rows.run(task)
    if highest > FULL_LEVERAGE:
        each = bread.rows.run_beside(of_effects, lambda *x: [leverage(*x)]) if within else None
        hat = np.concatenate(each) if each else bread.rows.collect(leverage)
        row = bread.sample.locate(int(np.argmax(hat > FULL_LEVERAGE)))
        raise DataError(
            f"{variant} does not exist here: {row} has leverage 1, as the only row of a level "
            f"does. {option('cov', 'HC1')} exists, but is far too small for that level's own "
            "coefficient. Merging the level with another assumes that they have the same effect."
        )
    return meat
