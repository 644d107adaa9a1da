"""The columns of `s(x)`: B-splines, of which each row has only four."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from surefit import limits
from surefit.arrays import Floats, Integers
from surefit.formula.terms.options import BadOption, Unsuitable, whole_option
from surefit.formula.terms.spline import StraightEnded, place_knots
from surefit.io.values import Values


@dataclass(frozen=True)
class KnotLimit:
    """Stands for a `k` that was not given. It gives way to the number of values."""

    most: int = 20


SURFACE_KNOTS, MOST_ON_A_SURFACE = KnotLimit(10), 50
"""For each of its axes."""


@dataclass(frozen=True)
class Smooth(StraightEnded):
    """The fit keeps to those curves that are natural splines, and penalises their curvature."""

    knots: list[float]
    monotone: str | None

    kind = "smooth"

    @classmethod
    def learn(
        cls, x: Values, z: Any = None, k: Any = None, by: Any = None, monotone: Any = None
    ) -> "Smooth":
        """With a second number, `z`, it is one axis of a surface."""
        if z and (by or monotone):
            raise BadOption("a surface takes neither by nor monotone")
        if monotone not in (None, "up", "down"):
            raise BadOption('monotone can be "up" or "down"')
        k = KnotLimit() if k is None else k
        if isinstance(k, KnotLimit):
            number = min(k.most, max(x.size // 2, 3))
        else:
            number = whole_option("k", k, 3, MOST_ON_A_SURFACE if z else limits.SPLINE_COLUMNS)
        if (few := x.few(number - 1)) is not None:
            if len(few) < 3:
                raise TooFewValues("a curve needs three different values. Leave out the s()")
            if not isinstance(k, KnotLimit):
                raise TooFewValues(f"it has only {len(few)} different values. Lower k, or omit it")
            number = len(few)
        return cls(place_knots(x, number - 2, None, None, None, distinct=True), monotone)

    @property
    def fields(self) -> range:
        return range(len(self.knots) + 2)

    def is_valid(self) -> bool:
        is_distinct = len(set(self.knots)) == len(self.knots) > 2
        return is_distinct and self.monotone in (None, "up", "down") and super().is_valid()

    def curve(self, coef: Floats) -> Any:
        return self.of_b_splines(coef)

    @cached_property
    def pieces(self) -> Floats:
        """By piece, and by power from the highest, the coefficients of its four B-splines."""
        firsts = (np.arange(len(self.knots) + 1) - 1).clip(0, len(self.knots) - 2)
        every = self._basis.c
        return np.array([every[:, k, first : first + 4] for k, first in enumerate(firsts)])

    def apply(self, x: Floats) -> Floats:
        """Write out `band`, which unlike SciPy does not overflow early on the straight ends."""
        first, values = self.band(x, slopes=False, compiled=False)
        columns = np.zeros((len(x), self.size))
        np.put_along_axis(columns, first[:, None] + np.arange(4), values, axis=1)
        return columns

    def band(self, x: Floats, slopes: bool, compiled: bool) -> tuple[Integers, Floats]:
        """Return the first of each row's four columns, and their values or `slopes`."""
        pieces, starts = self.pieces, np.array(self.breaks[:-1])
        if slopes:
            pieces = np.roll(pieces * np.array([3, 2, 1, 0])[:, None], 1, axis=1)
        if compiled:
            from surefit.linalg.kernels.bands import cubics

            return cubics(np.ascontiguousarray(x, np.float64), starts, pieces)
        piece = np.searchsorted(starts[1:], x, side="right")
        step, values = (x - starts[piece])[:, None], pieces[piece, 0]
        for power in 1, 2, 3:
            values = values * step + pieces[piece, power]
        return (piece - 1).clip(0, len(self.knots) - 2).astype(np.int32), values

    @property
    def _line(self) -> Floats:
        """The coefficients of the straight line from 0 to 1."""
        knots = np.pad(np.subtract(self.knots, self.knots[0]) / np.ptp(self.knots), 2, mode="edge")
        return np.convolve(knots, np.ones(3) / 3, "valid")

    def penalised_surfaces(self, across: "Smooth", sums: Floats) -> Floats:
        """Return the products of two axes' lines and curves, but for that of the two lines.

        Each is scaled by its curvatures along both. `sums` has a line for each column `across`.
        """
        margins = []
        for smooth, own in (across, sums.sum(axis=1)), (self, sums.sum(axis=0)):
            line = smooth._line - own @ smooth._line / own.sum()
            shapes = np.column_stack([line, smooth.penalised_curves(own)])
            sizes = np.sqrt(own @ shapes**2)
            margins.append((shapes / sizes, np.append(0, sizes[1:] ** -2.0)))
        (slow, of_slow), (fast, of_fast) = margins
        curvatures = np.add.outer(of_slow, of_fast).ravel()
        order = np.argsort(curvatures)[1:]
        return np.asarray(np.kron(slow, fast)[:, order] / np.sqrt(curvatures[order]))

    def penalised_curves(self, sums: Floats) -> Floats:
        """Return curves whose squared curvatures each add up to 1, with no cross terms.

        They average zero over rows on which the columns have these `sums`. With a straight line
        they make every such natural spline. The smoothest comes first.
        """
        low, high = self.knots[0], self.knots[-1]
        knots = np.pad((np.array(self.knots) - low) / (high - low), 3, mode="edge")
        gaps = np.diff(knots[3:-3])
        # The second derivative is a broken line that is zero at both ends.
        penalty = np.diag((gaps[1:] + gaps[:-1]) / 3) + np.diag(gaps[1:-1] / 6, 1)
        curves = np.pad(solve_triangular(cholesky(penalty), np.eye(len(penalty))), [(1, 1), (0, 0)])
        for widths in (knots[4:-2] - knots[2:-4]) / 2, (knots[4:-1] - knots[1:-4]) / 3:
            curves = np.pad((curves * widths[:, None]).cumsum(axis=0), [(1, 0), (0, 0)])
        roots, lines = np.sqrt(sums)[:, None], np.vander(self._line, 2)
        curves -= lines @ np.linalg.lstsq(roots * lines, roots * curves)[0]
        return np.asarray(curves @ np.linalg.svd(roots * curves, full_matrices=False)[2].T)


class TooFewValues(Unsuitable):
    """Unlike other functions of a constant, a smooth of one cannot just be aliased."""

    is_fatal = True
