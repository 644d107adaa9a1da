"""The Gram matrix of rows in CSR form. SciPy would first build it as a sparse matrix."""

import numpy as np
from numba import types

from surefit.linalg.kernels.compiler import VECTOR, WHOLE, Floats, Integers, kernel

COLUMNS = types.Array(types.int32, 1, "C", readonly=True)


@kernel(VECTOR, COLUMNS, WHOLE, VECTOR, types.int64)
def gram(data: Floats, columns: Integers, starts: Integers, weights: Floats, size: int) -> Floats:
    """Return X.T @ diag(weights) @ X, with each product of two columns in one of its places."""
    out = np.zeros((size, size))
    for i in range(len(weights)):
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for k in range(first, stop):
            line, weighted = out[np.uint32(columns[k])], weights[i] * data[k]
            for other in range(k, stop):
                line[np.uint32(columns[other])] += weighted * data[other]
    return out
