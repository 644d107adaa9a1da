"""Gram-Schmidt on a Gram matrix, in column order, passing over columns it cannot resolve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surefit.arrays import Flags, Floats

PANEL = 64
GRAM_ERROR = 1e-12
"""A generous bound on the relative rounding error in a Gram matrix's entries."""


@dataclass(frozen=True)
class Sweep:
    """What is left of each column after the earlier, well-resolved ones."""

    remainders: Floats
    """Column j holds the combination (1 at j) that removes those columns from column j."""
    weak: Flags
    """Columns whose remainder is too small for the Gram matrix to measure accurately."""
    null: Flags
    """Columns whose remainder is certainly no more than rounding noise."""


def sweep(gram: Floats, limit: float, noise: Callable[[Floats], float]) -> Sweep:
    """Sort the columns into resolved, weak and null.

    A column is weak when its remainder is over `limit` times shorter than the parts that were
    subtracted to get it. `noise` gives the rounding noise in a combination of columns.
    """
    size = len(gram)
    norms = np.sqrt(gram.diagonal().clip(0))
    remainders, orthonormal = np.eye(size), np.zeros((size, size))
    weak, null = np.zeros(size, bool), np.zeros(size, bool)
    for start in range(0, size, PANEL):
        stop = min(start + PANEL, size)
        earlier = orthonormal[:start, :start]
        overlap = earlier.T @ gram[:start, start:stop]
        remainders[:start, start:stop] = -earlier @ overlap
        left = gram[start:stop, start:stop] - overlap.T @ overlap
        for k, j in enumerate(range(start, stop)):
            combination, square = remainders[:, j], max(left[k, k], 0.0)
            parts = abs(combination) * norms
            null[j] = np.sqrt(square + GRAM_ERROR * parts.sum() ** 2) <= noise(combination)
            weak[j] = not null[j] and not square * limit**2 > parts @ parts
            if not (null[j] or weak[j]):
                orthonormal[:, j] = combination / np.sqrt(square)
                shares = left[k, k + 1 :] / square
                remainders[:stop, j + 1 : stop] -= np.outer(combination[:stop], shares)
                left[k + 1 :, k + 1 :] -= np.outer(left[k + 1 :, k], shares)
    return Sweep(remainders, weak, null)
