"""s(x, z) is given surfaces whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from support import close

import surefit


def ground(seed, noise=0.3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(0, 1, 1500), "z": rng.uniform(0, 5000, 1500)})
    frame["hill"] = 2 * np.exp(-((frame.x - 0.3) ** 2 + (frame.z / 5000 - 0.6) ** 2) / 0.08)
    return frame.assign(noise=rng.normal(0, noise, 1500))


def test_a_hill_is_found_whatever_the_units():
    frame, new = ground(0), ground(1)
    fit = surefit.fit("I(hill + noise) ~ s(x, z)", frame)
    assert np.sqrt(np.mean((fit.predict(new) - new.hill) ** 2)) < 0.06
    assert fit.anova().p_value.iloc[-1] < 1e-20
    other = surefit.fit("I(hill + noise) ~ s(z, x)", frame.assign(z=frame.z / 5000))
    close(other.predict(), fit.predict(), 0, 1e-4)


def test_a_product_costs_no_penalty():
    frame = ground(0, 1e-6).eval("y = 1 + x - z / 1000 + x * z / 500")
    close(surefit.fit("I(y + noise) ~ s(x, z, k=5)", frame).predict(), frame.y, 0, 1e-5)


@pytest.mark.parametrize("terms", ["s(x, z)", "auto(x, z)"])
def test_the_heat_map_draws_the_predictions_and_is_blank_far_from_the_rows(terms):
    frame = ground(0).query("x < 0.5 or z < 2500")
    fit = surefit.fit(f"I(hill + noise) ~ {terms}", frame)
    ax = fit.plot.surface("x", "z")
    pyplot.close(ax.figure)
    corners, drawn = ax.collections[0].get_coordinates(), ax.collections[0].get_array()
    x, z = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2).T
    is_drawn = ~np.ma.getmaskarray(drawn).ravel()
    close(drawn.compressed(), fit.predict({"x": x, "z": z})[is_drawn], 1e-6, 1e-9)
    assert not is_drawn[(x > 0.8) & (z > 4000)].any() and is_drawn[x < 0.4].all()
