"""Sandwich covariances: heteroscedasticity-consistent, and clustered."""

from dataclasses import dataclass, replace

import numpy as np

from surefit.arrays import Array, Floats, Integers, to_numpy
from surefit.data import Numbers
from surefit.errors import DataError, option, quote
from surefit.families import Likelihood
from surefit.passes.rows import Block, Rows
from surefit.passes.sample import Sample
from surefit.passes.sums import leverages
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
    if not freedom:
        raise DataError(
            f"The model is saturated, so it has no residuals for {option('cov')} to use."
        )
    if isinstance(cov, Cluster):
        codes = _cluster_codes(sample, cov.column)
        groups = int(codes.max()) + 1
        meat = _clustered_meat(rows, likelihood, optimum, codes) * groups / (groups - 1)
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


def _scores(block: Block, likelihood: Likelihood, optimum: Optimum) -> tuple[Array, Array]:
    eta = block.predictor(optimum.working)
    score, information = likelihood.family.derivatives(block.response, eta, likelihood.link)
    return block.weigh(score), block.weigh(information)


def _row_meat(sample: Sample, rows: Rows, optimum: Optimum, kind: str) -> Floats:
    power = {"HC2": 1, "HC3": 2}.get(kind)

    def task(block: Block) -> tuple[Floats, list[Array]]:
        score, information = _scores(block, sample.recipe.likelihood, optimum)
        if not power:
            return block.design.gram(score * score), []
        hat = leverages(block.design, information, optimum.factor.root)
        return block.design.gram(score * score / (1 - hat) ** power), [
            to_numpy(hat > FULL_LEVERAGE)
        ]

    meat, exact = rows.run(task)
    if exact and (flags := np.concatenate(exact)).any():
        where = sample.frame.table.locate(sample.positions[np.argmax(flags)])
        raise DataError(
            f"{kind} does not exist here: {where} has leverage 1, as the only row of a level does. "
            f"Merge that level, or use {option('cov', 'HC1')}."
        )
    return meat


def _cluster_codes(sample: Sample, name: str) -> Integers:
    column = sample.frame.columns[name]
    labels = column.as_labels() if isinstance(column, Numbers) else column
    codes = np.unique(labels.codes[sample.positions], return_inverse=True)[1]
    if not codes.any():
        raise DataError(f"Clustering needs two groups or more, but {quote(name)} has one.", [name])
    return codes


def _clustered_meat(
    rows: Rows, likelihood: Likelihood, optimum: Optimum, codes: Integers
) -> Floats:
    """Go through the rows group by group, so that no table of all the groups' sums is needed."""
    order, root = np.argsort(codes, kind="stable"), optimum.factor.root
    grouped = replace(rows.take(order), block_rows=min(rows.block_rows, 2**21 // rows.width))

    def task(block: Block, groups: Array) -> tuple[Floats, list[tuple[int, Floats]]]:
        scores = to_numpy(block.design.dot(root) * _scores(block, likelihood, optimum)[0][:, None])
        groups = to_numpy(groups)
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        sums = np.add.reduceat(scores, starts)
        # The first and last group may go on in another block.
        ends = [(int(groups[starts[k]]), sums[k].copy()) for k in {0, len(starts) - 1}]
        return sums[1:-1].T @ sums[1:-1], ends

    meat, ends = grouped.run_beside(codes[order], task)
    totals: dict[int, Floats] = {}
    for group, part in ends:
        totals[group] = totals.get(group, 0) + part
    joined = np.array(list(totals.values()))
    return meat + joined.T @ joined
