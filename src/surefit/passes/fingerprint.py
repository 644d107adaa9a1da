"""A digest of the values that a fit used, to notice when they have changed."""

import hashlib

import numpy as np

from surefit.data import Labels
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
        column = sample.frame.columns[name]
        if isinstance(column, Labels) and any(isinstance(level, str) for level in column.levels):
            counts = np.bincount(column.codes[rows], minlength=len(column.levels)).tolist()
            summary: object = sorted(
                pair for pair in zip(column.levels, counts, strict=True) if pair[1]
            )
        else:
            values = (
                column.spread(column.levels, np.nan, float)
                if isinstance(column, Labels)
                else column.values
            )
            # Adding 0 turns -0.0 into 0.0. Summing the halves of each float is exact, and quick.
            summary = int(
                np.add(values[rows], 0.0, dtype=np.float64).view(np.uint32).sum(dtype=np.uint64)
            )
        digest.update(ascii((name, summary)).encode())
    return digest.hexdigest()[:32]
