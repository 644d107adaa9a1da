"""Sandwich covariances: heteroscedasticity-consistent, and clustered."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surefit.arrays import Array, Floats
from surefit.errors import DataError, FormulaError, option, quote
from surefit.families import Likelihood
from surefit.families.lines import outer
from surefit.inference.clusters import clustered_meat
from surefit.passes.rows import Block, Rows
from surefit.passes.sample import Sample
from surefit.passes.sums import leverages
from surefit.runners.merge import Peak
from surefit.solve.optimum import Optimum

KINDS = ("HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class Cluster:
    """Standard errors that allow any correlation among rows with the same value in `column`.

    For `fit_arrays`, `column` is an array of group labels.
    """

    column: str


@dataclass(frozen=True)
class Errors:
    """Which covariance the standard errors come from."""

    kind: str = "model"
    cluster: str | None = None
    groups: int | None = None

    @property
    def is_robust(self) -> bool:
        return self.kind != "model"

    def __str__(self) -> str:
        if self.cluster is None:
            return f"robust ({self.kind})" if self.is_robust else "model-based"
        return f"clustered by {quote(self.cluster)} ({self.groups or 0:,} groups)"


def sandwich(sample: Sample, optimum: Optimum, cov: str | Cluster) -> tuple[Floats, Errors]:
    """Return a root of inverse(H) @ meat @ inverse(H), where H is the expected information."""
    rows, likelihood, root = (
        optimum.basis.bind(sample.rows),
        sample.recipe.likelihood,
        optimum.factor.root,
    )
    height, freedom = rows.height, rows.height - root.shape[1]
    if likelihood.family.lines and cov in ("HC2", "HC3"):
        raise FormulaError(
            f"{cov} needs one leverage per row. For a multinomial fit, use HC0 or HC1."
        )
    if freedom <= 0:
        raise DataError(
            f"The model is saturated, so it has no residuals for {option('cov')} to use."
        )
    if isinstance(cov, Cluster):
        meat, groups = clustered_meat(rows, partial(_scores, likelihood, optimum.working), root)
        if groups < 2:
            name = quote(cov.column)
            raise DataError(
                f"Clustering needs two groups or more, but {name} has one.", [cov.column]
            )
        meat *= groups / (groups - 1)
        meat *= (height - 1) / freedom if likelihood.is_least_squares else 1
        errors = Errors("cluster", cov.column, groups)
    else:
        meat = root.T @ _row_meat(sample, rows, optimum, cov) @ root
        meat *= height / freedom if cov == "HC1" else 1
        errors = Errors(cov)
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


def _scores(likelihood: Likelihood, working: Floats, block: Block) -> tuple[Array, Array]:
    eta = block.predictor(working)
    score, information = likelihood.family.derivatives(block.response, eta, likelihood.link)
    return block.weigh(score), block.weigh(information)


def _row_meat(sample: Sample, rows: Rows, optimum: Optimum, kind: str) -> Floats:
    power, root = {"HC2": 1, "HC3": 2}.get(kind), optimum.factor.root
    scores = partial(_scores, sample.recipe.likelihood, optimum.working)

    def task(block: Block) -> tuple[Floats, Peak]:
        score, information = scores(block)
        if not power:
            return block.design.gram(outer(score)), Peak(0.0)
        hat = leverages(block.design, information, root)
        return block.design.gram(score * score / (1 - hat) ** power), Peak(hat.max())

    meat, highest = rows.run(task)
    if highest > FULL_LEVERAGE:
        full = rows.collect(lambda b: leverages(b.design, scores(b)[1], root) > FULL_LEVERAGE)
        raise DataError(
            f"{kind} does not exist here: {sample.locate(int(np.argmax(full)))} has leverage 1, as "
            f"the only row of a level does. Merge that level, or use {option('cov', 'HC1')}."
        )
    return meat
