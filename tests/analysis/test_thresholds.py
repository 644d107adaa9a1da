"""Cut-offs against scikit-learn, and totals by two columns against pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import VOTERS, close, mixed, run

import surefit

ROWS, NEW = mixed(500), mixed(400, 1)


@pytest.mark.parametrize("weights", [None, "w"])
def test_each_threshold_is_counted_as_scikit_learn_does(weights):
    fit = surefit.fit("flag ~ x + g", ROWS, family="binomial", weights=weights)
    table, chances, w = fit.thresholds(NEW), fit.predict(NEW), weights and NEW[weights]
    assert len(table) > 12 and table.threshold.is_monotonic_increasing
    for threshold, *found in table.itertuples(index=False):
        flags, given = chances > threshold, {"sample_weight": w}
        want = [metrics.recall_score(NEW.flag, flags, pos_label=k, **given) for k in (1, 0)]
        want.append(metrics.precision_score(NEW.flag, flags, zero_division=np.nan, **given))
        close(found, [*want, np.average(flags, weights=w)], 1e-9, 1e-12, nan=True)
    found = fit.evaluate(NEW, threshold=0.3)
    close(found.confusion, metrics.confusion_matrix(NEW.flag, chances > 0.3, sample_weight=w))
    assert "threshold of 0.3" in found.note


def test_other_families_and_other_scales_are_refused():
    with pytest.raises(surefit.FormulaError, match="binomial family"):
        surefit.fit("real ~ x", ROWS).thresholds()
    with pytest.raises(surefit.FormulaError, match="from 0 to 1"):
        surefit.fit("flag ~ x", ROWS, family="binomial").thresholds(at=[30])


def test_the_command():
    flags = "--family", "binomial", "--evaluate", VOTERS, "--thresholds", "--threshold", 0.2
    found = json.loads(run("fit", VOTERS, "vote ~ age + party", *flags, "--json").stdout)
    assert found["thresholds"][0]["flagged"] > 0.9 and "0.2" in found["evaluation"]["note"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_totals_by_two_columns_with_given_breaks(language):
    fit = surefit.fit("count ~ x", ROWS, family="poisson", exposure="z")
    new = NEW.assign(expected=fit.predict(NEW), g=NEW.g.mask(NEW.k == 1))
    found = fit.actual_vs_expected(["g", "x"], new, breaks={"x": [-1, 0.5]}, language=language)
    groups = new.groupby(["g", pd.cut(new.x, [-9, -1, 0.5, 9])], dropna=False, observed=True)
    close(found[["exposure", "actual", "expected"]], groups[["z", "count", "expected"]].sum())
    assert found.index[-1] == ("(missing)", "over 0.5")
    assert ("over 0.5" in str(found.sheet())) == (language == "en")


@pytest.mark.parametrize("term", ["(1|code)", "lump(code, 2)", "x | code"])
def test_a_factors_codes_are_levels(term):
    rows = ROWS.assign(code=100 + ROWS.index % 40)
    fit = surefit.fit(f"count ~ {term}", rows, family="poisson")
    close(fit.actual_vs_expected("code").actual, rows.groupby("code")["count"].sum())
