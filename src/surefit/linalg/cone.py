"""The cone spanned by some vectors, kept as its edges."""

from dataclasses import dataclass

import numpy as np

from surefit.arrays import Floats, Integers


@dataclass(frozen=True)
class Cone:
    """All non-negative combinations of the rows of `edges`."""

    edges: Floats

    @classmethod
    def spanned_by(cls, vectors: Floats) -> "Cone":
        """Keep only the vectors that the others do not span."""
        units = _units(vectors)
        distinct, _ = _distinct(vectors / units)
        outermost_first = distinct[np.argsort(distinct @ distinct.mean(axis=0))]
        edges = outermost_first[:1]
        for vector in outermost_first[1:]:
            if not _spans(edges, vector):
                edges = np.vstack([edges, vector])
        for k in reversed(range(len(edges))):
            others = np.delete(edges, k, axis=0)
            if len(others) and _spans(others, edges[k]):
                edges = others
        return cls(edges * units)

    def sides(self, vectors: Floats) -> Floats:
        """Return +1 for vectors in the cone, -1 for their negatives, 0 for zero, else NaN."""
        units = _units(self.edges)
        edges, _ = _distinct(self.edges / units)

        def side(vector: Floats) -> float:
            if not vector.any():
                return 0.0
            return 1.0 if _spans(edges, vector) else -1.0 if _spans(edges, -vector) else np.nan

        distinct, where = _distinct(vectors / units)
        sides: Floats = np.array([side(vector) for vector in distinct])[where]
        return sides


def _units(vectors: Floats) -> Floats:
    peaks = abs(vectors).max(axis=0)
    return np.where(peaks > 0, peaks, 1.0)


def _distinct(vectors: Floats) -> tuple[Floats, Integers]:
    directions = (vectors / _units(vectors.T)[:, None]).round(12) + 0.0
    distinct, where = np.unique(directions, axis=0, return_inverse=True)
    return distinct, where.ravel()


def _spans(edges: Floats, vector: Floats) -> bool:
    from scipy.optimize import nnls

    return bool(nnls(edges.T, vector)[1] < 1e-9)
