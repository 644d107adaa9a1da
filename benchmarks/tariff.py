"""Time a model for each of 5,000 segments, the scoring of one row, and SQL.

python benchmarks/tariff.py
"""

import sys

import duckdb
import numpy as np
import pandas as pd
import statsmodels.api as sm
import workloads
from sklearn.linear_model import LogisticRegression
from timing import best_time, distance

import surefit

FORMULA, COLUMNS = "y ~ x1 + x2 + x3 + x4 + x5", ["x1", "x2", "x3", "x4", "x5"]


def segments():
    data = workloads.segments()
    x, y = sm.add_constant(data[COLUMNS].to_numpy()), data.y.to_numpy()

    def loop():
        pairs = zip(np.split(y, 5000), np.split(x, 5000), strict=True)
        fits = (sm.Logit(*pair).fit(disp=0) for pair in pairs)
        return np.array([[fit.params, fit.bse] for fit in fits])

    ours, fits = best_time(lambda: surefit.fit_by("g", FORMULA, data, family="binomial"), 9)
    theirs, want = best_time(loop, 2)
    error = max(
        distance(want[:, 0], fits.coef.to_numpy()), distance(want[:, 1], fits.se.to_numpy())
    )
    print(
        f"segments {ours:.3f} s, {theirs / ours:.1f}x statsmodels (target 30x), {error:.0e} apart"
    )
    return theirs >= 30 * ours and error < 1e-6


def one_row():
    data = workloads.segments(groups=10)
    fit, x = surefit.fit(FORMULA, data, family="binomial"), data[COLUMNS].to_numpy()
    peer, row = LogisticRegression().fit(x, data.y), data[COLUMNS].iloc[0].to_dict()
    ours = best_time(lambda: fit.predict(row), calls=1000)[0]
    theirs = best_time(lambda: peer.predict_proba(x[:1]), calls=1000)[0]
    print(f"one row {ours * 1e3:.3f} ms, {theirs / ours:.1f}x scikit-learn (target 1x)")
    return theirs >= ours


def sql():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": [f"L{k % 4000}" for k in range(20_000)], "y": rng.random(20_000)})
    fit, database = surefit.fit("y ~ g", data), duckdb.connect()
    database.from_df(data).create("book")
    query = f"SELECT {fit.to_sql()} AS mean FROM book"
    seconds, found = best_time(lambda: database.execute(query).fetchnumpy()["mean"])
    error = distance(found, fit.predict())
    print(f"SQL of 4,000 levels {seconds:.3f} s for 20,000 rows in DuckDB, {error:.0e} apart")
    return error < 1e-10


def banded_sql():
    rng, n = np.random.default_rng(0), 407_000
    numbers = {name: rng.gamma(4, 10, n).round() for name in ("age", "car", "bonus", "density")}
    sizes = {"brand": 11, "fuel": 2, "region": 22, "area": 6}
    factors = {x: rng.choice([f"{x}{k}" for k in range(size)], n) for x, size in sizes.items()}
    data = pd.DataFrame(numbers | factors).assign(years=rng.uniform(0.05, 1, n))
    data["claims"], data["power"] = rng.poisson(0.1 * data.years), data.car.where(data.age > 12)
    bands = " + ".join(f"cut({name}, quantiles=7)" for name in numbers)
    formula = (
        f"claims ~ {bands} + fill(cut(power, [30, 50])) + lump(brand, 100) + fuel + region + area"
    )
    fit, database = surefit.fit(formula, data, family="poisson", exposure="years"), duckdb.connect()
    database.from_df(data).create("book")
    query = f"SELECT {fit.to_sql()} AS mean FROM book"
    theirs, found = best_time(lambda: database.execute(query).fetchnumpy()["mean"])
    ours, want = best_time(lambda: fit.predict(data))
    print(
        f"SQL of a banded tariff {len(query):,} characters, {theirs:.3f} s in DuckDB, "
        f"{theirs / ours:.1f}x the time of predict (at most 3x), {distance(found, want):.0e} apart"
    )
    return theirs <= 3 * ours and distance(found, want) < 1e-10


if __name__ == "__main__":
    sys.exit(not all([segments(), one_row(), sql(), banded_sql()]))
