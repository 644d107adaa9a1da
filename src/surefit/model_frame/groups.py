"""Telling each row's cluster and stratum, without a list of all the clusters."""

import numpy as np
import pandas as pd

from surefit.arrays import Integers
from surefit.engine.parts import Parts
from surefit.formula.extras import Extras
from surefit.formula.frame import Frame
from surefit.formula.terms import Levels
from surefit.io import Column, Level, Numbers

_HASH_KEYS = ("0123456789123456", "6543219876543210")


def strata_of(frames: Parts[Frame], name: str) -> tuple[Level, ...]:
    """List the strata in all the rows, used or not."""
    seen = frames.run(lambda frame: frame.columns[name].as_labels().seen(None, name))
    return tuple(seen.ordered())


def group_vectors(
    frame: Frame, extras: Extras, strata: tuple[Level, ...]
) -> tuple[Integers | None, Integers | None]:
    """Return a `Block`'s `groups` and `strata`, for all the frame's rows."""
    keys = None if extras.cluster is None else cluster_keys(frame.columns[extras.cluster])
    if extras.strata is None:
        return keys, None
    return keys, Levels(strata).codes(frame.columns[extras.strata].as_labels()).astype(np.int64)


def cluster_keys(column: Column) -> Integers:
    """Give each row evenly scattered 64-bit keys, which are equal just where the values are.

    One key tells all numbers apart. A text gets two, which no two texts share in practice.
    """
    if isinstance(column, Numbers):
        keys = pd.util.hash_array(np.asarray(column.values, np.float64) + 0.0)
        return keys.view(np.int64)[:, None]
    levels = (
        np.array(column.levels, object) if column.has_text else np.array(column.levels, float) + 0.0
    )
    both = [pd.util.hash_array(levels, hash_key=key, categorize=False) for key in _HASH_KEYS]
    by_level = np.pad(np.stack(both, axis=1).view(np.int64), [(0, 1), (0, 0)])
    return by_level[column.codes]


def distinct_rows(keys: Integers) -> tuple[Integers, Integers]:
    """Number the different rows of `keys`. Return each row's number, and those rows."""
    codes, found = pd.factorize(keys[:, 0])
    distinct = np.empty((len(found), keys.shape[1]), keys.dtype)
    distinct[codes] = keys
    if keys.shape[1] > 1 and (distinct[codes] != keys).any():  # the first key did not settle it
        distinct, codes = np.unique(keys, axis=0, return_inverse=True)
    return codes.ravel(), distinct
