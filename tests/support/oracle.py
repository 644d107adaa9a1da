"""Answers from 80-digit arithmetic and from a linear program. Nothing here uses surefit."""

import mpmath as mp
import numpy as np
from scipy.optimize import linprog

DIGITS = 80

# Each link's inverse, as (mean, 1 - mean).
MEANS = {
    "identity": lambda t: (t, 1 - t),
    "log": lambda t: (mp.exp(t), -mp.expm1(t)),
    "logit": lambda t: (1 / (1 + mp.exp(-t)), 1 / (1 + mp.exp(t))),
    "probit": lambda t: (mp.ncdf(t), mp.ncdf(-t)),
    "cloglog": lambda t: (-mp.expm1(-mp.exp(min(t, 500))), mp.exp(-mp.exp(min(t, 500)))),
    "cauchit": lambda t: (0.5 + mp.atan(t) / mp.pi, 0.5 - mp.atan(t) / mp.pi),
    "inverse": lambda t: (1 / t, 1 - 1 / t),
    "inverse_squared": lambda t: (1 / mp.sqrt(t), 1 - 1 / mp.sqrt(t)),
    "sqrt": lambda t: (t * t, 1 - t * t),
}


def _times_log(a, b):
    return a * mp.log(b) if a else 0


# The log-likelihood's part that depends on the mean m, whose complement is c; and the variance.
FAMILIES = {
    "gaussian": (lambda y, m, c: -((y - m) ** 2) / 2, lambda m, c: 1),
    "binomial": (lambda y, m, c: _times_log(y, m) + _times_log(1 - y, c), lambda m, c: m * c),
    "poisson": (lambda y, m, c: _times_log(y, m) - m, lambda m, c: m),
    "gamma": (lambda y, m, c: -y / m - mp.log(m), lambda m, c: m**2),
    "inverse_gaussian": (lambda y, m, c: -y / (2 * m * m) + 1 / m, lambda m, c: m**3),
}


def polish(x, y, family, link, start, weights=None, offset=None):
    """Run Newton's method from `start`. Return the coefficients, their errors and the deviance."""
    with mp.workdps(DIGITS):
        rows = [[mp.mpf(float(value)) for value in row] for row in x]
        y, weights, offset = (
            [mp.mpf(float(v)) for v in np.broadcast_to(part, len(rows))]
            for part in (y, 1.0 if weights is None else weights, 0.0 if offset is None else offset)
        )
        (loglik, variance), inverse = FAMILIES[family], MEANS[link]
        coef = [mp.mpf(float(b)) for b in start]
        columns = list(zip(*rows, strict=True))

        def gram(by_row):
            scaled = [[a * b for a, b in zip(c, by_row, strict=True)] for c in columns]
            return mp.matrix([[mp.fdot(a, b) for b in columns] for a in scaled])

        def invert(matrix):
            scale = mp.diag([1 / mp.sqrt(abs(matrix[j, j])) for j in range(len(coef))])
            return scale * (scale * matrix * scale) ** -1 * scale

        for _ in range(30):
            etas = [mp.fdot(row, coef) + shift for row, shift in zip(rows, offset, strict=True)]
            steps = [mp.mpf(10) ** -22 * (abs(eta) or 1) for eta in etas]
            scores, curvatures = [], []
            for value, weight, eta, h in zip(y, weights, etas, steps, strict=True):
                if family == "gaussian" and link == "identity":
                    slope, curvature = value - eta, 1
                else:
                    left, mid, right = (loglik(value, *inverse(eta + k * h)) for k in (-1, 0, 1))
                    slope, curvature = (right - left) / (2 * h), (2 * mid - left - right) / h**2
                scores.append(weight * slope)
                curvatures.append(weight * curvature)
            step = invert(gram(curvatures)) * mp.matrix([mp.fdot(c, scores) for c in columns])
            coef = [b + d for b, d in zip(coef, step, strict=True)]
            moves = (abs(mp.fdot(row, step)) for row in rows)
            if max(moves) <= 1e-17 * max(map(abs, etas)):
                break
        else:
            raise ArithmeticError("The oracle did not converge from this start.")

        information, pearson, deviance = [], 0, 0
        for row, shift, value, weight, h in zip(rows, offset, y, weights, steps, strict=True):
            eta = mp.fdot(row, coef) + shift
            (mean, rest), up, down = inverse(eta), inverse(eta + h), inverse(eta - h)
            side = int(family == "binomial" and rest < mean)
            slope = (up[side] - down[side]) / (2 * h)
            information.append(weight * slope**2 / variance(mean, rest))
            pearson += weight * (value - mean) ** 2 / variance(mean, rest)
            deviance += 2 * weight * (loglik(value, value, 1 - value) - loglik(value, mean, rest))
        known = family in ("binomial", "poisson")
        dispersion = 1 if known else pearson / (len(rows) - len(coef))
        covariance = invert(gram(information))
        se = [mp.sqrt(dispersion * covariance[j, j]) for j in range(len(coef))]
        return np.array(coef, float), np.array(se, float), float(deviance)


def separated_rows(x, y, family):
    """Flag the separated rows by one linear program over all rows. `x` must be well scaled."""
    sides = np.where(y == 0, -1.0, 1.0 * ((y == 1) & (family == "binomial")))
    free, (_, width) = sides != 0, x.shape
    size = int(free.sum())
    result = linprog(
        np.concatenate([np.zeros(width), -np.ones(size)]),
        np.hstack([-sides[free, None] * x[free], np.eye(size)]),
        np.zeros(size),
        np.hstack([x[~free], np.zeros((len(y) - size, size))]),
        np.zeros(len(y) - size),
        bounds=[(None, None)] * width + [(0, 1)] * size,
    )
    flags = np.zeros(len(y), bool)
    flags[free] = result.x[width:] > 0.5
    return flags


def boundary_room(x, y, family, link):
    """Return how close the constrained optimum's eta comes to its bound, by a barrier method."""
    sign = -1.0 if link == "log" else 1.0

    def parts(eta):
        if link == "log":
            mean = np.exp(eta)
            rest = -np.expm1(eta)
            value = y * eta + (1 - y) * np.log(rest)
            return value, y - (1 - y) * mean / rest, (1 - y) * mean / rest**2
        return y * np.log(eta) - eta, y / eta - 1, y / eta**2

    coef = np.zeros(x.shape[1])
    coef[0] = sign * 0.5
    for barrier in 10.0 ** -np.arange(0, 11.5, 0.5):
        for _ in range(60):
            eta = x @ coef
            _, slope, curvature = parts(eta)
            root = np.sqrt(curvature + barrier / eta**2)
            step = np.linalg.lstsq(x * root[:, None], (slope + barrier / eta) / root)[0]
            shrink = (-(x @ step) / eta).max()
            coef = coef + step / max(1.0, 2 * shrink)
            if abs(x @ step / eta).max() < 1e-6:
                break
    return (sign * x @ coef).min()
