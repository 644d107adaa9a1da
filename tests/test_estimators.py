import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import close

import surefit
from surefit.estimators import GLMClassifier, GLMRegressor


@parametrize_with_checks([GLMRegressor(), GLMClassifier(), GLMRegressor(alpha=0.01, l1_ratio=0.5)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_classifiers_default_is_scikit_learns(frame):
    x, y = frame[["x", "z", "n"]], np.where(frame.x > 0, "yes", "no")
    got = GLMClassifier().fit(x, y, frame.w)
    want = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(x, y, frame.w)
    close(np.append(got.coef_, got.intercept_), np.append(want.coef_, want.intercept_), 1e-8)
    close(got.predict_proba(x), want.predict_proba(x), 1e-7)
    assert list(got.result_.coef.index) == ["Intercept", "x", "z", "n"]
    assert got.result_.classes == list(got.classes_) == ["no", "yes"]


def test_without_a_penalty_the_result_has_errors(frame):
    x = frame[["x", "z"]]
    rates = GLMRegressor("poisson").fit(x, frame["count"] / frame.w, frame.w)
    want = sm.GLM(frame["count"], sm.add_constant(x), sm.families.Poisson(), exposure=frame.w).fit(
        tol=1e-13
    )
    close([rates.intercept_, *rates.coef_, *rates.result_.se], [*want.params, *want.bse], 1e-7)
    close(rates.predict(x) * frame.w, want.fittedvalues, 1e-8)
    classes = GLMClassifier(C=np.inf).fit(x, frame.g)
    close(
        classes.result_.se, sm.MNLogit(frame.g, sm.add_constant(x)).fit(disp=0).bse.T.stack(), 1e-6
    )
    close(classes.decision_function(x), x @ classes.coef_.T + classes.intercept_, 1e-9, 1e-12)


def test_more_columns_than_rows_give_a_shortest_solution():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    close(GLMRegressor().fit(x, y).coef_, LinearRegression().fit(x, y).coef_, 1e-5, 1e-7)


@pytest.mark.parametrize(
    ("estimator", "response", "grid"),
    [
        (GLMRegressor("gamma", link="log"), "amount", {"alpha": [0, 9]}),
        (GLMClassifier(), "positive", {"C": [1, 1e-9]}),
    ],
)
def test_a_parallel_search_over_a_pipeline(estimator, response, grid, frame):
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)
    ((name, values),), step = grid.items(), pipeline.steps[-1][0]
    scoring = "neg_log_loss" if response == "positive" else None
    search = GridSearchCV(
        pipeline, {f"{step}__{name}": values}, n_jobs=2, cv=3, scoring=scoring, error_score="raise"
    )
    search.fit(pd.DataFrame(frame[["x", "z"]]), frame.eval("positive = x + z > 2")[response])
    assert search.best_index_ == 0 and "x" in search.best_estimator_[-1].result_.coef


@pytest.mark.parametrize("labels", [["", "a", "b"], ["a", "a ", "b"], [False, True], [2.0, 7.0]])
def test_labels_come_back_exactly(labels, frame):
    y = np.array(labels)[np.digitize(frame.x, [0, 0.7][: len(labels) - 1])]
    assert GLMClassifier(C=100).fit(frame[["x"]], y).score(frame[["x"]], y) > 0.97


def test_bad_settings_are_named(frame):
    with pytest.raises(ValueError, match="C must"):
        GLMClassifier(C=None).fit(frame[["x"]], frame.flag)
    with pytest.raises(ValueError, match="sample_weight"):
        GLMRegressor().fit(frame[["x"]], frame.real, np.append(frame.w[1:], np.nan))


def test_categories_stay_categories(frame):
    rows = frame[["x", "k", "g"]].astype({"k": "category", "g": "category"})
    model = GLMClassifier(C=np.inf).fit(rows, frame.flag)
    want = smf.logit("flag ~ x + C(k) + g", frame).fit(disp=0, tol=1e-12).predict()
    for new in rows, frame[["x", "k", "g"]]:
        close(model.predict_proba(new)[:, 1], want)
    assert model.coef_.shape == (1, 6) and model.n_features_in_ == 3
    with pytest.raises(ValueError, match="NaN"):
        GLMRegressor().fit(rows.assign(k=rows.k.where(frame.x > 0)), frame.real)
    with pytest.raises(surefit.DataError, match="in another order"):
        GLMRegressor().fit(rows, frame.real.sort_values())


def test_alpha_and_score_are_those_of_scikit_learns_glms(frame):
    X, y = frame[["x", "z", "n"]], frame["count"]
    want = PoissonRegressor(alpha=0.7, solver="newton-cholesky", tol=1e-13).fit(X, y, frame.w)
    model = GLMRegressor("poisson", alpha=0.7).fit(X, y, frame.w)
    close(model.coef_, want.coef_, 1e-8)
    close(model.score(X[:99], y[:99], frame.w[:99]), want.score(X[:99], y[:99], frame.w[:99]), 1e-7)


@pytest.mark.parametrize("weight", ["balanced", {0: 1, 1: 4}])
def test_class_weights(weight, frame):
    X, y = frame[["x", "z"]], frame.flag
    want = LogisticRegression(class_weight=weight, solver="newton-cholesky", tol=1e-13).fit(X, y)
    close(GLMClassifier(class_weight=weight).fit(X, y).coef_, want.coef_, 1e-7)


def test_text_a_formula_and_an_offset(frame):
    X, y, offset = frame[["g", "x"]], frame["count"], np.log(frame.z)
    for formula, same in [(None, "g + x"), ("g + cut(x, [0])", "g + I(x > 0)")]:
        want = smf.poisson(f"count ~ {same}", frame, offset=offset).fit(disp=0).predict()
        model = GLMRegressor("poisson", formula=formula).fit(X, y, offset=offset)
        close(model.predict(X, offset=offset), want, 1e-7)
        close(model.predict(X), want / frame.z, 1e-7)
