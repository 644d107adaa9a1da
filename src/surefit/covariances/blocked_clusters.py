"""Noticing clusters that the model compares within small blocks, as in a pair-matched trial.

The blocks' effects take up much of the clusters' variation. For a treatment that is given to whole
clusters, pairs leave the default clustered variance half of what it should be.
"""

from collections.abc import Iterator

import numpy as np

from surefit.arrays import Floats, Integers
from surefit.covariances.base import Covariance
from surefit.covariances.cluster_sums import cluster_totals
from surefit.engine.rows import Block
from surefit.formula.terms.grouping import Grouping
from surefit.model_frame.cluster_counts import clusters_by_level, values_of_factor
from surefit.model_frame.frame import ModelFrame

FEWEST_BLOCKS, MOST_CLUSTERS = 5, 5
"""A factor makes small blocks if it has that many levels, with at most this many clusters each."""


def small_blocks(sample: ModelFrame, covariance: Covariance, kept: Integers) -> str | None:
    """Name such a factor, if one of the other `kept` coefficients compares whole clusters."""
    spec, clusters = sample.spec, covariance.settings.get("groups")
    is_default = "variant" not in covariance.settings and len(spec.extras.clusters) == 1
    if not (clusters and is_default) or spec.design.random or spec.likelihood.has_classes:
        return None
    for label, codes, size in _candidates(sample, clusters):
        if clusters_by_level(sample, codes, size).sum() > clusters:
            continue
        terms = (spec.column_terms[j] for j in kept)
        others = kept[[bool(term) and spec.design.label(term) != label for term in terms]]
        if len(others) and _is_any_constant_in_clusters(sample, others):
            return label
    return None


def _candidates(sample: ModelFrame, clusters: int) -> Iterator[tuple[str, Integers, int]]:
    """Yield the label, the rows' levels and the size of each factor with about enough levels."""
    design = sample.spec.design

    def may_be(size: int) -> bool:
        return max(FEWEST_BLOCKS, clusters / MOST_CLUSTERS) <= size < clusters

    def levels(grouping: Grouping) -> Integers:
        return np.asarray(sample.collect(lambda x: x.frame.levels_of(grouping)[x.positions]))

    strata = getattr(sample.spec.likelihood, "strata", None)
    for each in filter(None, [strata, *design.absorbed_constants]):
        if may_be(each.size):
            yield each.label, levels(each), each.size
    for text, factor in design.factors.items():
        if (text,) in design.terms and factor.levels and may_be(factor.size):
            yield factor.expression.label, values_of_factor(sample, text), factor.size


def _is_any_constant_in_clusters(sample: ModelFrame, columns: Integers) -> bool:
    def powers(block: Block) -> list[Floats]:
        lines = block.design.restricted(columns).columns_written()
        return [np.vstack([np.ones(len(block.response)), lines, lines**2]).T]

    varies = np.zeros(len(columns), bool)
    for _, totals in cluster_totals(sample.rows, powers, 2 * len(columns) + 1):
        sums, squares = np.hsplit(totals[:, 1:], 2)
        varies |= (squares - sums**2 / totals[:, :1] > 1e-12 * squares).any(axis=0)
    return not varies.all()
