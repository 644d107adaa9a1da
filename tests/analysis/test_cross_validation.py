"""Cross-validation and importance, against loops and sums written out with other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import metrics
from support import close, mixed

import surefit

ROWS = mixed(400).assign(fold=np.arange(400) % 4, gappy=lambda x: x.x.where(x.n > 6))


def folds():
    return [(ROWS[ROWS.fold != k], ROWS[ROWS.fold == k]) for k in range(4)]


def test_each_measure_and_its_interval():
    found = surefit.fit("flag ~ x + g", ROWS, family="binomial").cross_validate(4, "fold")
    means = [(b.flag, smf.logit("flag ~ x + g", a).fit(disp=0).predict(b)) for a, b in folds()]
    scorers = {"auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}
    for name, score in (scorers | {"brier": metrics.brier_score_loss}).items():
        each = [score(*pair) for pair in means]
        mean, se = np.mean(each), np.std(each, ddof=1) * np.sqrt(1 / 4 + 100 / 300)
        close(found.loc[name], [mean, se, *stats.t.interval(0.95, 3, mean, se)], 1e-7)


def test_what_a_formula_learns_is_learned_in_each_fold():
    fit = surefit.fit("count ~ fill(gappy)", ROWS, family="poisson", exposure="z")
    total = 0.0
    for fitted, held in folds():
        x, new = (sm.add_constant(d.gappy.fillna(fitted.gappy.mean())) for d in (fitted, held))
        x, new = x.assign(gap=1 * fitted.gappy.isna()), new.assign(gap=1 * held.gappy.isna())
        model = sm.GLM(fitted["count"], x, sm.families.Poisson(), exposure=fitted.z).fit()
        means = model.predict(new, exposure=held.z)
        total += len(held) * metrics.mean_poisson_deviance(held["count"], means)
    close(fit.cross_validate(4, "fold").estimate["deviance"], total, 1e-7)


@pytest.mark.parametrize(
    "options",
    [{"cov": surefit.Cluster("fold")}, {"penalty": surefit.ElasticNet(folds=2, groups="fold")}],
)
def test_the_fits_own_groups_stay_together(options):
    fit = surefit.fit("real ~ x + z", ROWS, **options)
    close(fit.cross_validate(4), fit.cross_validate(4, "fold", seed=5))


@pytest.mark.parametrize("weights", [surefit.Frequency("size"), "size"])
def test_counted_rows_are_shared_among_the_folds(weights):
    people = mixed(4000)
    cells = people.groupby(["flag", "g", "h"], as_index=False).size()
    fit = surefit.fit("flag ~ g + h", cells, family="binomial", weights=weights)
    want = smf.logit("flag ~ g + h", people).fit(disp=0).aic  # which is what held-out rows give
    close(fit.cross_validate(10).estimate["deviance"], want, 0, 10)


def test_copies_stay_together():
    formula, twice = "real ~ x * z * C(n)", ROWS.loc[ROWS.index.repeat(2)]
    once, found = (surefit.fit(formula, x).cross_validate() for x in (ROWS, twice))
    close(found.loc["rmse"], once.loc["rmse"], 1e-6)


def test_absorbed_clusters_are_split_since_a_new_one_has_no_prediction():
    fit = surefit.fit("real ~ x | n", ROWS, cov=surefit.Cluster("n"))
    close(fit.cross_validate().estimate["rmse"], 1, 0.1)
    with pytest.raises(surefit.FormulaError, match="is absorbed"):
        fit.cross_validate(groups="n")


def test_a_search_on_noise_is_not_flattered():
    rng = np.random.default_rng(0)
    wide = {f"x{j}": rng.normal(size=120) for j in range(60)} | {"y": np.arange(120) % 2}
    fit = surefit.fit("y ~ .", wide, family="binomial", penalty=surefit.ElasticNet(0.01))
    assert fit.evaluate().auc > 0.85 and fit.cross_validate().estimate["auc"] < 0.65


def test_importance_is_each_terms_spread():
    rows = ROWS.loc[ROWS.index.repeat(ROWS.k)]
    model = smf.ols("real ~ x + g + x:z", rows).fit()
    parts = model.model.exog * model.params.to_numpy()
    slices = {"g": slice(1, 3), "x": slice(3, 4), "x:z": slice(4, 5)}
    want = {name: parts[:, slices[name]].sum(axis=1).std() for name in ("x", "g", "x:z")}
    found = surefit.fit("real ~ x + g + x:z", ROWS, weights=surefit.Frequency("k")).importance()
    close(found.sd[list(want)], list(want.values()))
    close(found.share, found.sd**2 / sum(x**2 for x in want.values()))
    assert found.sd.is_monotonic_decreasing


def test_a_loan_is_not_shared_among_the_folds_by_its_amount():
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({f"b{j}": rng.choice(list("ABCD"), 3000) for j in range(6)})
    loans["y"], loans["amount"] = rng.binomial(1, 0.1, 3000), rng.lognormal(9, 0.8, 3000).round()
    fit = surefit.fit("y ~ auto(.)", loans, family="binomial", weights="amount")
    found = fit.cross_validate()
    assert abs(found.loc["auc", "estimate"] - 0.5) < 0.06
    assert "3,000 in 5 folds" in found.attrs["notes"][0]


def test_a_contingency_table_is_shared_out_when_the_formula_omits_one_of_its_factors():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({x: rng.choice(list("ABC"), 4000) for x in "gh"})
    rows["y"] = rng.binomial(1, np.where(rows.g == "A", 0.5, 0.2))
    cells = rows.value_counts().reset_index()
    found = surefit.fit("y ~ g", cells, family="binomial", weights="count").cross_validate()
    expected = surefit.fit("y ~ g", rows, family="binomial").evaluate().auc
    assert found.loc["auc", "estimate"] == pytest.approx(expected, abs=0.02)
    assert "4,000 in 5 folds" in found.attrs["notes"][0]


@pytest.mark.parametrize("segments", [3, 6])
def test_a_row_number_stays_out_of_the_folds_of_some_rows(segments):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "y": np.arange(3000) >= 2400})
    rows["loan_no"], rows["segment"] = np.arange(3000), rng.integers(0, segments, 3000)
    fit = surefit.fit("y ~ auto(.)", rows, family="binomial", where="segment == 0")
    assert "'loan_no' (like an ID)" in str(fit)
    assert fit.cross_validate().loc["auc", "estimate"] < 0.6


def test_a_patient_that_the_fit_uses_is_used_in_the_folds():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"patient_id": [f"P{k}" for k in range(300)] * 3, "x": rng.normal(size=900)}
    )
    rows["y"] = rows.x + np.tile(2 * rng.normal(size=300), 3) + rng.normal(size=900)
    found = [surefit.fit(f"y ~ auto({x})", rows).cross_validate() for x in (".", "patient_id, x")]
    assert found[0].loc["rmse", "estimate"] == pytest.approx(found[1].loc["rmse", "estimate"])


def postcodes(rows, level):
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=200), rng.integers(0, 200, rows)
    y = rng.binomial(1, 1 / (1 + np.exp(-level - effects[codes])))
    return pd.DataFrame({"zip": codes, "age": rng.integers(0, 10, rows), "y": y})


def auc_of(formula, rows, **options):
    fit = surefit.fit(formula, rows, family="binomial", **options)
    return fit.cross_validate().loc["auc", "estimate"]


def test_balanced_classes_hold_out_rows_and_not_whole_levels():
    rows = postcodes(6000, -2.5).assign(w=lambda x: 1 + 7 * x.y)
    expected = pytest.approx(auc_of("y ~ auto(C(zip))", rows), abs=0.02)
    assert auc_of("y ~ auto(C(zip))", rows, weights="w") == expected
    assert auc_of("y ~ auto(C(zip))", rows.loc[rows.index.repeat(rows.w)]) == expected


def test_a_contingency_table_of_a_rare_event_is_shared_out():
    rows, formula = postcodes(30_000, -4.5), "y ~ auto(C(zip), age)"
    found = auc_of(formula, rows.value_counts().reset_index(), weights="count")
    assert found == pytest.approx(auc_of(formula, rows), abs=0.025)


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "poisson"])
def test_a_contingency_table_of_any_discrete_response_is_shared_out(family):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({x: rng.choice(list("ABC"), 1500) for x in "gh"})
    rows["y"] = rng.binomial(2, np.where(rows.g == "A", 0.7, 0.3))
    cells = rows.value_counts().reset_index()
    found = surefit.fit("y ~ g + h", cells, family=family, weights="count").cross_validate()
    expected = surefit.fit("y ~ g + h", rows, family=family).cross_validate()
    assert found.loc["deviance", "estimate"] == pytest.approx(expected.iloc[0, 0], rel=0.01)


def test_a_contingency_table_may_have_an_id_and_a_recoded_outcome():
    cells = postcodes(5000, -1).assign(g=lambda x: x.zip % 3)[["g", "age", "y"]].value_counts()
    cells = cells.reset_index().assign(id=lambda x: x.index, word=lambda x: x.y.astype(str) + "!")
    expected = auc_of("y ~ C(g)", cells, weights=surefit.Frequency("count"))
    assert auc_of("y ~ C(g)", cells, weights="count") == pytest.approx(expected)


@pytest.mark.parametrize("family", ["negative_binomial", "tweedie"])
def test_an_estimated_theta_or_power_does_not_flatter_the_worse_model(family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=1500)})
    rows["y"] = rng.poisson(np.exp(-1 + 0.7 * rows.x) * rng.gamma(2, 0.5, 1500))
    rows["y"] = rng.gamma(2 * rows.y, 500) if family == "tweedie" else rows.y
    found = [surefit.fit(f"y ~ {x}", rows, family=family).cross_validate(2) for x in "x1"]
    assert found[0].loc["deviance", "estimate"] < 0.9 * found[1].loc["deviance", "estimate"]


def test_a_fold_that_is_no_more_dispersed_than_poissons_is_still_scored():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": [*rng.binomial(4, 0.3, 199), 25]})
    found, expected = (
        surefit.fit("y ~ 1", rows, family=x).cross_validate()
        for x in ("negative_binomial", "poisson")
    )
    assert found.loc["deviance", "estimate"] == pytest.approx(expected.loc["deviance", "estimate"])
