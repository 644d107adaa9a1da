"""Every kind of model, by every method of `Fit`, by every route, against the result in memory.

A method may refuse a kind of model, but then it must do so on every route.
"""

import dataclasses
import functools
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from support import close, models

import surefit
from surefit.engine import rows
from surefit.io import fileset, split
from surefit.model.origin import OtherRows
from surefit.model_frame import frame as model_frame

dd = pytest.importorskip("dask.dataframe")

KINDS = ["interactions", "aliased", "exposure", "limit", "firth", "short", "clustered", "survey"]
KINDS += ["frequency", "tariff", "theta", "lasso", "classes", "ordinal", "probit"]
ABSORBED = ["absorbed", "absorbed counts", "absorbed limit", "absorbed flags", "absorbed alone"]
ABSORBED += ["absorbed bands", "absorbed slopes", "absorbed slopes, limit", "instruments", "event"]
PENALISED = ["smooth", "mixed", "mixed counts", "smooth and mixed", "prepared groups"]
KINDS += [*ABSORBED, "few clusters", *PENALISED, "power", "prepared", "filled"]
COMBINED = ["many groups", "mixed, clustered", "smooth survey", "absorbed smooth", "ordinal mixed"]
PENALISED += COMBINED
PARTIAL = ["cox", "cox, late entry", "cox, smooth", "cox, lasso", "matched"]
FOUND = ["auto", "auto counts", "surface"]
PENALISED += FOUND
KINDS += [*COMBINED, *PARTIAL, *FOUND, "scorecard"]


def drawn(ax):
    pyplot.close(ax.figure)
    return [line.get_xydata() for line in ax.lines]


def first_variable(fit):
    return "x" if " x" in fit.formula or "(x" in fit.formula else "z"


METHODS = {
    "summary": lambda fit, _: str(fit).splitlines()[:2],
    "to_dict": lambda fit, _: {key: fit.to_dict()[key] for key in ("coef", "errors", "omitted")},
    "table": lambda fit, _: fit.table(),
    "conf_int": lambda fit, data: fit.conf_int(
        0.9, "profile" if len(fit.coef) < 4 and not fit.random_sd.size else "wald", data
    ),
    "anova": lambda fit, data: fit.anova(data=data),
    "wald_test": lambda fit, _: fit.wald_test([f"{name} = 0" for name in fit.coef.index[:1]]),
    "with_cov": lambda fit, data: fit.with_cov(surefit.Cluster("k"), data).table(),
    "group_effects": lambda fit, _: fit.group_effects(),
    "event_study": lambda fit, _: fit.event_study(),
    "instrument_tests": lambda fit, _: fit.instrument_tests(),
    "random_table": lambda fit, data: (
        fit.random_table(0.8, data).round(3) if len(fit.random_sd) < 2 else None
    ),
    "predicted means": lambda fit, _: fit.predict(models.new_rows(), unseen="nan"),
    "marginal_effects": lambda fit, data: fit.marginal_effects(data=data),
    "means": lambda fit, data: fit.means(first_variable(fit), by="h", data=data),
    "contrasts": lambda fit, data: fit.contrasts(first_variable(fit), data=data),
    "subgroups": lambda fit, data: fit.subgroups(first_variable(fit), "h", data=data),
    "residuals": lambda fit, data: fit.residuals("pearson", data).to_numpy(),
    "influence": lambda fit, data: fit.influence(data).to_numpy(),
    "vif": lambda fit, data: fit.vif(data),
    "overdispersion": lambda fit, _: fit.overdispersion(),
    "proportional_odds_test": lambda fit, data: fit.proportional_odds_test(data),
    "proportional_hazards_test": lambda fit, data: fit.proportional_hazards_test(data),
    "survival": lambda fit, _: fit.predict(
        models.new_rows(), "survival", times=[1, 6], unseen="nan"
    ),
    "adjusted survival": lambda fit, data: fit.contrasts("x", time=6, data=data),
    "martingale": lambda fit, data: fit.residuals("martingale", data).to_numpy(),
    "evaluate": lambda fit, data: fit.evaluate(data).scalars(),
    "importance": lambda fit, data: fit.importance(data).round(5),
    "thresholds": lambda fit, data: fit.thresholds(data, [0.313, 0.517]),
    "terms": lambda fit, _: fit.predict(models.new_rows(), "terms", unseen="nan"),
    "points": lambda fit, _: fit.predict(models.new_rows(), "points", unseen="nan"),
    "reasons": lambda fit, data: (
        fit.reasons(models.new_rows(), 1, unseen="nan", data=data).fillna("").to_numpy().tolist()
    ),
    "to_query": lambda fit, _: fit.to_query("terms", "rows")[:30],
    "drift": lambda fit, data: fit.drift(models.data()[:150], data=data),
    "weights_of_evidence": lambda fit, data: fit.weights_of_evidence(data),
    "actual_vs_expected": lambda fit, data: fit.actual_vs_expected("w", data, bins=3),
    "lift": lambda fit, data: fit.lift(data, bins=1),
    "rating_table": lambda fit, data: fit.rating_table(data),
    "predict": lambda fit, _: fit.predict(models.new_rows(), interval="confidence", unseen="nan"),
    "design_matrix": lambda fit, _: fit.design_matrix(models.data()[:20]),
    "to_sql": lambda fit, _: fit.to_sql(all_levels=True)[:40],
    "plot": lambda fit, data: drawn(fit.plot.curve(data=data)),
}
TESTED_BELOW = {"save", "report", "to_torch", "cross_validate"}


def outcome(method, fit, data=None):
    try:
        return METHODS[method](fit, data)
    except surefit.SurefitError as error:
        assert len(str(error).split()) > 5, "an error must say why"
        assert not isinstance(error, OtherRows)
        return type(error)


@functools.cache
def in_memory(kind):
    fit = models.fitted(kind)
    return {method: outcome(method, fit) for method in METHODS}


def assert_alike(got, want):
    if dataclasses.is_dataclass(want):
        got, want = vars(got), vars(want)
    if isinstance(want, pd.DataFrame):
        assert list(got.index) == list(want.index) and list(got) == list(want)
        got, want = (x.select_dtypes("number").to_numpy() for x in (got, want))
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        got, want = list(got.values()), list(want.values())
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif isinstance(want, np.ndarray) and not want.size:
        assert got.shape == want.shape
    elif isinstance(want, float | np.ndarray):
        close(got, want, 1e-6, 1e-9, nan=True)
    else:
        assert got == want


# Routes that differ only in how the rows are read take turns, to keep the tests short.
IN_TURN = ["many parts"], ["dask"], ["one part", "polars"]
CASES = [
    pytest.param(kind, route, marks=[pytest.mark.slow] * (route in ("many parts", "dask", "torch")))
    for turn, kind in enumerate(KINDS)
    for route in ["kernels", "torch", "saved", *IN_TURN[turn % 3]]
    if not (route == "torch" and kind in ABSORBED + PENALISED + PARTIAL)
]


@pytest.fixture
def fit_by_route(request, tmp_path, monkeypatch):
    """Return a function that fits, and gives the fit with any `data` that its methods need."""
    route, frame = request.param, models.data()
    monkeypatch.setenv("SUREFIT_NUM_THREADS", "2")
    source, more = frame, {}
    if route == "polars":
        source = pl.from_pandas(frame)
    elif route == "kernels":
        request.getfixturevalue("large_data_path")
        for module in rows, model_frame:
            monkeypatch.setattr(module, "block_rows_for", lambda *shape: 110)
    elif route == "dask":
        source = dd.from_pandas(frame, npartitions=2)
    elif route == "torch":
        more = {"device": pytest.importorskip("torch").device("cpu")}
    elif route != "saved":
        for module in fileset, split:
            monkeypatch.setattr(module, "SCANNED_IN_MEMORY", 0)
        frame.to_parquet(tmp_path / "rows.parquet")
        source = surefit.scan(tmp_path / "rows.parquet", 110 if route == "many parts" else None)

    def fit(kind):
        formula, options = models.MODELS[kind]
        fitted = surefit.fit(formula, source, **options, **more)
        if route != "saved":
            return fitted, None
        fitted.save(tmp_path / "model.json", all_levels=True)
        return surefit.load(tmp_path / "model.json"), frame

    return fit


@pytest.mark.parametrize(("kind", "fit_by_route"), CASES, indirect=["fit_by_route"])
def test_every_method_on_every_route(kind, fit_by_route):
    fit, data = fit_by_route(kind)
    for method, want in in_memory(kind).items():
        got = outcome(method, fit, data)
        assert isinstance(got, type) == isinstance(want, type), method
        assert_alike(got, want)


@pytest.mark.parametrize("kind", ABSORBED + PENALISED + PARTIAL)
def test_a_kind_that_no_device_takes_says_so(kind):
    (formula, options), device = models.MODELS[kind], pytest.importorskip("torch").device("cpu")
    with pytest.raises(surefit.FormulaError, match="not offered with device"):
        surefit.fit(formula, models.data(), **options, device=device)
    fit = surefit.fit(formula, models.data(), **options, device="auto")
    assert_alike(outcome("table", fit), in_memory(kind)["table"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_kind_has_a_report(kind, tmp_path, blank_pictures):
    fit = models.fitted(kind)
    fit.report(tmp_path / "report.html")
    title = str(fit).splitlines()[0].partition(" (")[0]
    assert title in (tmp_path / "report.html").read_text("utf-8")


NO_FOLDS = {"short": "the optimum", "filled": "no level has 65"}
NO_FOLDS["prepared groups"] = NO_FOLDS["filled"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_kind_is_cross_validated_as_its_saved_model_is(kind, tmp_path):
    fit = models.fitted(kind)
    fit.save(tmp_path / "model.json", all_levels=True)
    if kind in NO_FOLDS:
        with pytest.raises(surefit.SurefitError, match=NO_FOLDS[kind]):
            fit.cross_validate(2)
        return
    found = fit.cross_validate(2)
    assert np.isfinite(found.estimate).any()
    assert_alike(surefit.load(tmp_path / "model.json").cross_validate(2, data=models.data()), found)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_goes_to_torch(kind):
    torch, fit, data = pytest.importorskip("torch"), models.fitted(kind), models.data()
    if kind in ("limit", *ABSORBED, *PENALISED, *PARTIAL):
        with pytest.raises(surefit.SurefitError, match="limiting fit|not offered"):
            fit.to_torch()
        return
    offsets = {"exposure": np.log(data.z * data.n) + data.off, "tariff": np.log(data.z)}
    offsets |= {"ordinal": data.off, "power": np.log(data.z), "prepared": np.log(data.z)}
    inputs = [fit.design_matrix(), *([offsets[kind]] if kind in offsets else [])]
    got = fit.to_torch()(*(torch.tensor(each.to_numpy()) for each in inputs))
    close(got.detach(), fit.predict())


def test_no_method_is_left_out():
    methods = {name for name, _ in inspect.getmembers(surefit.Fit, inspect.isfunction)}
    assert {name for name in methods if name[0] != "_"} <= {*METHODS, *TESTED_BELOW}
    for method in METHODS:  # each works for some kind, so none is only ever refused
        assert not all(isinstance(in_memory(kind)[method], type) for kind in KINDS), method
