"""Fresh problems of each hard kind, and a judge that compares surefit with the oracle."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

import surefit
from support import oracle

KINDS = {}


@dataclass
class Problem:
    x: np.ndarray
    """Without its intercept."""
    y: np.ndarray
    family: str = "gaussian"
    link: str = "identity"
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    aliased: list = field(default_factory=list)
    tame: np.ndarray | None = None
    """Well-scaled columns with the same span, for the linear program."""
    exists: bool = False
    """Whether the estimate is known to exist by construction."""


def kind(function):
    KINDS[function.__name__] = function
    return function


def respond(rng, x, tame):
    """Draw a response from a random family, with a signal in the columns of `tame`."""
    tame = np.column_stack(tame)
    tame = (tame - tame.mean(axis=0)) / tame.std(axis=0)
    eta = tame @ rng.normal(0, 0.4, tame.shape[1])
    family, link, y = [
        ("gaussian", "identity", eta + rng.normal(size=len(eta))),
        ("binomial", "logit", rng.binomial(1, special.expit(eta))),
        ("poisson", "log", rng.poisson(np.exp(1 + eta))),
        ("gamma", "log", rng.gamma(3, np.exp(eta))),
    ][rng.integers(4)]
    return Problem(np.column_stack(x), y.astype(float), family, link, tame=tame)


@kind
def timestamps(rng, n):
    t, z = rng.random(n), rng.normal(size=n)
    unit, span = 10.0 ** rng.choice([0, 3, 6, 9]), 10 ** rng.uniform(1.5, 6)
    return respond(rng, [np.round((1.7e9 + span * t) * unit), z], [t, z])


@kind
def mixed_scales(rng, n):
    z = rng.normal(size=(3, n))
    return respond(rng, z * 10.0 ** rng.uniform(-30, 30, (3, 1)), z)


@kind
def year_polynomial(rng, n):
    year, degree = rng.integers(1980, 2025, n).astype(float), rng.integers(2, 5)
    powers = range(1, degree + 1)
    return respond(rng, [year**k for k in powers], [(year - 2002) ** k for k in powers])


@kind
def near_collinear(rng, n):
    a, b = rng.normal(size=(2, n))
    return respond(rng, [a, a + b * 10 ** -rng.uniform(4, 12)], [a, b])


@kind
def hidden_alias(rng, n):
    base = 10.0 ** rng.integers(0, 10)
    start, length, z = np.round(rng.uniform(0, 1000, (3, n)), 1)
    x = [base + start, np.round(base + start + length, 1), length, np.full(n, 0.1), z]
    problem = respond(rng, x, [start, length, z])
    problem.aliased = [3, 4]
    return problem


@kind
def huge_counts(rng, n):
    x = rng.normal(size=(n, 2))
    y = rng.poisson(10 ** rng.uniform(7, 13) * np.exp(x @ rng.normal(0, 0.3, 2)))
    return Problem(x, y.astype(float), "poisson", "log")


@kind
def huge_offset(rng, n):
    x, offset = rng.normal(size=(n, 2)), rng.normal(size=n)
    eta, shift = x @ [0.5, -0.3] + offset, rng.choice([-1, 1]) * 10 ** rng.uniform(1, 4)
    shift += x[:, 0] * rng.choice([0, 0, 30, 300])
    if rng.random() < 0.5:
        return Problem(x, rng.poisson(np.exp(eta)) * 1.0, "poisson", "log", offset=offset + shift)
    y = rng.binomial(1, special.expit(eta)) * 1.0
    return Problem(x, y, "binomial", "logit", offset=offset + shift)


@kind
def tiny_response(rng, n):
    x = rng.uniform(0, 1, (n, 2))
    y = np.exp(x @ rng.normal(0, 0.4, 2)) * rng.gamma(30, 1 / 30, n) * 10 ** rng.uniform(-20, 12)
    family = rng.choice(["gaussian", "gamma", "inverse_gaussian"])
    return Problem(x, y, family, rng.choice(["log", "inverse", "identity", "sqrt"]))


@kind
def far_tails(rng, n):
    link, x = rng.choice(["probit", "cloglog", "logit", "cauchit"]), rng.normal(size=(n, 1))
    y, weights = rng.binomial(1, special.ndtr(1.5 * x[:, 0])) * 1.0, np.full(n, 500.0)
    x[:2, 0], y[:2] = [rng.uniform(3, 12), -rng.uniform(3, 40)], [0, 1]
    x[2:4, 0], y[2:4] = [10 ** rng.uniform(1, 5), -(10 ** rng.uniform(1, 5))], [1, 0]
    weights[:2] = 1
    return Problem(x, y, "binomial", link, weights, exists=True)


@kind
def skewed_response(rng, n):
    family, link = [
        ("gamma", "inverse"),
        ("gamma", "log"),
        ("gamma", "identity"),
        ("inverse_gaussian", "inverse_squared"),
        ("inverse_gaussian", "log"),
    ][rng.integers(5)]
    x = rng.lognormal(0, 0.8, (n, 2))
    return Problem(x, rng.gamma(1.0, 1 / (0.05 + x @ rng.uniform(0.1, 1, 2))), family, link)


@kind
def log_binomial(rng, n):
    x = np.column_stack([rng.uniform(0, 1, n), rng.integers(0, 2, n)])
    chance = np.exp(-rng.uniform(0.1, 0.7) - x @ rng.uniform(0.1, 0.8, 2))
    return Problem(x, rng.binomial(1, chance) * 1.0, "binomial", "log")


@kind
def identity_poisson(rng, n):
    x = rng.uniform(0, 1, (n, 2)) ** 2
    y = rng.poisson(rng.uniform(0.1, 1.5) + x @ rng.uniform(1, 10, 2))
    return Problem(x, y * 1.0, "poisson", "identity")


@kind
def overshoot(rng, n):
    x = rng.standard_cauchy((n // 4, 2))
    y = rng.binomial(1, special.expit(np.tanh(x) @ [2, -1])) * 1.0
    return Problem(x, y, "binomial", "logit", np.ceil(rng.lognormal(2, 2.5, len(y))))


@kind
def near_separation(rng, n):
    x, gap = np.sort(rng.uniform(0, 100, n)), 10 ** -rng.uniform(2, 10)
    y, k = (np.arange(n) >= n // 2) * 1.0, n // 2
    x[k - 1] = x[k] + gap
    return Problem(x[:, None], y, "binomial", rng.choice(["logit", "probit"]), exists=True)


@kind
def binomial_separation(rng, n):
    n, width = n // rng.integers(1, 5), rng.integers(1, 5)
    x = rng.integers(-3, 4, (n, width)) * 1.0 if rng.random() < 0.6 else rng.normal(size=(n, width))
    y = rng.binomial(1, special.expit(x @ rng.normal(0, 3, width))) * 1.0
    link = rng.choice(["logit", "logit", "probit", "cloglog", "cauchit"])
    disguised = (x + rng.choice([0, 0, 2000], width)) * rng.choice([1, 0.1, 1e6], width)
    return Problem(disguised, y, "binomial", link, tame=x)


@kind
def zero_levels(rng, n):
    a, b = rng.integers(0, 3, n), rng.integers(0, 2, n)
    a[:6], b[:6] = [0, 0, 1, 1, 2, 2], [0, 1] * 3
    x = [a == 1, a == 2, b, rng.normal(size=n), *[(a == 1) * b, (a == 2) * b] * rng.integers(2)]
    rates = rng.choice([0.02, 0.2, 2], (3, 2))
    return Problem(np.column_stack(x), rng.poisson(rates[a, b]) * 1.0, "poisson", "log")


@kind
def uneven_weights(rng, n):
    z = rng.normal(size=(2, n))
    problem = respond(rng, z, z)
    problem.weights = 10 ** rng.uniform(-1, 1, n) ** 3
    problem.weights[: rng.integers(1, 3)] *= 10 ** rng.uniform(3, 9)
    return problem


def generate(name, seed, rows=48):
    return KINDS[name](np.random.default_rng([seed, list(KINDS).index(name)]), rows)


def fit(problem, **options):
    return surefit.fit_arrays(
        problem.x,
        problem.y,
        family=str(problem.family),
        cov="model",
        link=str(problem.link),
        weights=problem.weights,
        offset=problem.offset,
        **options,
    )


def judge(problem, rtol=1e-8):
    """Return "right", "refused" (an error where an answer exists) or "wrong", and a reason."""
    family, link, y = problem.family, problem.link, problem.y
    ones = np.ones((len(y), 1))
    tame = np.hstack([ones, problem.x if problem.tame is None else problem.tame])
    bounded = (family, link) in (("binomial", "log"), ("poisson", "identity"))
    separated = 0
    if family in ("binomial", "poisson") and not (problem.exists or bounded):
        separated = int(oracle.separated_rows(tame, y, family).sum())
    try:
        result = fit(problem)
    except surefit.SeparationError as error:
        if bounded:
            separated = int(oracle.separated_rows(tame, y, "poisson").sum())
        return _verdict(error.rows == separated, f"{error.rows} separated rows, not {separated}")
    except surefit.SurefitError as error:
        if np.ptp(y) == 0:
            return "right", "one class"
        if bounded and "boundary" in str(error):
            room = oracle.boundary_room(tame, y, family, link)
            return _verdict(room < 1e-7, f"the optimum is {room} inside the boundary")
        return "refused", str(error)
    if separated:
        return "wrong", f"missed {separated} separated rows"
    coef, se = result.coef.to_numpy(), result.se.to_numpy()
    kept = ~np.isnan(coef)
    if problem.aliased or np.linalg.matrix_rank(tame) == tame.shape[1]:
        aliased = np.flatnonzero(~kept).tolist()
        if aliased != problem.aliased:
            return "wrong", f"aliased {aliased}, not {problem.aliased}"
    x = np.hstack([ones, problem.x])[:, kept]
    want, want_se, deviance = oracle.polish(
        x, y, family, link, coef[kept], problem.weights, problem.offset
    )
    errors = [
        (abs(coef[kept] - want) / np.maximum(abs(want), want_se)).max(),
        abs(se[kept] / want_se - 1).max(),
        abs(result.deviance / deviance - 1),
    ]
    return _verdict(max(errors) <= rtol, f"errors in coef, se and deviance: {errors}")


def _verdict(right, reason):
    return ("right", "") if right else ("wrong", reason)
