"""Groups that differ by far more than the noise, so that the information's sums cancel."""

import numpy as np
import pandas as pd
import pytest
from support import close
from support.sparse_path import force_sparse, is_sparse

import surefit

DESIGNS = {
    "alone": ("(1|school)", 1e6),
    "beside a slope": ("hour + (hour||school)", 1e6),
    "crossed": ("(1|school) + (1|hour)", 1e6),
    "outside the largest group": ("(1|school) + (1|room)", 2e5),
    "in the sparse factor": ("(1|school) + (1|room)", 2e5),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_balanced_design_gives_the_t_tests_of_its_group_means(name, monkeypatch):
    (terms, sd), rng, row = DESIGNS[name], np.random.default_rng(5), np.arange(144)
    if "sparse" in name:
        force_sparse(monkeypatch)
    school, room, hour = row // 12, row // 4, row % 4 - 1.5
    rows = pd.DataFrame({"school": school, "room": room, "hour": hour, "private": school % 2})
    rows["fees"] = rng.normal(size=12)[school]
    rows["y"] = rng.normal(0, sd, 12)[school] + rng.normal(size=144)
    rows["y"] += rng.normal(size=36)[room] + rng.normal(1, 1, 12)[school] * hour
    fit = surefit.fit(f"y ~ private + fees + {terms}", rows)
    assert is_sparse(fit) == ("sparse" in name)
    means, between = surefit.fit("y ~ private + fees", rows.groupby("school").mean()), slice(1, 3)
    close(fit.coef.iloc[between], means.coef.iloc[between], 1e-7)
    close(fit.se.iloc[between], means.se.iloc[between], 1e-6)
    close(fit.p_values.iloc[between], means.p_values.iloc[between], 1e-3)
