"""The values at which a rating table lists a number, and how it writes them."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from surefit.arrays import Floats
from surefit.model_frame.labels import TIMES, Label
from surefit.wording import say

QUANTILES = np.linspace(0, 1, 41)
MOST_VALUES = 200
"""A number with more distinct values than this is listed at only some."""
HALVINGS, TOLERANCE = 12, 0.002
LONGEST_NUMBER = 8
"""A value that takes more characters than this is shown rounded."""


def round_quantiles(values: Floats, shares: Floats = QUANTILES) -> Floats:
    """Return quantiles within the values' range, rounded to a tenth of the gaps between them."""
    found = np.unique(np.quantile(values, shares, method="nearest"))
    if len(found) == 1:
        return np.asarray(found, float)
    gaps = np.diff(found)
    nearest = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))
    places = (1 - np.floor(np.log10(nearest))).astype(int).tolist()

    def rounded(value: float, decimals: int) -> float:
        near = round(value, decimals)
        inwards = int(near < found[0]) - int(near > found[-1])
        return round(near + inwards * 10.0**-decimals, decimals)

    return np.array([*map(rounded, found.tolist(), places)])


def refined(values: Floats, curves: Callable[[Floats], Floats], is_whole: bool) -> Floats:
    """Halve each step over which a straight line would miss some curves."""
    for _ in range(HALVINGS if len(values) > 1 else 0):
        steps = np.diff(values)
        digits = (1 - np.floor(np.log10(steps))).clip(-400, 0 if is_whole else 400).astype(int)
        trials: Any = values[:-1, None] + steps[:, None] * np.array([0.25, 0.5, 0.75])
        trials = np.array([*map(np.round, trials, digits)]).reshape(-1, 3)
        at_ends, found = curves(values), curves(trials.ravel())
        lines = np.column_stack([np.interp(trials.ravel(), values, own) for own in at_ends.T])
        misses = np.nan_to_num(abs(found - lines), posinf=0).sum(axis=1).reshape(-1, 3).max(axis=1)
        worst = np.argsort(-misses)[: max(MOST_VALUES - len(values), 0)]
        more = np.union1d(values, trials[worst[misses[worst] > TOLERANCE], 1])
        if len(more) == len(values):
            break
        values = more
    return values


def round_steps(low: float, high: float, is_whole: bool) -> Floats:
    """Return from 20 to 50 round values between two ends, or any fewer whole numbers."""
    power = math.floor(math.log10((high - low) / 20))
    step = max(x * 10.0**power for x in (1, 2, 5) if x * 10.0**power <= (high - low) / 19.99)
    step = max(step, 1.0) if is_whole else step
    return np.round(
        np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step, -power + 9
    )


def cell_names(
    levels_by_axis: Sequence[list[Any]], words: Mapping[Any, str]
) -> tuple[list[Any], dict[Any, Label]]:
    """Name each cell exactly, and give shorter labels to those whose numbers have many digits.

    The levels of a single axis keep their own type. `words` has the labels of those that we named.
    """
    exact = [["missing" if x is None else x for x in levels] for levels in levels_by_axis]
    names = exact[0] if len(exact) == 1 else [*_joined(exact)]
    own = {None: say("missing"), **words}
    texts = [
        [own.get(x, text) for x, text in zip(levels, _shortened(named), strict=True)]
        for levels, named in zip(levels_by_axis, exact, strict=True)
    ]
    shown = zip(names, _joined(texts), strict=True)
    return names, {name: Label(text) for name, text in shown if text != str(name)}


def _joined(levels_by_axis: Sequence[list[Any]]) -> Iterator[str]:
    return (TIMES.join(map(str, cell)) for cell in itertools.product(*levels_by_axis))


def _shortened(levels: list[Any]) -> list[str]:
    """Write each long number with four digits, or as many as tell it from the other levels."""
    texts = [*map(str, levels)]
    pending = [k for k, x in enumerate(levels) if type(x) is float and texts[k][LONGEST_NUMBER:]]
    for digits in range(4, 17):
        if not pending:
            break
        tried = [_rounded(x, digits) if type(x) in (int, float) else str(x) for x in levels]
        uses = Counter(tried)
        for k in pending:
            texts[k] = tried[k]
        pending = [k for k in pending if uses[tried[k]] > 1]
    return texts


def _rounded(value: float, digits: int) -> str:
    return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"
