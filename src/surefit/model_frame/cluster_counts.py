"""How many clusters the rows of each level of something fall in."""

import numpy as np

from surefit.arrays import Array, Integers, to_numpy
from surefit.engine.rows import Block
from surefit.model_frame.frame import ModelFrame, Part
from surefit.model_frame.groups import distinct_rows


def clusters_of(block: Block) -> Integers:
    """Return a column of keys for each way. One label in two of a survey's strata gets two."""
    keys = to_numpy(block.groups)
    return keys if block.strata is None else keys + to_numpy(block.strata)[:, None]


def clusters_by_level(sample: ModelFrame, codes: Integers, size: int) -> Integers:
    """Return a line of counts for each way. A row whose code is -1 has no level."""
    ways = sample.rows.coarse().collect(clusters_of).T
    pairs = (distinct_rows(np.column_stack([way, codes])[codes >= 0])[1] for way in ways)
    return np.array([np.bincount(each[:, 1], None, size) for each in pairs])


def clusters_by_factor(sample: ModelFrame, text: str) -> Integers:
    """Do the same for the levels of one of the design's factors."""
    size = sample.spec.design.factors[text].size
    return clusters_by_level(sample, values_of_factor(sample, text), size)


def values_of_factor(sample: ModelFrame, text: str) -> Array:
    """Return each row's level of one of the design's factors, or its number."""
    design = sample.spec.design

    def codes(part: Part) -> Array:
        values = part.frame.factor_values(design, learned=True)[text]
        return np.asarray(values, np.int64 if design.factors[text].levels else float)[
            part.positions
        ]

    return np.asarray(sample.collect(codes))
