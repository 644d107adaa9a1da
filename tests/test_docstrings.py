"""Everything public describes its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re
import shutil
from typing import get_args

import pytest
from support import ROOT

import surefit
from surefit import estimators, options
from surefit.families import LINKS
from surefit.likelihoods import FAMILIES, likelihood_for
from surefit.results.plots import EstimatePlots, Plots
from surefit.results.result_table import ResultTable

CLASSES = surefit.Fit, surefit.FitSet, surefit.Premium, surefit.Estimate, Plots, EstimatePlots
ESTIMATORS = estimators.GLMRegressor, estimators.GLMClassifier
SOME_METHODS = {
    surefit.Family: "natural_parameter log_partition log_base variance log_prob",
    surefit.Binomial: "log_prob",
    surefit.Multinomial: "log_prob",
    ResultTable: "to_markdown to_latex to_html to_word to_excel save",
}
NOT_CALLED_BY_USERS = "Fit", "FitSet", "Premium", "KaplanMeier", "Estimate", "Certificate"


def is_ours(member):
    return inspect.isfunction(member) and member.__module__.startswith("surefit")


PUBLIC = [getattr(surefit, name) for name in surefit.__all__] + [*ESTIMATORS, Plots.__call__]
PUBLIC += [getattr(kind, name) for kind, names in SOME_METHODS.items() for name in names.split()]
PUBLIC += [
    member
    for kind in CLASSES + ESTIMATORS
    for name, member in inspect.getmembers(kind, is_ours)
    if not name.startswith("_")
]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__qualname__)
def test_the_docstring_is_complete_and_true(thing, tmp_path, monkeypatch):
    text, signature = thing.__doc__, inspect.signature(thing)
    inherits = inspect.isclass(thing) and issubclass(thing, surefit.SurefitError)
    if not inherits and thing.__name__ not in NOT_CALLED_BY_USERS:
        names = set(signature.parameters) - {"self"}
        assert [name for name in names if not re.search(rf"(?m)^ +\**{name}: ", text)] == []
    if not inspect.isclass(thing) and signature.return_annotation is not None:
        assert "Returns:" in text
    if "import torch" in text:
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(text, {"surefit": surefit}, thing.__name__, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_an_editor_offers_the_names_that_work():
    assert set(get_args(options.LinkName)) == set(LINKS)
    offered = set(get_args(options.FamilyName))
    assert (
        {likelihood_for(x).family.name for x in offered} == set(FAMILIES) - {"tweedie"} <= offered
    )
