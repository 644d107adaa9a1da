"""A motor book whose claims and costs depend on different factors."""

import functools

import numpy as np
import pandas as pd

import surefit


@functools.cache
def book(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 60, rows),
            "power": rng.integers(40, 160, rows) * 1.0,
            "use": rng.choice(["private", "business", "Private*"], rows, p=[0.6, 0.3, 0.1]),
            "make": rng.choice([*"abcdef"], rows, p=[0.4, 0.3, 0.2, 0.09, 0.005, 0.005]),
            "town": rng.integers(0, 12, rows),
            "years": rng.uniform(0.2, 1, rows).round(2),
        }
    )
    rate = np.exp(-0.02 * frame.age + 0.3 * (frame.use == "business") + 0.3 * np.sin(frame.town))
    frame["claims"] = rng.poisson(rate * frame.years)
    frame["cost"] = rng.gamma(2 * frame.claims, 5 * frame.power)
    frame["mean_cost"] = frame.cost / frame.claims
    frame.loc[::25, "power"] = np.nan
    return frame


def frequency(terms="age + use", rows=None, **options):
    options = {"family": "poisson", "exposure": "years"} | options
    return surefit.fit(f"claims ~ {terms}", book() if rows is None else rows, **options)


def severity(terms="fill(cut(power, [80, 120])) + use", response="cost", rows=None, **options):
    options = {"family": "gamma", "link": "log"} | (options or {"exposure": "claims"})
    return surefit.fit(f"{response} ~ {terms}", book() if rows is None else rows, **options)
