"""What each row counts for when rows are described or drawn."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefit.arrays import Floats, Integers, to_numpy
from surefit.engine.rows import Block
from surefit.inference.statistics import mean_weights
from surefit.model_frame.frame import ModelFrame

MOST_COPIES = 1_000_000


def weights_per_trial(block: Block) -> Floats:
    """Return the weights that the user gave, without the trials that they multiply."""
    ones = np.ones(len(block.response))
    weights, trials = (ones if x is None else to_numpy(x) for x in (block.weights, block.trials))
    return np.asarray(weights / trials)


@dataclass(frozen=True)
class Tally:
    """Whole counts give just what repeated rows would. The scale of the weights does not matter."""

    weights: Floats
    """What each row counts for in a mean, a share or a quantile."""
    counts: Floats
    """How many observations it is: its frequency, times a binomial row's trials."""

    @classmethod
    def of(cls, sample: ModelFrame) -> "Tally":
        """Weigh the rows as the adjusted means do."""
        weighting, has_trials = sample.spec.weighting, sample.spec.likelihood.family.takes_trials

        def task(block: Block) -> Floats:
            own = (
                mean_weights(block, weighting),
                block.repeats,
                block.trials if has_trials else None,
            )
            ones = np.ones(len(block.response))
            weights, repeats, trials = (ones if x is None else to_numpy(x) for x in own)
            return np.stack([weights, repeats * np.rint(trials).clip(1)], 1)

        return cls(*sample.rows.collect(task).T)

    def __getitem__(self, rows: Any) -> "Tally":
        return Tally(self.weights[rows], self.counts[rows])

    @property
    def size(self) -> int:
        """The number of observations."""
        return round(self.counts.sum())

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))

    def sd(self, values: Floats) -> float:
        """Return the standard deviation, with the divisor n - 1."""
        if self.size < 2:
            return math.nan
        return math.sqrt(self.mean((values - self.mean(values)) ** 2) * self.size / (self.size - 1))

    def quantiles(self, values: Floats, shares: Any, nearest: bool = False) -> Floats:
        """Return NumPy's default quantiles, or with `nearest` only values that occur."""
        is_even = not np.ptp(self.weights)  # then a plain sort, which is far quicker, will do
        order: Any = slice(None) if is_even else np.argsort(values)
        rising = np.sort(values) if is_even else values[order]
        ends = np.cumsum(self.weights[order]) * (self.size / self.weights.sum())

        def ranked(ranks: Floats) -> Floats:
            return np.asarray(rising[np.searchsorted(ends, ranks + 0.5).clip(0, len(ends) - 1)])

        ranks = (self.size - 1) * np.asarray(shares, float)
        if nearest:
            return ranked(np.rint(ranks))
        below, above = ranked(np.floor(ranks)), ranked(np.ceil(ranks))
        return np.asarray(below + (above - below) * (ranks % 1))

    def bins(self, values: Floats, fewest: int, most: int) -> Integers:
        """Number each row's bin. The bins have about equal weight, and none is empty."""
        number = int(np.clip(self.size**0.5 / 2, fewest, most))
        edges = np.unique(self.quantiles(values, np.linspace(0, 1, number + 1)[1:-1]))
        return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]

    def means_by(self, bins: Integers, values: Floats) -> Floats:
        return np.asarray(
            np.bincount(bins, self.weights * values) / np.bincount(bins, self.weights)
        )

    def repeated(self) -> tuple[Integers, "Tally"]:
        """List each row once for each observation, and share its weight among those copies.

        Beyond about `MOST_COPIES`, a copy stands for several.
        """
        copies = np.ceil(self.counts * min(1.0, MOST_COPIES / self.counts.sum())).astype(np.intp)
        rows = np.repeat(np.arange(len(copies)), copies)
        return rows, Tally(self.weights / copies, self.counts / copies)[rows]
