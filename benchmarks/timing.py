"""What the benchmarks share."""

import time
import tracemalloc

import numpy as np

AGREEMENT = 1e-3
"""A peer counts if no coefficient is further than this, relative to the largest, from surefit's."""


def best_time(call, repeats=5, calls=1, patience=6):
    """Return the best of some timings, and the result. A slow call gets fewer, and at least two."""
    times = []
    while len(times) <= repeats and sum(times[1:]) * calls < patience:
        time.sleep(0.2)  # so that the previous contender's BLAS threads have stopped spinning
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        times.append((time.perf_counter() - start) / calls)
    return min(times), result


def distance(theirs, ours):
    return abs(np.asarray(theirs) - ours).max() / abs(ours).max()


def peak_memory(call):
    """NumPy and Numba both allocate through Python's allocator, so tracemalloc sees it all."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
