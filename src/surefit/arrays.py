"""One set of array functions for NumPy and PyTorch, so that each formula is written once."""

import functools
import sys
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Selection: TypeAlias = slice | Integers

EPS = float(np.finfo(np.float64).eps)


class NumPy:
    """NumPy's functions, plus the few that the two libraries spell differently."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(np, name)
        setattr(self, name, function)
        return function

    def __reduce__(self) -> Any:
        return NumPy, ()

    def convert(self, values: Any) -> Array:
        """Bring NumPy values to where this namespace computes."""
        return values

    def special(self, name: str, values: Array) -> Array:
        """Apply a function of `scipy.special`, such as `gammaln` or `log_ndtr`."""
        import scipy.special

        return getattr(scipy.special, name)(values)

    def scatter(self, index: Array, values: Array, size: int) -> Array:
        """Add up the entries (or rows) of `values` that share an index."""
        if values.ndim == 1:
            return np.bincount(index, values, size)
        return np.stack([np.bincount(index, column, size) for column in values.T], axis=1)

    def add_at(self, target: Array, index: Array, values: Array) -> None:
        """Add `values` to the entries of `target` at `index`, repeats included."""
        np.add.at(target, index, values)


class Torch(NumPy):
    """The same functions in PyTorch, creating float64 tensors on one device."""

    def __init__(self, device: Any) -> None:
        self.torch, self.device = sys.modules["torch"], device

    def __reduce__(self) -> tuple[Any, ...]:
        return Torch, (self.device,)

    def __getattr__(self, name: str) -> Any:
        function = getattr(self.torch, name)
        if name in ("empty", "zeros", "ones"):
            return functools.partial(function, dtype=self.torch.float64, device=self.device)
        return function

    def convert(self, values: Any) -> Array:
        if isinstance(values, np.ndarray):  # PyTorch shares only writable, forward-running memory
            shareable = values.flags.writeable and min(values.strides, default=0) >= 0
            values = values if shareable else values.copy()
        return self.torch.as_tensor(values, device=self.device)

    def special(self, name: str, values: Array) -> Array:
        return getattr(self.torch.special, name)(values)

    def scatter(self, index: Array, values: Array, size: int) -> Array:
        return self.zeros((size, *values.shape[1:])).index_add_(0, index, values)

    def add_at(self, target: Array, index: Array, values: Array) -> None:
        target.index_add_(0, index, values)


class Symbolic:
    """Stands for an array while a formula is traced, and brings its own namespace."""

    xp: NumPy


_NUMPY = NumPy()

DEVICE: ContextVar[Torch | None] = ContextVar("device", default=None)
"""Where the fit that is running has put its rows, if it runs in PyTorch."""

PINNED_BYTES = range(2**23, 2**30)
"""The sizes of column that repay page-locked memory, and do not take too much of it."""


def is_tensor(values: object) -> bool:
    """Tell a tensor without importing PyTorch: none can exist unless it is loaded."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor is not None and isinstance(values, tensor)


def namespace(values: Array) -> NumPy:
    """Return the functions (`exp`, `log`, `where`, ...) that suit this array.

    Args:
        values: A NumPy array or a PyTorch tensor.

    Returns:
        An object with NumPy's names for the functions.

    Example:
        >>> import numpy as np
        >>> values = np.array([0.0])
        >>> surefit.namespace(values).exp(values)
        array([1.])
    """
    if type(values) is np.ndarray:
        return _NUMPY
    if isinstance(values, Symbolic):
        return values.xp
    return Torch(values.device) if is_tensor(values) else _NUMPY


def to_numpy(values: Array) -> Any:
    """Bring a result back to main memory."""
    plain = type(values) is np.ndarray or not is_tensor(values)
    return values if plain else values.detach().cpu().numpy()


def column_to_numpy(tensor: Array) -> Any:
    """Like `to_numpy`. A GPU copies a long column many times as fast to page-locked memory."""
    if not (tensor.is_cuda and tensor.nbytes in PINNED_BYTES):
        return to_numpy(tensor)
    host = sys.modules["torch"].empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    return host.copy_(tensor).numpy()


def spread(height: int, size: int, seed: int = 0) -> Integers:
    """Draw one position from each of `size` equal stretches of `range(height)`."""
    if size >= height:
        return np.arange(height)
    edges = np.linspace(0, height, size + 1).astype(np.int64)
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def compact(values: Any) -> Any:
    """Store small whole numbers, such as most responses, in a byte each."""
    small = values.astype(np.int8)
    return small if (small == values).all() else values


def address_of(array: Any) -> int:
    """Return where an array starts."""
    return int(array.__array_interface__["data"][0])


def occurrences(codes: Integers, size: int) -> Integers:
    """Count each code. In pieces, because `bincount` makes a 64-bit copy of what it is given."""
    pieces = (codes[k : k + 2**17] for k in range(0, len(codes), 2**17))
    return sum((np.bincount(x, minlength=size) for x in pieces), np.zeros(size, np.int64))


def _is_compact(values: Any, low: float, high: float) -> bool:
    """Tell whether numbers are whole, and so close together that a table can be indexed by them."""
    if not (high - low <= 4 * len(values) + 1000 and max(-low, high) < 2**53):
        return False
    return values.dtype.kind in "iu" or bool((values == np.rint(values)).all())


def rows_at(values: Array, selection: Selection) -> Array:
    """Return values[selection]. NumPy's `take` is several times as quick on a matrix."""
    if isinstance(values, np.ndarray) and not isinstance(selection, slice):
        return values.take(selection, axis=0)
    return values[selection]


def distinct_numbers(values: Any) -> Any:
    """Return the different values among some finite numbers, in rising order."""
    if not len(values):
        return values
    low, high = values.min().item(), values.max().item()
    if not _is_compact(values, low, high):
        return np.unique(values)
    occurs = np.zeros(int(high - low) + 1, bool)
    for start in range(0, len(values), 2**16):
        occurs[values[start : start + 2**16].astype(np.int64) - int(low)] = True
    return np.flatnonzero(occurs) + int(low)


def positions_among(known: Any, values: Any) -> Integers:
    """Find each of some numbers among different `known` ones. One that is not there gets -1."""
    low, high = known.min().item(), known.max().item()
    positions = np.empty(len(values), np.int32)
    if values.dtype.kind == "i" and _is_compact(known, low, high) and low > -(2**53):
        table = np.full(int(high - low) + 3, -1, np.int32)  # with a -1 at each end
        table[known.astype(np.int64) - int(low) + 1] = np.arange(len(known))
        for start in range(0, len(values), 2**16):
            rows = slice(start, start + 2**16)
            table.take(
                values[rows].astype(np.int64) - (int(low) - 1), out=positions[rows], mode="clip"
            )
        return positions
    import pandas as pd

    positions[:] = pd.Index(known).get_indexer(pd.Index(values))
    return positions
