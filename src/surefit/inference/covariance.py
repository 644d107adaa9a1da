"""Sandwich covariances: heteroscedasticity-consistent, and clustered."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from surefit.arrays import Array, Floats
from surefit.errors import DataError, FormulaError, option, quote
from surefit.families import Likelihood
from surefit.families.lines import outer
from surefit.inference.clusters import Scores, cluster_totals
from surefit.inference.survey import survey_meat
from surefit.passes.rows import Block, Rows, weigh
from surefit.passes.sample import Sample
from surefit.passes.sums import leverages
from surefit.passes.weights import SAMPLING
from surefit.runners.merge import Peak
from surefit.solve.optimum import Optimum

KINDS = ("HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class Cluster:
    """Standard errors that allow any correlation among rows with the same value in `column`.

    Tests and intervals use t on the number of clusters less the number of strata, or less one.

    Args:
        column: The column that names each row's cluster. Without it each row is its own.
        strata: The column that names the strata of a survey, within which clusters were drawn.

    For `fit_arrays`, each is an array of labels.

    Example:
        >>> import surefit
        >>> rows = {"y": [1, 2, 4, 7, 8, 9], "firm": list("aabbcc")}
        >>> surefit.fit("y ~ 1", rows, cov=surefit.Cluster("firm")).p_values.round(3).tolist()
        [0.126]
    """

    column: Any = None
    _: KW_ONLY
    strata: Any = None

    def __post_init__(self) -> None:
        if self.column is None and self.strata is None:
            raise FormulaError("Cluster needs a column, or strata=.")


@dataclass(frozen=True)
class Errors:
    """Which covariance the standard errors come from."""

    kind: str = "model"
    cluster: str | None = None
    groups: int | None = None
    strata: str | None = None
    strata_count: int | None = None

    @property
    def is_robust(self) -> bool:
        return self.kind != "model"

    def __str__(self) -> str:
        if self.cluster is not None:
            text = f"clustered by {quote(self.cluster)} ({self.groups or 0:,} groups)"
        else:
            names = {"model": "model-based", "survey": "design-based"}
            text = names.get(self.kind, f"robust ({self.kind})")
        if self.strata is None:
            return text
        return f"{text} within strata of {quote(self.strata)} ({self.strata_count or 0:,})"

    def degrees_of_freedom(self, sample: Sample, rank: int) -> float:
        """Return those of the t distribution for tests and intervals: infinite for the normal."""
        recipe, strata = sample.recipe, self.strata_count or 1
        if self.groups is not None:
            return float(self.groups - strata)
        if self.kind == "survey":
            return float(sample.nobs - math.ceil(rank / recipe.lines) - (strata - 1))
        if recipe.likelihood.family.estimates_dispersion:
            return float(sample.nobs - rank)
        return math.inf


def sandwich(sample: Sample, optimum: Optimum, kind: str) -> tuple[Floats, Errors]:
    """Return a root of inverse(H) @ meat @ inverse(H), where H is the expected information.

    `kind` is one of `KINDS`, or "survey" for whatever clusters and strata the sample has.
    """
    rows, root = optimum.basis.bind(sample.rows), optimum.factor.root
    likelihood, height = sample.recipe.likelihood, sample.nobs
    if likelihood.family.lines and kind in ("HC2", "HC3"):
        raise FormulaError(
            f"{kind} needs one leverage per row. For a multinomial fit, use HC0 or HC1."
        )
    if height <= root.shape[1]:
        raise DataError("The model is saturated, so it has no residuals for robust errors to use.")
    derivatives = partial(_derivatives, likelihood, optimum.working)
    if kind in KINDS:
        meat, errors = (
            root.T @ _row_meat(sample, rows, derivatives, root, kind) @ root,
            Errors(kind),
        )
        meat *= height / (height - root.shape[1]) if kind == "HC1" else 1
    else:
        meat, errors = grouped_meat(sample, rows, lambda block: derivatives(block)[0], root)
    if not errors.degrees_of_freedom(sample, root.shape[1]) > 0:
        raise DataError(
            "The rows used leave no degrees of freedom for design-based errors. Merge some strata."
        )
    values, vectors = np.linalg.eigh(meat)
    typical = optimum.measures.pearson / height
    values[values < max(1e-14 * values.max(initial=0), 1e-18 * typical)] = 0.0
    plain = optimum.basis.to_raw(root)
    robust = plain @ (vectors * np.sqrt(values))
    # A variance that is zero by construction must not pass for a tiny one.
    robust[np.linalg.norm(robust, axis=1) < 1e-9 * typical**0.5 * np.linalg.norm(plain, axis=1)] = (
        0.0
    )
    if errors.cluster is not None and typical and plain.any() and not robust.any():
        raise DataError(
            f"The model fits each group of {quote(errors.cluster)} exactly on average, so "
            "clustering by it leaves no variation to measure. Cluster by finer groups.",
            [errors.cluster],
        )
    return robust, errors


def grouped_meat(sample: Sample, rows: Rows, scores: Scores, root: Floats) -> tuple[Floats, Errors]:
    """Return the variance of the summed scores times `root`, under clusters or a survey design."""
    recipe = sample.recipe
    cluster, strata = recipe.extras.cluster, recipe.extras.strata
    if strata is not None or recipe.weighting.kind == SAMPLING:
        meat, groups, count = survey_meat(sample, rows, scores, root)
    else:
        meat, groups, count = np.zeros((root.shape[1],) * 2), 0, 1
        for _, sums in cluster_totals(rows, scores, root):
            meat, groups = meat + sums.T @ sums, groups + len(sums)
        meat *= groups / max(groups - 1, 1)
        if recipe.likelihood.is_least_squares:
            meat *= (sample.nobs - 1) / (sample.nobs - root.shape[1])
    strata_count = None if strata is None else count
    if cluster is None:
        return meat, Errors("survey", None, None, strata, strata_count)
    if groups < 2:
        raise DataError(
            f"Clustering needs two groups or more, but {quote(cluster)} has one.", [cluster]
        )
    return meat, Errors("cluster", cluster, groups, strata, strata_count)


def _derivatives(likelihood: Likelihood, working: Floats, block: Block) -> tuple[Array, Array]:
    """Return each row's score and information, with its weight."""
    eta = block.predictor(working)
    score, information = likelihood.family.derivatives(block.response, eta, likelihood.link)
    return block.weigh(score), block.weigh(information)


def _row_meat(
    sample: Sample,
    rows: Rows,
    derivatives: Callable[[Block], tuple[Array, Array]],
    root: Floats,
    kind: str,
) -> Floats:
    power = {"HC2": 1, "HC3": 2}.get(kind)

    def task(block: Block) -> tuple[Floats, Peak]:
        score, information = derivatives(block.single())
        squares = weigh(outer(score), block.repeats)
        if not power:
            return block.design.gram(squares), Peak(0.0)
        hat = leverages(block.design, information, root)
        return block.design.gram(squares / (1 - hat) ** power), Peak(hat.max())

    def is_full(block: Block) -> Array:
        return leverages(block.design, derivatives(block.single())[1], root) > FULL_LEVERAGE

    meat, highest = rows.run(task)
    if highest > FULL_LEVERAGE:
        full = rows.collect(is_full)
        raise DataError(
            f"{kind} does not exist here: {sample.locate(int(np.argmax(full)))} has leverage 1, as "
            f"the only row of a level does. Merge that level, or use {option('cov', 'HC1')}."
        )
    return meat
