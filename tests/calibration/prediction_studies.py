"""The studies of auto(), surfaces and cross-validation. The world here calls no surefit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from calibration import quantities as q
from calibration.measure import Study
from calibration.worlds import SLOPE, TREATMENT


class Drawn(NamedTuple):
    world: "Curved"
    rows: pd.DataFrame
    rng: np.random.Generator

    def population_means(self, rows):
        return self.world.means(rows)


@dataclass(frozen=True)
class Curved:
    """A line in `x`, a wave in `z`, a product of the two, and no effect of `h`, `u` or `v`."""

    response: str
    rows: int
    product: float = 0.0
    confounding: float = 0.0
    """How strongly the arm depends on what the response does."""
    gaps: tuple = ()

    def means(self, rows):
        eta = SLOPE * rows.x + TREATMENT * rows.arm + 0.6 * np.sin(rows.z)
        eta += self.product * np.tanh(rows.x) * np.cos(rows.z / 2)
        return {"normal": np.asarray, "binary": expit, "counts": np.exp}[self.response](eta.values)

    def draw(self, seed):
        rng, n = np.random.default_rng(seed), self.rows
        rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "u", "v"])
        rows = rows.assign(z=rng.uniform(0, 6, n), h=rng.choice(list("abc"), n))
        rows["arm"] = rng.binomial(1, expit(self.confounding * (rows.x + np.sin(rows.z))))
        draws = {"normal": rng.normal, "counts": rng.poisson}
        draw = draws.get(self.response, lambda means: rng.binomial(1, means))
        return Drawn(self, rows.assign(y=draw(self.means(rows))), rng)


BESIDE, SURFACE = "y ~ arm + auto(x, z, h, u, v)", "y ~ arm + s(x, z)"
LOGIT, POISSON = {"family": "binomial"}, {"family": "poisson"}
ASKED = q.coefficient, q.mean, q.difference, q.marginal_effect, q.fitted_mean

PREDICTION_STUDIES = [
    Study("Found terms, linear", Curved("normal", 500, 1), BESIDE, (*ASKED, q.new_response)),
    Study("Found terms, linear, confounded", Curved("normal", 300, 0, 1), BESIDE, ASKED),
    Study("Found terms, logistic, confounded", Curved("binary", 800, 0, 1), BESIDE, ASKED, LOGIT),
    Study(
        "Found terms, Poisson, HC1",
        Curved("counts", 500, 0.5),
        BESIDE,
        ASKED,
        POISSON | {"cov": "HC1"},
    ),
    Study("Surface, linear", Curved("normal", 400, 1), SURFACE, ASKED, repeats=200),
    Study("Surface, no interaction", Curved("normal", 300), SURFACE, (q.curve_test,), repeats=200),
    Study("Cross-validation, linear", Curved("normal", 200), "y ~ x + z + h", (q.held_out,)),
    Study(
        "Cross-validation, logistic", Curved("binary", 400), "y ~ x + z + h", (q.held_out,), LOGIT
    ),
]
