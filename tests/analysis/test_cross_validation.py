"""Cross-validation and importance, against loops and sums written out with other libraries."""

import numpy as np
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
