"""Several large random groups: the sparse factor against the dense one, and against R."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import close
from support.clinics import clinics
from support.sparse_path import force_sparse, is_sparse

import surefit
from surefit import limits
from surefit.io import fileset, split
from surefit.linalg import sparse_cholesky, sparse_pattern
from surefit.results.saved.text import checksum

POISSON = {"family": "poisson", "exposure": "t"}
CASES = {
    "slopes": ("real ~ z + g + (z|a) + (z|b) + (1|area)", {"weights": "w"}),
    "nested": ("real ~ z + I(2 * z) + (1|area/a/g)", {}),
    "apart": ("real ~ z + (1|a) + (1 + z||b)", {"solver": surefit.Newton(reml=False)}),
    "factor slopes": ("real ~ z + (1|a) + (0 + g|b)", {"weights": surefit.Frequency("w")}),
    "no fixed terms": ("count ~ 0 + (1|a) + (1|b)", POISSON),
    "logistic": ("flag ~ z + (1|a) + (1|b)", {"family": "binomial"}),
    "theta": ("count ~ z + (1|a) + (1|b)", {"family": "negative_binomial"}),
    "gamma": ("amount ~ z + (1|a) + (1|b)", {"family": "gamma", "link": "log"}),
    "curves": ("count ~ z + s(x, k=6) + (1|a) + (1|b)", POISSON),
    "monotone": ("real ~ z + s(x, k=6, monotone='down') + (1|a) + (1|b)", {}),
}


def answers(fit, data):
    shuffled = data[:60].assign(b=data.b[60:120].to_numpy(), area=data.area[60:120].to_numpy())
    shuffled.loc[:3, "a"], shuffled.loc[3:6, "b"] = 99, 99
    group = "b" if "b)" in fit.formula else "area"
    found = [
        [fit.loglik, fit.df_resid, fit.dispersion, *fit.random_sd, *fit.edf],
        fit.predict(shuffled, interval="confidence"),
        fit.group_effects(group).select_dtypes("number"),
        fit.influence(data=data).hat,
    ]
    if len(fit.coef):
        levels = {name: data[name][0] for name in ("a", "b", "area", "g")}
        named = {name: x for name, x in levels.items() if re.search(rf"[|/]{name}\b", fit.formula)}
        for at in {}, named, {group: levels[group]}:
            means = fit.means("z", at={"z": [0, 1]} | at, data=data)
            found.append(means.select_dtypes("number"))
        found.append(fit.table())
    return np.concatenate([np.ravel(each).astype(float) for each in found])


@pytest.mark.parametrize("name", CASES)
def test_the_sparse_factor_gives_what_the_dense_one_does(name, monkeypatch, tmp_path):
    (formula, options), data = CASES[name], clinics(400)
    data["b"] = (data.b + 7 * data.area) % 21  # so that some levels never meet
    dense = surefit.fit(formula, data, **options)
    force_sparse(monkeypatch)
    fit = surefit.fit(formula, data, **options)
    assert is_sparse(fit) and not is_sparse(dense)
    found = answers(fit, data)
    close(found, answers(dense, data), 2e-5, 1e-7, nan=True)
    fit.save(tmp_path / "model.json")
    for copy in surefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        close(answers(copy, data), found, 1e-12, nan=True)


def test_profile_intervals_and_comparisons_are_the_same(monkeypatch):
    data, found = clinics(200), []
    for wanted in False, True:
        if wanted:
            force_sparse(monkeypatch)
        small, fit = (surefit.fit(f"real ~ {x} + (1|a) + (1|b)", data) for x in ("1", "z"))
        assert is_sparse(fit) == wanted
        tables = fit.random_table()[["lower", "upper"]], surefit.compare(small, fit).loglik
        intervals = fit.predict(data[:9].assign(b=99), interval="prediction")
        found.append(np.concatenate([np.ravel(each) for each in (*tables, intervals)]))
    close(*found, 1e-5)


def pupils(n=4000, classes=1200, schools=450):
    """Classes are in schools, and each has a few of the tutors, who work in a neighbourhood."""
    rng = np.random.default_rng(0)
    room, x = rng.integers(0, classes, n), rng.normal(size=n)
    school = room * schools // classes
    tutor = (school + rng.integers(0, 4, n)) % schools
    eta = 0.4 * x + 0.3 * (school % 2) + rng.normal(0, 0.6, classes)[room]
    eta += rng.normal(0, 0.5, schools)[school] + rng.normal(0, 0.5, schools)[tutor]
    eta += rng.normal(0, 0.3, schools)[school] * x
    columns = {"room": room, "school": school, "tutor": tutor, "x": x, "private": school % 2}
    columns |= {"score": eta + rng.normal(size=n), "absences": rng.poisson(np.exp(eta))}
    return pd.DataFrame(columns).round(6)


def test_against_lmer():
    fit = surefit.fit("score ~ x + private + (1|room) + (x|school) + (1|tutor)", pupils())
    assert is_sparse(fit)
    close(fit.loglik, -6545.749852)
    close(fit.coef, [0.08812426898, 0.38038371790, 0.19223733070], 1e-6)
    close(fit.se, [0.05651589599, 0.02339356578, 0.07143534637], 1e-6)
    close(fit.p_values[["Intercept", "private"]], [0.1195191409, 0.007444397451], 1e-4)
    close(fit.random_sd, [0.55982414081, 0.54933658493, 0.28516881480, 0.54467128411], 1e-6)
    close(fit.random_correlations, -0.09482779709, 1e-5)
    effects = fit.group_effects("tutor").effect.iloc[:3]
    close(effects, [-0.06087886284, 0.14179870212, -0.13228069705], 1e-5)
    close(fit.predict()[:3], [1.5140434096, -1.8530596939, 0.6285118109], 1e-6)


def test_against_glmmtmb():
    formula = "absences ~ x + private + (1|room) + (1|school) + (1|tutor)"
    fit = surefit.fit(formula, pupils(), family="poisson")
    assert is_sparse(fit)
    close(fit.loglik, -6951.719267, 1e-8)
    close(fit.coef, [0.0686839258, 0.4088824241, 0.2662163764], 1e-4)
    close(fit.se, [0.05388838653, 0.01403995796, 0.06580737070], 1e-4)
    close(fit.random_sd, [0.6231749381, 0.4646845002, 0.5132121800], 1e-4)


@pytest.mark.parametrize("source", ["file", "dask"])
def test_rows_that_come_in_parts(source, monkeypatch, tmp_path):
    data, formula = pupils(), "absences ~ x + (1|room) + (1|tutor)"
    if source == "dask":
        parts = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=2)
    else:
        for module in fileset, split:
            monkeypatch.setattr(module, "SCANNED_IN_MEMORY", 0)
        data.to_parquet(tmp_path / "rows.parquet")
        parts = surefit.scan(tmp_path / "rows.parquet", 1500)
    real = sparse_pattern.SparsePattern.rest_gram  # a worker gets its pattern through a pickle
    want = surefit.fit(formula, data, family="poisson")
    monkeypatch.setattr(
        sparse_pattern.SparsePattern,
        "rest_gram",
        lambda self, *given: real(pickle.loads(pickle.dumps(self)), *given),
    )
    fit = surefit.fit(formula, parts, family="poisson")
    assert is_sparse(fit)
    close([*fit.coef, *fit.se, *fit.random_sd], [*want.coef, *want.se, *want.random_sd], 1e-6)


def test_balanced_nesting_past_the_limit_on_columns_has_closed_forms(tmp_path):
    rng, schools = np.random.default_rng(1), limits.COLUMNS + 1000
    y = sum(rng.normal(size=shape) for shape in [(schools, 1, 1), (schools, 2, 1), (schools, 2, 2)])
    row = np.arange(y.size)
    data = {"y": y.ravel(), "room": row // 2, "school": row // 4}
    fit = surefit.fit("y ~ (1|room) + (1|school)", data)
    within, rooms = y.var(axis=2, ddof=1).mean(), 2 * y.mean(axis=2).var(axis=1, ddof=1).mean()
    between = 4 * y.mean(axis=(1, 2)).var(ddof=1)
    close(fit.random_sd**2, [(rooms - within) / 2, (between - rooms) / 4], 1e-6)
    close([fit.dispersion, fit.se.item() ** 2], [within, between / y.size], 1e-6)
    fit.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 1000 * schools


def test_groups_whose_levels_all_meet_stay_dense(monkeypatch):
    monkeypatch.setattr(sparse_pattern, "SPARSE_FROM", 1)
    assert not is_sparse(surefit.fit("real ~ (1|a) + (1|b)", clinics()))


def test_too_much_fill_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, size, 5000) for name, size in [("a", 1500), ("b", 600), ("y", 9)]}
    for most in 100, 3000, 30_000:  # the dense columns, the matrix, and its factor
        monkeypatch.setattr(limits, "FACTOR_ENTRIES", most)
        with pytest.raises(surefit.DataError, match=f"'a', 'b' meet.*{most:,} numbers"):
            surefit.fit("y ~ (1|a) + (1|b)", data)


def test_the_order_keeps_a_shuffled_chain_from_filling_in():
    links = np.random.default_rng(0).permutation(2000)
    at = np.arange(1999).repeat(2), np.c_[links[:-1], links[1:]].ravel()
    root = sparse.csr_array((np.ones(len(at[0])), at))
    matrix = sparse.csr_array(root.T @ root)
    plan = sparse_cholesky.Elimination.of(matrix, sparse_cholesky.least_degree_first(matrix, root))
    assert len(plan.factor.columns) < 2.01 * 2000


@pytest.mark.parametrize("head", [0, 25, 60])
def test_the_factor_wherever_lapack_takes_over(head, monkeypatch):
    rng = np.random.default_rng(head)
    half, rows = (rng.normal(size=(n, 60)) * (rng.random((n, 60)) < 0.04) for n in (70, 200))
    matrix = half.T @ half + np.eye(60)
    monkeypatch.setattr(sparse_cholesky, "_quickest_head", lambda _: head)
    order = sparse_cholesky.least_degree_first(*map(sparse.csr_array, (matrix, half)))
    plan, at = sparse_cholesky.Elimination.of(sparse.csr_array(matrix), order), np.nonzero(matrix)
    factor, inverse = plan.factored(plan.places(*at), matrix[at]), np.linalg.inv(matrix)
    close(2 * np.log(factor.pivots).sum(), np.linalg.slogdet(matrix)[1])
    close(factor.inverse[plan.places(*at)], inverse[at])
    close(factor.finished(factor.whitened(rows)), rows @ inverse, atol=1e-14)
    close(factor.inverse_forms(sparse.csr_array(rows)), np.vecdot(rows @ inverse, rows))
    assert plan.factored(plan.places(*at), (matrix - 1.5 * np.eye(60))[at]) is None


@pytest.mark.parametrize("part", ["loadings", "precision"])
def test_a_file_whose_entries_are_out_of_range_is_refused(part, monkeypatch, tmp_path):
    force_sparse(monkeypatch)
    surefit.fit("real ~ (1|a) + (1|b)", clinics(200)).save(path := tmp_path / "model.json")
    entries = json.loads(path.read_text())
    del entries["checksum"]
    entries["covariance"]["other_groups"][part]["columns"][0] = 7
    path.write_text(json.dumps(entries | {"checksum": checksum(entries)}))
    with pytest.raises(surefit.DataError, match="covariance"):
        surefit.load(path)


def test_small_groups_do_not_load_the_compiler():
    code = (
        "import sys, numpy as np, surefit; i = np.arange(300); "
        "rows = {'y': np.sin(i * i) + i % 7, 'a': i % 30, 'b': i % 7}; "
        "surefit.fit('y ~ (1|a) + (1|b)', rows).predict(rows, interval='confidence'); "
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_factor_that_is_both_fixed_and_random_is_named(monkeypatch):
    force_sparse(monkeypatch)
    with pytest.raises(surefit.DataError, match="other terms span the random term 'Intercept.b'"):
        surefit.fit("real ~ z + C(b) + (1|a) + (1|b) + (1|area)", clinics())
