"""How the results of a pass merge: by `+`, which some small types give another meaning."""

from typing import Any

import numpy as np


class Peak(float):
    """A number that merges by taking the maximum. NaN wins."""

    def __add__(self, other: float) -> "Peak":
        return Peak(np.maximum(float(self), float(other)))


def add(total: Any, part: Any) -> Any:
    """Merge two results, going into tuples field by field. `total` may be changed."""
    if isinstance(total, tuple):
        return getattr(total, "_make", tuple)(map(add, total, part))
    if total is not None:
        total += part
    return total
