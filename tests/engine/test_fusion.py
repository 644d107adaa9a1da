"""The traced kernel must give what the array code gives, and that must be what mpmath gives."""

import os
import shutil
import subprocess
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import close

import surefit
from surefit.engine import fusion
from surefit.engine.fusion import Fused
from surefit.engine.rows import Block, HeldRows
from surefit.families import LINKS
from surefit.formula import builder
from surefit.likelihoods import FAMILIES, PartialLikelihood, likelihood_for
from surefit.linalg.eliminated_system import EliminatedSystem
from surefit.linalg.matrix import Columns, CompiledColumns, CompiledDense, Dense
from surefit.solvers import sums

SCALAR = [
    name
    for name in FAMILIES
    if name not in ("negative_binomial", "multinomial", "ordinal", "tweedie")
    if not isinstance(likelihood_for(name), PartialLikelihood)
]
EDGES = [
    0.0,
    np.inf,
    -np.inf,
    np.nan,
    -1.0,
    -2.0,
    5e-324,
    1e-310,
    709.7,
    709.8,
    -745.0,
    -750,
    1e308,
]


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_elementary_functions_are_within_two_units_in_the_last_place(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500) * 10 ** rng.uniform(-18, 2.3, 1500)
    x = {"log": np.exp(x), "log1p": np.expm1(x.clip(-30))}.get(name, x)
    function = Fused(lambda x: (getattr(surefit.namespace(x), name)(x),), compiled=True)
    with mpmath.workdps(40):
        for got, value in zip(*function(x), x, strict=True):
            want = getattr(mpmath, name)(mpmath.mpf(value))
            assert abs(got - want) <= 2 * np.spacing(abs(got))
    assert all(function.programs.values())
    with np.errstate(all="ignore"):
        close(*function(np.array(EDGES)), getattr(np, name)(EDGES), 5e-16, nan=True)


def test_nan_reaches_sums_maxima_and_clips():
    function = Fused(lambda x: (x.sum(), x.max(), x.clip(0.0, 1.0)), compiled=True)
    for place in 0, 300, 999:
        x = np.arange(1000.0)
        x[place] = np.nan
        total, peak, clipped = function(x)
        assert np.isnan([total, peak, clipped[place]]).all()


def test_a_branch_is_checked_on_every_block():
    function = Fused(lambda x: (x + 1 if (x < 0).any() else x * 2,), compiled=True)
    for values, want in ([1, 2], [2, 4]), ([-1, 2], [0, 3]), ([3, 0], [6, 0]):
        close(*function(np.array(values, float)), want)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    "family", [*SCALAR, surefit.NegativeBinomial(2), surefit.Tweedie(1.3)], ids=str
)
def test_every_family_and_link_gives_the_array_codes_sums(family, link, monkeypatch):
    runs, run = [], fusion._Program.run
    monkeypatch.setattr(fusion._Program, "run", lambda *x: runs.append(x[2][0].size) or run(*x))
    rng, likelihood = np.random.default_rng(0), likelihood_for(family, link)
    x, y = rng.uniform(-1, 1, (1301, 5)), rng.integers(1, 4, 1301) / 4
    y = y.round() if likelihood.family.discrete and link != "probit" else y
    level = float(likelihood.link.link(np.array(0.4)))
    coef, vectors = np.append(level, rng.normal(0, 0.01, 5)), (y, rng.random(1301), x[:, 0] / 99)
    columns = Columns(np.ascontiguousarray(x.T), 0, 1301)
    designs = Dense(x, True), CompiledDense(x, True), CompiledColumns(columns, True)
    found = []
    for design in designs:
        rows = HeldRows.of(
            Block(lambda design=design: design, *vectors), 5, design is not designs[0]
        )
        with np.errstate(all="ignore"):
            point = sums.evaluate(rows, likelihood, coef, sums.Curvature.OBSERVED, 300 * coef)
            found.append(
                np.hstack([*map(np.ravel, point), sums.saturated_loglik(rows, likelihood, 2)])
            )
    close(found[1:], [found[0]] * 2, 1e-10, 1e-10, nan=True)
    is_common = link == "log" or (link == likelihood.family.default_link != "identity")
    if is_common:  # least squares has a pass of its own
        assert sum(map(bool, runs)) >= 2, "the kernel did not read both compiled designs"


@pytest.mark.parametrize(
    "formula",
    [np.log, special.expit, np.mean, lambda x: x.cumsum(), lambda x: 2**x, lambda x: x**x],
)
def test_what_cannot_be_traced_runs_as_it_is_written(formula):
    function, x = Fused(lambda x: (formula(x),), compiled=True), np.arange(1.0, 5.0)
    close(*function(x), formula(x), 0)
    assert not any(function.programs.values())


def test_a_fault_in_tracing_is_not_taken_for_that(monkeypatch):
    monkeypatch.setattr(fusion, "_needed", None)
    with pytest.raises(TypeError):
        Fused(lambda x: (x + 1,), compiled=True)(np.ones(3))


@pytest.mark.parametrize("width", [*range(14), 50, 301])
def test_the_gram_kernel_at_every_edge_of_its_tiles(width):
    rng = np.random.default_rng(width)
    x, weights, centre = rng.normal(size=(389, width)), rng.normal(size=389), rng.normal(size=width)
    full = np.column_stack([np.ones(389), x - centre])
    columns = Columns(list(np.ascontiguousarray(x.T)), 0, 389)
    for matrix in CompiledDense(x, True, centre), CompiledColumns(columns, True, centre):
        close(matrix.gram(weights), full.T @ (full * weights[:, None]), 0, 1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "count ~ x + g + big + z"},
        {"formula": "count ~ 0 + big + I(x + 1e6) + I(2 * x)"},
        {"formula": "count ~ g + x:big", "cov": "HC1"},
        {"formula": "count ~ big + x", "penalty": surefit.Firth()},
        {"formula": "real ~ big + poly(z, 2) + I(z + 1e-7 * x)", "family": "gaussian"},
    ],
    ids=lambda options: options["formula"],
)
def test_a_large_factor_is_eliminated_with_the_same_result(options, frame, monkeypatch):
    frame = frame.assign(big=pd.Categorical(np.arange(300) % 25))
    options = {"family": "poisson", "data": frame} | options
    want, eliminated, plain = surefit.fit(**options), [], EliminatedSystem.of
    monkeypatch.setattr(builder, "COMPILED_FROM", 0)
    monkeypatch.setattr(builder, "MANY_LEVELS", 10)
    monkeypatch.setattr(EliminatedSystem, "of", lambda *x: eliminated.append(1) or plain(*x))
    got = surefit.fit(**options)
    assert eliminated
    close(got.coef, want.coef, 1e-7, 1e-9, nan=True)
    close(got.se, want.se, 1e-7, nan=True)
    close(got.influence(), want.influence(), 1e-6)
    close(got.certificate.condition_number, want.certificate.condition_number, 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is elsewhere")
def test_compiling_is_announced_once_and_cached_when_the_install_is_read_only(tmp_path):
    # Root can write anywhere, so a file in the place of the folder stands for that.
    package = os.path.dirname(surefit.__file__)
    shutil.copytree(package, tmp_path / "surefit", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "surefit" / "linalg" / "kernels" / "__pycache__").touch()
    code = "from surefit.linalg.kernels.columns import digest; import numpy; digest(numpy.ones(3))"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    said = [
        subprocess.run(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            check=True,
        ).stderr
        for _ in range(2)
    ]
    assert b"compiling" in said[0] and not said[1]


def test_a_middling_fit_uses_the_kernels_only_once_they_are_loaded():
    code = """
import sys, numpy as np, surefit
from surefit.engine.fusion import Fused
runs, run = [], Fused._run
Fused._run = lambda *x: runs.append(1) or run(*x)
rng = np.random.default_rng(0)
x = rng.normal(size=(320_000, 10))
y = rng.logistic(size=len(x)) < x[:, 0]
first = surefit.fit_arrays(x[:20_000], y[:20_000], family="binomial")
assert not runs and "numba" not in sys.modules
surefit.fit_arrays(x, y, family="binomial")
runs.clear()
again = surefit.fit_arrays(x[:20_000], y[:20_000], family="binomial")
assert runs
np.testing.assert_allclose([again.coef, again.se], [first.coef, first.se], 1e-8)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
