"""Nothing that is shown names a level that `lump` pooled."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import surefit


@pytest.mark.parametrize(
    ("terms", "common", "rare"),
    [
        ("lump(fill(job), 5) * x", ["clerk", "nurse"], ["SECRET-1", "SECRET-2"]),
        ("lump(job, 5) + lump(job, 4):x", ["clerk", "nurse"], ["SECRET-1", "SECRET-2"]),
        ("lump(job, 5) + x", [1, 2], [987654321, 987654322]),
    ],
)
def test_a_pooled_column_is_shown_pooled(terms, common, rare, tmp_path, blank_pictures):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"job": rare * 3 + common * 17, "x": rng.normal(size=40).round()})
    fit = surefit.fit(f"y ~ {terms}", frame.assign(y=1 + rng.poisson(3, 40)), family="poisson")
    assert list(fit.actual_vs_expected("job").index) == [*common, "other"]
    assert list(fit.actual_vs_expected("job")["exposure"]) == [17, 17, 6]

    ax = fit.plot.curve("job")
    assert [x.get_text() for x in ax.get_xticklabels()] == [*map(str, common), "other"]
    assert np.isfinite(ax.lines[0].get_ydata()).all()
    pyplot.close(ax.figure)

    fit.report(tmp_path / "report.html")
    tables = fit.marginal_effects(), fit.means("x", by="job"), fit.rating_table()
    shown = (tmp_path / "report.html").read_text() + "".join(x.to_string() for x in tables)
    assert not any(str(name) in shown for name in rare)
