"""Seeded panels that are unbalanced, disconnected or barely connected."""

import numpy as np
import pandas as pd


def panel(seed, rows=240, units=30, islands=1):
    """`unit` and `firm` fall into `islands` sets that share no row."""
    rng = np.random.default_rng(seed)
    unit = (rng.random(rows) ** 1.5 * units).astype(int)
    firm = rng.integers(0, 4, rows) * islands + unit % islands
    frame = pd.DataFrame({"unit": unit, "firm": firm, "year": rng.integers(2001, 2006, rows)})
    effect = rng.normal(0, 0.7, units)[unit] + rng.normal(0, 0.4, 4 * islands)[firm]
    x, z = rng.normal(size=rows) + effect, rng.uniform(1, 3, rows)
    eta = 0.4 * x - 0.2 * z + effect
    return frame.assign(
        x=x,
        z=z,
        g=rng.choice(list("abc"), rows),
        w=rng.integers(1, 4, rows).astype(float),
        real=eta + rng.normal(size=rows),
        count=rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
        flag=(eta > rng.logistic(size=rows)).astype(int),
        amount=rng.gamma(8, np.exp(eta / 2) / 8),
    )


def chain(seed, firms, people=3):
    """Each firm is linked to the next by one person alone."""
    rng = np.random.default_rng(seed)
    person = np.arange(firms * people).repeat(3)
    moves = (person % people == 0) & (np.arange(len(person)) % 3 == 2)
    firm = np.minimum(person // people + moves, firms - 1)
    x = rng.normal(size=len(firm)) + np.sqrt(firm)
    y = 0.5 * x + 0.01 * firm + rng.normal(size=len(firm))
    return pd.DataFrame({"y": y, "x": x, "person": person, "firm": firm})


def with_dummies(formula):
    """Write the same model without absorbing. The dummies come first, so that they are kept."""
    model, _, absorbed = formula.partition(" | ")
    response, _, terms = model.partition(" ~ ")
    factors = (":".join(f"C({x})" for x in each.split(":")) for each in absorbed.split(" + "))
    return f"{response} ~ {' + '.join(factors)} + {terms}"
