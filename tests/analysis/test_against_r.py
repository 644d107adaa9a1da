"""Against car and sandwich. reference.R wrote the expected values."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import close

import surefit

FOLDER = Path(__file__).parent
ROWS, R = pd.read_csv(FOLDER / "rows.csv"), json.loads((FOLDER / "reference.json").read_text())
MODELS = {
    "gaussian": ("real", {"weights": "w"}),
    "binomial": ("wins", {"link": "cloglog", "trials": "n"}),
    "poisson": ("count", {"weights": "w", "offset": "off"}),
    "gamma": ("amount", {}),
}


@pytest.fixture(params=MODELS)
def family(request):
    return request.param


@pytest.fixture(params=["one block", "many blocks", "torch"])
def fit(family, request):
    response, options = MODELS[family]
    if request.param == "many blocks":
        request.getfixturevalue("large_data_path")
    if request.param == "torch":
        options = options | {"device": pytest.importorskip("torch").device("cpu")}

    def fit(terms="x * g + z", **more):
        return surefit.fit(f"{response} ~ {terms}", ROWS, family=family, **options, **more)

    return fit


def test_standard_errors(fit, family):
    for kind, want in R[family]["se"].items():
        close(fit(cov=surefit.Cluster("n") if kind == "cluster" else kind).se, want, 1e-6)


def test_tests(fit, family):
    want, robust = R[family], fit(cov="HC3")
    close(fit().anova("F").p_value, want["f"], 1e-6)
    close(robust.anova().p_value, want["wald"], 1e-6)
    test = robust.wald_test("g[T.b] = g[T.c], 2*x + z = 0.5")
    close([test.statistic, test.p_value], want["hypothesis"], 1e-5)
    close(surefit.compare(fit("x + g"), fit()).p_value[1:], want["compare"], 1e-6)


def test_diagnostics(fit, family):
    for each in fit(), fit(cov="HC1"):
        close(each.influence().iloc[:6, :3], R[family]["influence"], 1e-6)
        close(each.vif().gvif, R[family]["gvif"], 1e-6)
