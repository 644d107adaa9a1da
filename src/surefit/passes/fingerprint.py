"""A digest of the values that a fit used, to notice when they have changed."""

import hashlib

import numpy as np

from surefit.arrays import Selection
from surefit.data import Column, Numbers
from surefit.passes.sample import Sample


def fingerprint(sample: Sample) -> str:
    """Digest each column's values, in any order and from any source.

    A matrix that is used as it is has no columns here, because reading it again would cost a tenth
    of the fit. A change to it shows in the deviance, as does one in which value goes with which.
    """
    recipe, rows = sample.recipe, slice(None) if sample.rows.index is None else sample.rows.index
    names = [*recipe.response_roles, *recipe.extras.given.values()]
    names += [] if recipe.design.is_numbered else recipe.design.roles
    digest = hashlib.sha256()
    for name in sorted(set(names) - {recipe.extras.cluster}):
        digest.update(ascii((name, _summary(sample.frame.columns[name], rows))).encode())
    return digest.hexdigest()[:32]


def _summary(column: Column, rows: Selection) -> object:
    if isinstance(column, Numbers):
        values = np.asarray(column.values[rows], np.float64)
    elif any(isinstance(level, str) for level in column.levels):
        codes, size = column.codes[rows], len(column.levels)
        parts = (
            np.bincount(codes[k : k + 2**15], minlength=size) for k in range(0, len(codes), 2**15)
        )
        counts = sum(parts, np.zeros(size, np.int64)).tolist()
        return sorted(pair for pair in zip(column.levels, counts, strict=True) if pair[1])
    else:
        values = column.spread(column.levels, np.nan, np.float64)[rows]
    # A sum of the bits is exact and quick. Signs are counted apart, since two would cancel.
    return int(values.view(np.uint64).sum()) % 2**63, int(np.count_nonzero(values < 0))
