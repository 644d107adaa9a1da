"""Looking in the residuals for what the terms lack: finer knots, jumps, and pairs.

Each candidate is judged by about how much its new waves would raise the marginal log-likelihood.
"""

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, solve_triangular

from surefit.arrays import Floats
from surefit.engine.rows import Block, Rows
from surefit.likelihoods import Likelihood
from surefit.linalg.matrix import Coded, CompiledCoded, Tables
from surefit.solvers.auto.scales import Axis, Scale, hats
from surefit.solvers.auto.terms import DECAYS, Component, Inputs, Resolution, pair_shapes
from surefit.solvers.auto.working import Predictor, row_terms
from surefit.solvers.sums import Curvature

LENGTHS = 5, 9, 17, 33
"""Those that a pair's axis may have."""
NEW_CELLS, MOST_CELLS = 200, 1100
"""The size of a pair's table when it enters, and at most. In a round it may grow fourfold."""
SHORTLIST = 20
"""The pairs that are looked at closely, for each shape of prior."""
FINER, JUMP = 2.0, 3.0
"""The gain that more knots must bring, and that of a jump beyond the log of the places tried."""
NEARBY = 2.0
"""What a jump is allowed against more knots, since neighbouring places are much alike."""
MOST_JUMPS = 12
"""For one input in one round."""
PER_WAVE = 0.008
"""What each new wave must gain in a small model, to be worth its time."""
RATIOS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 3000])
"""The prior variances that are tried, against the error's variance of the best-measured wave."""


class Change(NamedTuple):
    gain: float
    inputs: Inputs
    resolution: Resolution
    start: dict[Component, float]
    """A variance to try."""


@dataclass(frozen=True)
class Residuals:
    """The sums of the scores, the information and the squared scores, at a dispersion of 1."""

    by_entry: list[Floats]
    """For each input, at each of its knots or levels."""
    by_cell: Floats
    """In each two entries of the `paired` inputs' axes, which lie end to end."""
    paired: Sequence[int]
    pearson: float

    @classmethod
    def of(
        cls,
        rows: Rows,
        likelihood: Likelihood,
        at: Predictor | None,
        dispersion: float,
        axes: dict[int, Axis],
    ) -> "Residuals":
        by_row = row_terms(likelihood, at, Curvature.EXPECTED, rows.compiled)
        maps, kind = [x.places for x in axes.values()], CompiledCoded if rows.compiled else Coded
        paired, starts = list(axes), np.cumsum([0, *(x.size for x in axes.values())])

        def task(block: Block) -> tuple[Any, ...]:
            design, (_, *sums, pearson) = block.design, by_row(block)
            assert isinstance(design, Tables)
            cells = np.empty((3, 0, 0))
            if paired:
                index = design.moved_along(paired, maps) + (starts[:-1, None] + 0.500001)
                coded = kind(np.asfortranarray(index, np.int32), None, int(starts[-1]))
                cells = np.array([coded.gram(each) for each in sums])
            entries = np.array([design.tdot(each) for each in sums])
            return tuple(entries[:, x.start : x.stop] for x in design.places), cells, pearson

        entries, cells, pearson = rows.run(task)
        units = np.array([[1.0], [1.0], [dispersion]]) * dispersion
        return cls([x / units for x in entries], cells / units[..., None], paired, pearson)


def _variances(information: Floats, squares: Floats) -> Floats:
    """With the squares in a score's variance, one outlier or one rare event makes no pattern."""
    return np.maximum(information, (information + squares) / 2)


def _gain(scores: Floats, information: Floats, shape: Floats) -> tuple[float, float]:
    """Return the most that some independent waves could gain, and at which variance."""
    if not (best := (shape * information).max(initial=0)) > 0:
        return 0.0, 0.0
    variances = np.outer(RATIOS / best, shape)
    ratios = variances * information
    gains = (scores**2 * variances / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2
    return float(gains.max()), float(RATIOS[gains.argmax()] / best)


def finer_curve(scale: Scale, now: Resolution, sums: Floats) -> Resolution:
    """Return the resolution that a number's residuals call for."""
    scores, information, squares = sums[:, : scale.length]
    best, (length,), finer = FINER, now.lengths, now.lengths[0]
    while finer < scale.length:
        axis = scale.axis(finer := 2 * finer - 1)
        is_new = axis.ranks >= now.lengths[0]
        waves = axis.waves[np.rint(axis.places[: scale.length] + 1e-6).astype(int)][:, is_new]
        own = scores @ waves, _variances(information, squares) @ waves**2
        shapes = (axis.frequencies[is_new] ** DECAYS[kind] for kind in ("rough", "white"))
        gain = max(_gain(*own, shape)[0] for shape in shapes) - 2 * PER_WAVE * is_new.sum()
        best, length = max((best, length), (gain, finer))
    jumps = dict(_jumps(scale.axis(now.lengths[0], now.jumps), scores, information, squares))
    clear = [knot for knot, gain in jumps.items() if gain > JUMP]
    first, gain = next(iter(jumps.items()), (0, -math.inf))
    if not clear and FINER < best < gain + NEARBY:  # one jump may be all there is
        length, clear = now.lengths[0], [first]
    return Resolution((length,), tuple(sorted({*now.jumps, *clear})))


def _jumps(
    axis: Axis, scores: Floats, information: Floats, squares: Floats
) -> Iterator[tuple[int, float]]:
    """Yield the knots after which a step gains most, with its gain, until one's is not clear."""
    known = hats(axis.places[: len(scores)], len(axis.entries))
    weights = (information + squares) / 2 + 1e-9 * information.sum()

    def beyond(values: Floats) -> Floats:
        return values[::-1].cumsum(axis=0)[-2::-1]

    for _ in range(MOST_JUMPS):
        gram = (known.T * weights) @ known
        root = cho_factor(gram + 1e-10 * np.diag(gram.diagonal()), True)[0]
        shared = solve_triangular(root, beyond(known * weights[:, None]).T, lower=True)
        left = beyond(scores) - solve_triangular(root, scores @ known, lower=True) @ shared
        variances = beyond(weights) - (shared**2).sum(axis=0)
        gains = np.where(variances > 1e-7 * weights.sum(), left**2 / variances / 2, 0.0)
        best = int(gains.astype(np.float32).argmax())
        yield best, (gain := float(gains[best]) - math.log(len(scores)))
        if gain <= JUMP:
            return
        known = np.column_stack([known, np.arange(len(scores)) > best])


class Pairs:
    """The scores of every two of the inputs' waves."""

    def __init__(self, scales: Sequence[Scale], residuals: Residuals, rows: int) -> None:
        self.scales, self.cells, self.rows = scales, residuals.by_cell, rows
        self.axes = {j: scales[j].axis(LENGTHS[-1]) for j in residuals.paired}
        self.entries, self.waves = (
            _slices({j: x.waves.shape[k] for j, x in self.axes.items()}) for k in (0, 1)
        )
        scores, information, squares = self.cells
        self.information = self._in_waves(information, 2)
        variances = _variances(self.information, self._in_waves(squares, 2)).clip(1e-300)
        self.scores = self._in_waves(scores, 1) * np.sqrt(self.information / variances)

    def _in_waves(self, cells: Floats, power: int) -> Floats:
        for _ in range(2):
            cells = np.vstack(
                [x.waves.T**power @ cells[self.entries[j]] for j, x in self.axes.items()]
            ).T
        return cells

    def shortlist(self, barred: Container[Inputs]) -> list[Inputs]:
        """Return the pairs that have the highest score tests for some shape of prior."""
        inputs, found = [*self.axes], set()
        first, second = np.triu_indices(len(inputs), 1)
        pairs = [(inputs[a], inputs[b]) for a, b in zip(first, second, strict=True)]
        excess = self.scores**2 - self.information
        for decay in DECAYS.values():
            shapes = block_diag(*(x.frequencies**decay for x in self.axes.values()))
            spreads = np.sqrt(shapes**2 @ self.information**2 @ shapes.T**2).clip(1e-300)
            tests = (shapes @ excess @ shapes.T / spreads)[first, second].astype(np.float32)
            ranked = (pairs[k] for k in np.argsort(-tests, kind="stable"))
            found |= {*itertools.islice((x for x in ranked if x not in barred), SHORTLIST)}
        return sorted(found)

    def change(self, inputs: Inputs, now: Resolution | None, width: int) -> Change | None:
        """Return the table that gains most for a pair, in a model of this `width`."""
        first, second = (self.axes[j] for j in inputs)
        place = self.waves[inputs[1]], self.waves[inputs[0]]
        scores, information = self.scores[place].ravel(), self.information[place].ravel()
        had, shapes = now.lengths if now else (0, 0), pair_shapes(first, second)
        most = min(MOST_CELLS, 4 * math.prod(had)) if now else NEW_CELLS
        repeats, price = self._repeats(*inputs), PER_WAVE * (1 + width / 1000) ** 2

        def within(a: int, b: int) -> Any:
            return np.outer(second.ranks < b, first.ranks < a).ravel()

        best = None
        options = (
            sorted({max(min(k, self.scales[j].length), own) for k in LENGTHS})
            for j, own in zip(inputs, had, strict=True)
        )
        for lengths in itertools.product(*options):
            is_new = within(*lengths) & ~within(*had)
            for kind, shape in shapes.items() if math.prod(lengths) <= most else ():
                gain, variance = _gain(scores[is_new], information[is_new], shape[is_new])
                gain = gain / repeats - price * is_new.sum()
                if not best or gain > best.gain + 1e-9:
                    best = Change(gain, inputs, Resolution(lengths), {(inputs, kind): variance})
        return best

    def _repeats(self, a: int, b: int) -> float:
        """Where two inputs go together, their waves repeat each other about this many times."""
        cells = self.cells[1][self.entries[a], self.entries[b]]
        crowding = (cells**2 / np.outer(cells.sum(axis=1), cells.sum(axis=0)).clip(1e-300)).sum()
        return float(max(crowding - np.count_nonzero(cells) / self.rows, 1) ** 0.7)


def _slices(sizes: dict[int, int]) -> dict[int, slice]:
    ends = zip(sizes.items(), itertools.accumulate(sizes.values()), strict=True)
    return {key: slice(end - size, end) for (key, size), end in ends}
