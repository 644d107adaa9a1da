"""Time auto() beside scikit-learn's gradient boosting, and score both on rows that neither saw.

python benchmarks/auto.py [NAME ...]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import ensemble, metrics
from timing import best_time

import surefit

CONTESTS = {  # the rows and the family
    "small": (2_000, "binomial"),
    "middle": (100_000, "binomial"),
    "binomial": (1_000_000, "binomial"),
    "poisson": (100_000, "poisson"),
    "gaussian": (1_000_000, "gaussian"),
}
DEVIANCE = {
    "gaussian": metrics.mean_squared_error,
    "poisson": metrics.mean_poisson_deviance,
    "binomial": lambda y, p: 2 * metrics.log_loss(y, p),
}
BOOSTING = {"max_iter": 2000, "learning_rate": 0.05, "early_stopping": True, "n_iter_no_change": 30}


def table(rows, family, seed=0):
    """Return 15 correlated numbers and 5 factors, with curves, a step, gaps and three pairs."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99)
    x = rng.normal(size=(15, rows)) + 0.5 * rng.normal(size=rows)
    x[10:13] = np.exp(x[10:13]) * (rng.random((3, rows)) < 0.7)
    levels = {f"g{n}": rng.zipf(1.3, rows) % n for n in (2, 5, 12, 40, 200)}
    eta = 0.4 * np.sin(2 * x[0]) + 0.3 * abs(x[1]) + 0.4 * (x[2] > 0.7) + 0.15 * x[3:7].sum(axis=0)
    eta += 0.3 * np.log1p(x[10]) + 0.3 * np.tanh(x[0] * x[3]) + 0.2 * x[7] * (levels["g5"] == 1)
    eta += sum(effects.normal(0, 0.2, n)[levels[f"g{n}"]] for n in (5, 12, 200))
    eta += 0.3 * (x[8] > 0) * (x[9] < 0) - 1.5
    x[4, rng.random(rows) < 0.1] = np.nan
    frame = pd.DataFrame(x.T, columns=[f"x{j}" for j in range(15)])
    frame = frame.assign(**{name: pd.Categorical(codes) for name, codes in levels.items()})
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: rng.binomial(1, expit(eta)),
    }
    return frame.assign(y=draws[family]())


def boosted(frame, family):
    """Return a function that predicts."""
    x = frame.drop(columns="y")
    if family == "binomial":
        model = ensemble.HistGradientBoostingClassifier(**BOOSTING, random_state=0).fit(x, frame.y)
        return lambda new: model.predict_proba(new[x.columns])[:, 1]
    loss = "poisson" if family == "poisson" else "squared_error"
    model = ensemble.HistGradientBoostingRegressor(loss, **BOOSTING, random_state=0).fit(x, frame.y)
    return lambda new: model.predict(new[x.columns])


def run(name):
    rows, family = CONTESTS[name]
    frame, new = table(rows, family), table(200_000, family, seed=1)
    ours, fit = best_time(partial(surefit.fit, "y ~ auto(.)", frame, family=family), 1)
    theirs, predict = best_time(partial(boosted, frame, family), 1)
    ratio = DEVIANCE[family](new.y, fit.predict(new)) / DEVIANCE[family](new.y, predict(new))
    print(
        f"{name:10}{ours:7.2f} s; boosting {theirs:.2f} s, {theirs / ours:.1f}x; "
        f"held-out deviance {ratio:.3f} of boosting's",
        flush=True,
    )


def growth():
    sizes = 100_000, 1_000_000
    fits = (
        partial(surefit.fit, "y ~ auto(.)", table(n, "binomial"), family="binomial") for n in sizes
    )
    small, large = (best_time(fit, 1)[0] for fit in fits)
    print(f"growth: {small:.2f} s and {large:.2f} s; {large / small:.1f}x for ten times the rows")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*CONTESTS, "growth"]:
        growth() if name == "growth" else run(name)
