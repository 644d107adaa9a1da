"""Seeded data for the benchmarks."""

import numpy as np
import pandas as pd
from scipy import special

LEVELS = (5, 10, 20, 50, 100, 500)


def predictors(rows, columns, rng, draw=0):
    """Neighbours correlate at 0.7, scales run from 0.4 to 7, and means are within 2 sd of zero."""
    scales = np.exp(rng.uniform(np.log(0.4), np.log(7), columns))
    means = rng.uniform(-2, 2, columns)
    effects = rng.normal(size=columns) / np.sqrt(columns)
    rng.bit_generator.advance(draw * 2**60)
    x, signal = np.empty((rows, columns)), np.empty(rows)
    for start in range(0, rows, 20_000):
        z = rng.standard_normal((columns, min(20_000, rows - start)))
        for j in range(1, columns):
            z[j] = 0.7 * z[j - 1] + np.sqrt(1 - 0.7**2) * z[j]
        signal[start : start + 20_000] = effects @ z
        x[start : start + 20_000] = (z.T + means) * scales
    return x, signal / signal.std()


def ols(rows=1_000_000, columns=50, seed=1):
    rng = np.random.default_rng(seed)
    x, signal = predictors(rows, columns, rng)
    return x, 3 + signal + rng.standard_normal(rows)


def logistic(rows=1_000_000, columns=50, draw=0, seed=1):
    """The same X as `ols`, with about 30% events. Each `draw` has other rows of the same model."""
    rng = np.random.default_rng(seed)
    x, signal = predictors(rows, columns, rng, draw)
    return x, (rng.random(rows) < 1 / (1 + np.exp(1.02 - signal))).astype(float)


def parquet_files(folder, millions):
    """Write `logistic` with 20 columns, a million rows to a file, with pyarrow's defaults."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part{k}.parquet" for k in range(millions)]
    for k, path in enumerate(paths):
        if not path.exists():
            x, y = logistic(1_000_000, 20, draw=k + 1)
            columns = {f"v{j + 1}": x[:, j] for j in range(20)}
            pd.DataFrame({**columns, "y": y.astype(int)}).to_parquet(path)
    return paths


def claims(rows=1_000_000, levels=LEVELS, even=False, seed=2):
    """Claim counts with an exposure, 8 numbers, and 6 categories whose levels fill unevenly."""
    rng = np.random.default_rng(seed)
    x, signal = predictors(rows, 8, rng)
    frame = pd.DataFrame(x, columns=[f"n{j + 1}" for j in range(8)])
    eta = -1.5 + 0.3 * signal
    for k, size in enumerate(levels):
        shares = np.ones(size) if even else 1 / np.arange(1, size + 1)
        codes = rng.choice(size, rows, p=rng.permutation(shares) / shares.sum())
        frame[f"c{k + 1}"] = pd.Categorical.from_codes(codes, [f"L{i:03}" for i in range(size)])
        eta += rng.normal(0, 0.2, size)[codes]
    frame["log_years"] = np.log(rng.uniform(0.1, 1, rows))
    frame["claims"] = rng.poisson(np.exp(eta + frame["log_years"]))
    return frame


def _linear(rng, **effects):
    """Five numbers that correlate with some groups' effects, and a response to them all."""
    shift = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in effects.values())
    x = rng.standard_normal((5, len(shift))) + 0.3 * shift
    y = 0.2 * np.arange(1, 6) @ x + shift + rng.standard_normal(len(shift))
    return pd.DataFrame({"y": y, **{f"x{j + 1}": x[j] for j in range(5)}, **effects})


def panel(units=100_000, years=10):
    unit, year = np.divmod(np.arange(units * years), years)
    return _linear(np.random.default_rng(3), unit=unit, year=year)


def workers(people=100_000, reach=20, years=10):
    """Firms stand in a ring. Each year one person in 20 moves to a firm within `reach`."""
    rng, firms = np.random.default_rng(4), people // 10
    moves = rng.integers(-reach, reach + 1, (people, years)) * (rng.random((people, years)) < 0.05)
    firm = (rng.integers(firms, size=people)[:, None] + np.cumsum(moves, axis=1)) % firms
    worker, year = np.divmod(np.arange(people * years), years)
    return _linear(rng, worker=worker, firm=firm.ravel(), year=year)


def gravity(countries=150, years=20):
    """Overdispersed trade between each pair of countries, some of which sign a treaty."""
    rng = np.random.default_rng(5)
    pair, year = np.divmod(np.arange(countries**2 * years), years)
    origin, destination = np.divmod(pair, countries)
    groups = {"ot": origin * years + year, "dt": destination * years + year, "pair": pair}
    eta = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in groups.values())
    treaty = 1.0 * (year > rng.integers(3 * years, size=countries**2)[pair])
    noise = rng.standard_normal(len(pair))
    y = rng.poisson(np.exp(eta + 0.3 * treaty - 0.2 * noise) * rng.gamma(2, 0.5, len(pair)))
    frame = pd.DataFrame({"y": 1.0 * y, "x1": treaty, "x2": noise, **groups})
    return frame[origin != destination].reset_index(drop=True)


def smooth(n=1_000_000, seed=0):
    """Counts that follow a wave, a curve, a bump and a line, in twenty groups."""
    rng = np.random.default_rng(seed)
    x, group = rng.random((4, n)), rng.integers(0, 20, n)
    wave, curve = 0.5 * np.sin(2 * np.pi * x[0]), 0.3 * np.exp(1.5 * x[1])
    bump, line = 0.8 * np.exp(-80 * (x[2] - 0.3) ** 2), 0.2 * x[3]
    eta = -1.6 + wave + curve + bump + line + rng.normal(0, 0.2, 20)[group]
    columns = {f"x{j + 1}": values for j, values in enumerate(x)}
    return pd.DataFrame(
        {"y": rng.poisson(np.exp(eta)) * 1.0, **columns, "g": pd.Categorical(group)}
    )


def mixed(n=200_000, seed=0):
    """Two crossed groups: one with twenty rows in a level, and one with 300 levels."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, n // 20, n), rng.integers(0, 300, n)
    x = rng.standard_normal((5, n))
    eta = (
        -1 + np.arange(1, 6) / 10 @ x + rng.normal(0, 0.7, n // 20)[a] + rng.normal(0, 0.4, 300)[b]
    )
    responses = {
        "y": (rng.random(n) < 1 / (1 + np.exp(-eta))) * 1.0,
        "z": eta + rng.standard_normal(n),
    }
    return pd.DataFrame({**responses, **{f"x{j + 1}": v for j, v in enumerate(x)}, "a": a, "b": b})


def segments(seed=0, groups=5_000, rows=100):
    """A binary response whose slope on x1 differs between many small groups."""
    rng = np.random.default_rng(seed)
    x, group = rng.standard_normal((5, groups * rows)), np.arange(groups).repeat(rows)
    eta = rng.normal(0.5, 0.3, groups)[group] * x[0] - 0.3 * x[1]
    columns = {f"x{j + 1}": values for j, values in enumerate(x)}
    return pd.DataFrame({"y": _events(eta, rng), **columns, "g": group})


def lasso_tall(seed=0, rows=10_000, columns=160):
    """A binary response to the first 20 of some independent columns."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    uniform = rng.random(rows)
    return x, 1.0 * (uniform < special.expit(x[:, :20] @ rng.normal(0, 0.3, 20) - 1.5))


def lasso_wide(seed=0, rows=200, columns=5_000):
    """The sum of the first 10 columns, with noise."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    return x, x[:, :10].sum(axis=1) + rng.standard_normal(rows)


def _events(eta, rng):
    return 1.0 * (rng.random(len(eta)) < special.expit(eta))


def multinomial(rows=100_000, columns=30, classes=5, seed=0):
    """Independent standard normal columns, which are L-BFGS's best case."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    eta = x @ rng.normal(0, columns**-0.5, (columns, classes))
    return x, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
