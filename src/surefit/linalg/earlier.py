"""For each row of a sequence, sums over the earlier rows that have a lower rank."""

import numpy as np

from surefit.arrays import Floats, Integers


def sorted_with_order(keys: Integers | Floats) -> tuple[Integers, Integers]:
    """Sort whole parts, and give the stable order, several times faster than `argsort`.

    They must not be negative, and must leave room in 63 bits for the rows' numbers.
    """
    shift = len(keys).bit_length()
    packed, order = keys.astype(np.int64), np.arange(len(keys))
    packed <<= shift
    packed |= order
    packed.sort()
    np.bitwise_and(packed, (1 << shift) - 1, order)
    return np.right_shift(packed, shift, packed), order


def rough_order(values: Floats) -> Integers:
    """Return an order in which the sizes of some numbers rise, as far as single precision tells."""
    bits = np.abs(values).astype(np.float32).view(np.int32)
    return sorted_with_order(bits)[1]


def earlier_sums(ranks: Integers, first: Floats, second: Floats, compiled: bool) -> Floats:
    """Sum `first` over the earlier rows of a lower rank, and `second` over those of no higher."""
    if compiled:
        from surefit.linalg.kernels.cells import by_fenwick_tree

        return np.asarray(by_fenwick_tree(ranks.astype(np.int64), first, second, ranks.max() + 1))
    # Sort by the highest bit first. Among rows that agree so far, a 1 is above each earlier 0.
    both, order, sums = first + 1j * second, np.arange(len(ranks)), np.zeros(len(ranks), complex)
    at, begins = order, np.zeros(len(ranks), np.intp)
    for bit in reversed(range(int(ranks.max()).bit_length())):
        own: Integers = ranks[order] >> bit
        is_high = own & 1
        running = np.append(0, np.cumsum(both[order] * (1 - is_high)))
        sums[order] += (running[:-1] - running[begins]) * is_high
        own, moved = sorted_with_order(own)
        order, begins = order[moved], np.maximum.accumulate(at * (np.diff(own, prepend=-1) > 0))
    running = np.append(0, np.cumsum(second[order]))
    sums.imag[order] += running[:-1] - running[begins]
    return np.array([sums.real, sums.imag])
