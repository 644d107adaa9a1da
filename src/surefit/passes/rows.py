"""The rows of a fit, as solvers see them: something that runs passes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from surefit.arrays import Array, Floats, Integers, NumPy, Selection, Torch, to_numpy
from surefit.matrix import Matrix
from surefit.passes.threads import map_and_merge

T = TypeVar("T")


class Block:
    """Some consecutive rows. The design is built only if a pass asks for it."""

    def __init__(
        self,
        build: Callable[[], Matrix],
        response: Array,
        weights: Array | None = None,
        offset: Array | None = None,
        trials: Array | None = None,
    ) -> None:
        self._build = build
        self._design: Matrix | None = None
        self.response, self.weights, self.offset, self.trials = response, weights, offset, trials

    @property
    def design(self) -> Matrix:
        """This block of the design matrix."""
        if self._design is None:
            self._design = self._build()
        return self._design

    @property
    def vectors(self) -> tuple[Array, Array, Array, Array]:
        """The response, weights, offset and trials."""
        return self.response, self.weights, self.offset, self.trials

    def changed(self, **parts: Any) -> "Block":
        """Return a block that differs in the given constructor arguments."""
        same = {name: getattr(self, name) for name in ("response", "weights", "offset", "trials")}
        return Block(**{"build": lambda: self.design, **same, **parts})

    def predictor(self, coef: Floats) -> Array:
        """Return eta = X @ coef + offset."""
        eta = self.design.dot(coef)
        return eta if self.offset is None else eta + self.offset

    def weigh(self, values: Array) -> Array:
        """Multiply by the prior weights."""
        return values if self.weights is None else values * self.weights

    @property
    def weight(self) -> float:
        """The sum of the prior weights."""
        return len(self.response) if self.weights is None else float(self.weights.sum())

    def total(self, values: Array) -> float:
        """Sum with the prior weights."""
        return float(values.sum() if self.weights is None else values @ self.weights)


class Peak(float):
    """A number that merges by taking the maximum. NaN wins."""

    def __add__(self, other: float) -> "Peak":
        return Peak(np.maximum(float(self), float(other)))


def add(total: Any, part: Any) -> Any:
    """Merge two results by `+`, going into tuples field by field."""
    if isinstance(total, tuple):
        return getattr(total, "_make", tuple)(map(add, total, part))
    if total is not None:
        total += part
    return total


@dataclass(frozen=True)
class Rows:
    """Rows held in memory, cut into blocks whose boundaries depend only on the data's shape."""

    fetch: Callable[[Selection], Block]
    """Builds the block for some of the source's rows."""
    height: int
    width: int
    stored: int
    """About how many entries of the design each row stores."""
    block_rows: int
    index: Integers | None = None
    """Which of the source's rows these are, unless they are all of them."""
    blocks: tuple[Block, ...] = ()
    """The blocks, where they are kept between passes."""
    numbered: Callable[[int], Block] | None = None
    """A quicker way than `fetch` to the block of a given number."""
    xp: NumPy = field(default_factory=NumPy)
    """Where the blocks are."""

    @property
    def threaded(self) -> bool:
        """False for PyTorch, which runs each operation in parallel itself."""
        return not isinstance(self.xp, Torch)

    @property
    def is_small(self) -> bool:
        """Whether a copy of the design, or one more pass over it, costs next to nothing."""
        return self.height * self.width <= 250_000

    def run(self, task: Callable[[Block], T]) -> T:
        """Apply `task` to every block, and `add` the results in block order."""
        if len(self.blocks) == 1:
            return task(self.blocks[0])
        count = -(-self.height // self.block_rows)
        return map_and_merge(lambda number: task(self._block(number)), count, add, self.threaded)

    def run_beside(self, values: Any, task: Callable[[Block, Array], T]) -> T:
        """Like `run`, handing each block its own part of a NumPy array with one entry per row."""

        def numbered(number: int) -> T:
            block, start = self._block(number), number * self.block_rows
            return task(block, self.xp.convert(values[start : start + self.block_rows]))

        return map_and_merge(numbered, -(-self.height // self.block_rows), add, self.threaded)

    def collect(self, task: Callable[[Block], Array]) -> Any:
        """Run a task that gives one value (or one row of values) for each row."""
        return np.concatenate(self.run(lambda block: [to_numpy(task(block))]))

    def _block(self, number: int) -> Block:
        if self.blocks:
            return self.blocks[number]
        if self.numbered:
            return self.numbered(number)
        start = number * self.block_rows
        span = slice(start, min(start + self.block_rows, self.height))
        return self.fetch(span if self.index is None else self.index[span])

    def map(self, change: Callable[[Block], Block], width: int | None = None) -> "Rows":
        """Return these rows with every block changed as it is read."""
        return replace(
            self,
            fetch=lambda selection: change(self.fetch(selection)),
            width=self.width if width is None else width,
            blocks=tuple(map(change, self.blocks)),
            numbered=(lambda number: change(self._block(number))) if self.numbered else None,
        )

    def attach(self, compute: Callable[[Block], T], change: Callable[[Block, T], Block]) -> "Rows":
        """Like `map`, for a change that needs a costly result per block: that is computed once."""
        extras = self.run(lambda block: [compute(block)])
        return replace(
            self.map(lambda block: change(block, compute(block))),
            blocks=(),
            numbered=lambda number: change(self._block(number), extras[number]),
        )

    def keep(self) -> "Rows":
        """Keep the blocks between passes, which spends memory to save rebuilding them."""
        return replace(self, blocks=tuple(self.run(lambda block: [block])))

    def coarse(self) -> "Rows":
        """Return these rows in large blocks, which suit a pass that does not read the design."""
        if self.blocks or self.numbered:
            return self
        return replace(self, block_rows=max(self.block_rows, 50_000))

    def take(self, positions: Integers) -> "Rows":
        """Return some of these rows."""
        index = positions if self.index is None else self.index[positions]
        return replace(self, height=len(positions), index=index, blocks=(), numbered=None)

    def spread(self, size: int) -> "Rows":
        """Return a sample from all over the table, which may be sorted or periodic."""
        return self if size >= self.height else self.take(spread(self.height, size))


def spread(height: int, size: int) -> Integers:
    """Draw one position from each of `size` equal stretches of `range(height)`."""
    edges = np.linspace(0, height, min(size, height) + 1).astype(np.int64)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def block_rows_for(width: int, stored: int) -> int:
    """Choose a block height: small enough for the cache, large against a Gram matrix's size."""
    for_cache = min(max(512_000 // max(stored, 1), 2048), 32_768)
    for_gram = min(width * width // 4, 4_000_000 // max(stored, 1))
    return max(for_cache, for_gram)
