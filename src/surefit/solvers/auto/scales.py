"""One input of `auto()`, and the coarser axes that its terms are tabled on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surefit.arrays import Array, Floats, Integers
from surefit.formula.terms.grid import with_tails

WIDEST_STEP = 1 / 12
"""However many rows share a value, it takes no more of the knots than this on each side."""


@dataclass(frozen=True)
class Axis:
    """Some of an input's knots or levels. Each function on it averages zero over the rows."""

    entries: Integers
    """Which those are. The entry of a number's gaps is not listed."""
    places: Floats
    """Where on this axis each of the input's own entries lies."""
    waves: Floats
    """A column for any gaps, and then one for each cosine. A factor has one for each level."""
    frequencies: Floats
    ranks: Integers
    """For each wave, how many knots or levels an axis needs to have it, less one."""
    line: Floats
    """The number itself, with a variance of 1."""
    steps: Floats
    """A column for each jump."""

    @property
    def size(self) -> int:
        return len(self.waves)


@dataclass(frozen=True)
class Scale:
    """An input at its finest."""

    weights: Floats
    """The rows' weight at each knot or level."""
    knots: Floats | None
    pool: int = 0
    """For a factor, the level that takes those which an axis leaves out."""
    _axes: dict[tuple[int, tuple[int, ...]], Axis] = field(default_factory=dict)

    @property
    def length(self) -> int:
        """The number of its knots or levels."""
        return len(self.weights if self.knots is None else self.knots)

    @property
    def has_gaps(self) -> bool:
        return len(self.weights) > self.length

    @property
    def spikes(self) -> tuple[int, ...]:
        """The jumps on each side of any value that many more rows have than its neighbours."""
        shares = self.weights[: self.length] / self.weights[: self.length].sum()
        around = np.pad(shares, 1)
        is_spike = (shares > 0.05) & (shares > 10 * np.maximum(around[2:], around[:-2]))
        return tuple(np.flatnonzero(is_spike[1:] | is_spike[:-1]).tolist()) * (self.length > 2)

    def axis(self, length: int, jumps: tuple[int, ...] = ()) -> Axis:
        """Return one of at most this `length`, with further knots on both sides of each jump."""
        key = min(length, self.length), jumps
        if key not in self._axes:
            self._axes[key] = (
                self._of_levels(key[0]) if self.knots is None else self._of_knots(*key)
            )
        return self._axes[key]

    def _of_levels(self, length: int) -> Axis:
        largest = np.argsort(-self.weights.astype(np.float32), kind="stable")
        entries = np.sort(np.append(largest[largest != self.pool][: length - 1], self.pool))
        places = np.full(self.length, np.searchsorted(entries, self.pool))
        places[entries] = np.arange(length)
        shares = np.bincount(places, self.weights, length) / self.weights.sum()
        ranks = np.argsort(np.argsort(-shares.astype(np.float32), kind="stable"))
        waves, none = np.eye(length) - shares, np.empty((length, 0))
        return Axis(
            entries, places.astype(float), waves, np.ones(length), ranks, np.zeros(length), none
        )

    @cached_property
    def _ranks(self) -> Floats:
        """Each knot's place from 0 to 1, on the scale on which an axis's knots are even."""
        shares = self.weights[: self.length] / self.weights[: self.length].sum()
        steps = np.diff(with_tails(shares.cumsum() - shares / 2)).clip(1e-9, WIDEST_STEP)
        return np.append(0, steps.cumsum() / steps.sum())

    def _even(self, length: int) -> Integers:
        wanted = np.interp(np.linspace(0, 1, length), self._ranks, np.arange(self.length))
        spare = np.maximum.accumulate(np.rint(wanted + 1e-6).astype(int) - np.arange(length))
        return np.asarray(spare.clip(max=self.length - length) + np.arange(length))

    def _of_knots(self, length: int, jumps: tuple[int, ...]) -> Axis:
        assert self.knots is not None
        even, gaps = self._even(length), int(self.has_gaps)
        entries = np.unique([*even, *jumps, *(k + 1 for k in jumps)])
        knots, size = self.knots[entries], len(entries)
        places = np.append(np.interp(self.knots, knots, np.arange(size)), [size] * gaps)
        weights = self.weights @ hats(places, size + gaps)
        shares = weights[:size] / weights[:size].sum()

        def centred(columns: Array) -> Floats:
            return np.pad(columns - shares @ columns, [(0, gaps), (0, 0)])

        frequencies = np.arange(1.0, length)
        cosines = np.sqrt(2) * np.cos(
            np.pi * np.outer(np.arange(length) + 0.5, frequencies) / length
        )
        waves = centred(
            hats(np.interp(knots, self.knots[even], np.arange(length)), length) @ cosines
        )
        if gaps:
            waves = np.column_stack([np.eye(size + 1)[-1] - weights[-1] / weights.sum(), waves])
        line = centred(((knots - knots[0]) / (np.ptp(knots) or 1.0))[:, None])[:, 0]
        return Axis(
            entries,
            places,
            waves,
            np.append([1.0] * gaps, frequencies),
            np.arange(1 - gaps, length),
            line / (np.sqrt(shares @ line[:size] ** 2) or 1.0),
            centred(1.0 * (entries[:, None] > jumps)),
        )


def hats(places: Floats, size: int) -> Floats:
    """Return the matrix that interpolates, at some places, between the entries of an axis."""
    return np.asarray((1 - abs(places[:, None] - np.arange(size))).clip(0))
