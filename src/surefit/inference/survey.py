"""The variance of the scores under a survey's design, as R's survey package computes it.

The sampling units are clusters, or else rows. They are taken as drawn with replacement within each
stratum. A unit whose rows all have a missing value or a zero weight still counts, with a score of
zero, so that the errors for a subpopulation allow for its size being random.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from surefit.arrays import Array, Flags, Floats, Integers, to_numpy
from surefit.errors import DataError, quote
from surefit.formula.extras import Extras
from surefit.inference.clusters import GroupSums, Scores, cluster_totals, row_scores, summed_scores
from surefit.io import Level
from surefit.passes.groups import group_vectors
from surefit.passes.rows import Block, Rows
from surefit.passes.sample import Part, Sample


class SurveyMeat(NamedTuple):
    """The variance of the summed scores, and how many units and strata have rows in the fit."""

    meat: Floats
    units: int
    strata: int


def survey_meat(sample: Sample, rows: Rows, scores: Scores, root: Floats) -> SurveyMeat:
    """Return the variance of the scores times `root`. `rows` are the sample's, in root's basis."""
    sizes = _stratum_sizes(sample)
    totals = rows.run(lambda b: summed_scores(b, scores, root, _strata(b)[:, None])).added()
    present, means = totals.keys[0][:, 0], np.zeros((len(sizes), root.shape[1]))
    _refuse_lonely(sample, present[sizes[present] < 2])
    means[present] = totals.sums[0] / sizes[present, None]
    factors = np.sqrt(sizes / (sizes - 1).clip(1))

    def spread(strata: Integers, sums: Floats, repeats: Floats) -> tuple[Floats, Array]:
        gaps = (sums - means[strata]) * (factors[strata] * np.sqrt(repeats))[:, None]
        return gaps.T @ gaps, np.bincount(strata, repeats, len(sizes))

    def of_rows(block: Block) -> tuple[Floats, Floats]:
        sums = np.hstack(list(row_scores(block.single(), scores, root)))
        repeats = np.ones(len(sums)) if block.repeats is None else to_numpy(block.repeats)
        return spread(_strata(block), sums, repeats)

    if sample.recipe.extras.cluster is None:
        meat, used = rows.run(of_rows)
    else:
        meat, used = np.zeros((root.shape[1],) * 2), np.zeros(len(sizes))
        for keys, sums in cluster_totals(rows, scores, root):
            strata = keys[:, -1] if sample.strata else np.zeros(len(keys), int)
            squares, counts = spread(strata, sums, np.ones(len(keys)))
            meat, used = meat + squares, used + counts
    meat = meat + spread(np.arange(len(sizes)), 0 * means, (sizes - used).clip(0))[0]
    return SurveyMeat(meat, round(used.sum()), len(present))


def _strata(block: Block) -> Integers:
    return np.zeros(len(block.response), int) if block.strata is None else to_numpy(block.strata)


def _stratum_sizes(sample: Sample) -> Floats:
    """Count the units of each stratum in all the rows whose place in the design is known."""
    extras = sample.recipe.extras
    found = sample.parts.run(partial(_units, extras=extras, levels=sample.strata)).added()
    counts = found.sums[0][:, 0] if extras.cluster is None else None
    return np.bincount(found.keys[0][:, -1], counts, len(sample.strata)).astype(float)


def _units(part: Part, extras: Extras, levels: tuple[Level, ...]) -> GroupSums:
    frame = part.frame
    known: Flags = np.ones(frame.table.height, bool)
    for name in {extras.weights, extras.cluster, extras.strata} & frame.missing.keys():
        known &= ~frame.missing[str(name)]
    clusters, strata = group_vectors(frame, extras, levels)
    keys = np.zeros((len(known), 1), np.int64) if strata is None else strata[:, None]
    if clusters is not None:
        keys = np.hstack([clusters, keys])
    repeats = np.ones(len(known)) if frame.repeats is None else frame.repeats
    known &= repeats > 0
    return GroupSums([keys[known]], [repeats[known, None]]).added()


def _refuse_lonely(sample: Sample, lonely: Integers) -> None:
    extras = sample.recipe.extras
    if len(lonely) and extras.strata is not None:
        unit = "row" if extras.cluster is None else f"cluster of {quote(extras.cluster)}"
        raise DataError(
            f"Stratum {quote(sample.strata[lonely.min()])} of {quote(extras.strata)} has only one "
            f"{unit}, so its variance cannot be measured. Merge it with a similar stratum.",
            [extras.strata],
        )
