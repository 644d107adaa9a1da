"""Estimates that rest on a few of the clusters, and Cox's model where a level has no events."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from statsmodels.duration.hazard_regression import PHReg

import surefit

BY_SITE = surefit.Cluster("site")


def trial(sizes, seed=0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(site))
    death, end = rng.exponential(20 / np.exp(0.4 * x)), rng.uniform(20, 50, len(site))
    return pd.DataFrame(
        {
            "site": site,
            "pair": [f"p{k}" for k in site // 2],
            "region": [f"r{k}" for k in site * 4 // len(sizes)],
            "arm": np.where(site % 2, "drug", "placebo"),
            "first": np.where(site, "others", "site 0"),
            "x": x,
            "t": np.minimum(death, end),
            "died": 1 * (death < end),
        }
    )


@pytest.mark.parametrize("size", [1, 3, 40])
def test_a_hazard_ratio_that_one_cluster_settles_has_no_error(size):
    for seed in range(5):
        data = trial([size] + [20] * 24, seed)
        data.loc[0, "died"] = 1
        fit = surefit.fit("Surv(t, died) ~ first + x", data, cov=BY_SITE)
        assert fit.contrasts("first", scale="link")["se"].isna().all()
        assert fit.contrasts("x", scale="link")["se"].notna().all()


def test_a_lone_censored_row_is_named_as_separation():
    for seed in range(60):
        data = trial([1] + [20] * 24, seed)
        data.loc[0, ["t", "died"]] = 30, 0
        with pytest.raises(surefit.SeparationError, match="first"):
            surefit.fit("Surv(t, died) ~ first + x", data)


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(t, died) ~ arm + strata(pair)",
        "t ~ arm + s(x) + pair",
        "t ~ arm + x + pair",
        "t ~ arm + x | pair",
    ],
)
def test_paired_clusters_are_told_to_cluster_by_the_pair(formula, tmp_path):
    data = trial([10] * 40)
    fit = surefit.fit(formula, data, cov=BY_SITE)
    fit.save(tmp_path / "model.json")
    for each in (
        fit,
        surefit.load(tmp_path / "model.json"),
        surefit.fit(formula, data).with_cov(BY_SITE),
    ):
        assert "Cluster by 'pair' instead" in str(each)
    assert "instead" not in str(fit.with_cov(surefit.Cluster("pair")))
    within = formula.replace("arm + ", "x + " * ("strata" in formula))
    assert "instead" not in str(surefit.fit(within, data, cov=BY_SITE))


def test_subgroups_count_their_own_clusters():
    fit = surefit.fit("Surv(t, died) ~ arm", trial([20] * 40), cov=BY_SITE)
    assert "only 10 clusters" in " ".join(fit.subgroups("arm", "region").attrs["notes"])


def test_a_subgroup_with_no_events_in_an_arm_leaves_the_others_exact():
    data = trial([20] * 16)
    is_idle = (data.region == "r0") & (data.arm == "drug")
    data.loc[is_idle, "died"] = 0
    table = surefit.fit("Surv(t, died) ~ arm", data).subgroups("arm", "region", exponentiate=False)
    regions, is_placebo = pd.get_dummies(data.region).to_numpy(float), data.arm == "placebo"
    columns = np.c_[regions[:, 1:], regions[:, 1:] * is_placebo.to_numpy()[:, None]]
    large = PHReg(data.t[~is_idle], columns[~is_idle], data.died[~is_idle]).fit()
    small = PHReg(data.t, np.c_[regions[:, 1:], is_placebo], data.died).fit()
    assert np.isnan(table["estimate"].iloc[1])
    assert table["estimate"].iloc[2:].tolist() == pytest.approx(large.params[3:], rel=1e-6)
    p_value = chi2.sf(2 * (large.llf - small.llf), 3)
    assert table["p_interaction"].iloc[1] == pytest.approx(p_value, rel=1e-5)
    data["placebo"] = 1 * is_placebo
    clustered = surefit.fit("Surv(t, died) ~ placebo", data, cov=BY_SITE)
    table = clustered.subgroups("placebo", "region", exponentiate=False)
    assert table["estimate"].iloc[2:].tolist() == pytest.approx(large.params[3:], rel=1e-6)
    assert table["p_interaction"].isna().all()  # Wald's test would pass over that subgroup
