"""Each test runs on PyTorch's CPU device, and on CUDA where there is one."""

import functools
import sys

import numpy as np
import pytest
from scipy import sparse
from support import close, hard, mixed

import surefit
from surefit import FormulaError
from surefit.arrays import DEVICE, Torch, column_to_numpy
from surefit.engine import device as devices
from surefit.io import ArrayTable
from surefit.linalg import dense_system
from surefit.linalg.matrix import Coded, Dense
from surefit.model_frame import placement

try:
    import torch
except ImportError:
    torch = None


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if torch is None or (request.param == "cuda" and not torch.cuda.is_available()):
        pytest.skip(f"needs PyTorch with {request.param}")
    return torch.device(request.param)


def assert_same(got, want):
    close(got.table(), want.table(), 1e-7, nan=True)
    close(
        [got.deviance, got.null_deviance, got.loglik],
        [want.deviance, want.null_deviance, want.loglik],
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("real", {"weights": "w"}),
        ("real", {"link": "sqrt"}),
        ("flag", {"family": "binomial", "link": "cauchit"}),
        ("flag", {"family": "binomial", "penalty": surefit.Firth()}),
        ("flag", {"family": "binomial", "solver": surefit.GradientDescent(0.1, 0.5, 4, 99, "max")}),
        ("wins", {"family": "binomial", "link": "probit", "trials": "n"}),
        (
            "I(count * (k != 2))",
            {"family": "poisson", "solver": surefit.Newton(separation="limit")},
        ),
        ("count", {"family": "poisson", "exposure": "n", "solver": surefit.GradientDescent()}),
        ("amount", {"family": "gamma"}),
        ("amount", {"family": "inverse_gaussian", "link": "log"}),
    ],
)
def test_it_agrees_with_the_native_engine(
    response, options, fits, device, frame, monkeypatch, large_data_path
):
    monkeypatch.setattr(devices, "BLOCK_ENTRIES", {"cpu": 2000, "cuda": 2000})
    monkeypatch.setattr(devices, "RESIDENT_SHARE", 0.6 * fits)
    frame.loc[7, "x"], formula = np.nan, f"{response} ~ g * x + C(k) + h"
    assert_same(*(surefit.fit(formula, frame, device=d, **options) for d in (device, "cpu")))


@pytest.mark.parametrize("kind", hard.KINDS)
def test_hard_problems(kind, device, monkeypatch):
    monkeypatch.setattr(hard, "fit", functools.partial(hard.fit, device=device))
    assert hard.judge(hard.generate(kind, 20)) == ("right", "")


def test_data_goes_to_the_device_once(device, monkeypatch):
    sent, convert = [], Torch.convert
    monkeypatch.setattr(Torch, "convert", lambda xp, x: sent.append(x) or convert(xp, x))
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200_000, 8)), rng.integers(0, 2, 200_000) * 1.0
    fit = surefit.fit_arrays(x, y, family="binomial", device=device)
    assert_same(fit, surefit.fit_arrays(x, y, family="binomial"))

    def floats_sent():
        return sum(a.size for a in sent if isinstance(a, np.ndarray) and a.dtype == float)

    assert floats_sent() < 1.01 * (x.size + y.size)
    sent.clear()
    tensors = [torch.tensor(a, device=device) for a in (x, y)]
    assert_same(surefit.fit_arrays(*tensors, family="binomial", device=device), fit)
    assert floats_sent() < 10_000


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64"])
@pytest.mark.parametrize("where", ["there", None, "cpu", "auto"])
def test_tensors(dtype, where, device, frame):
    x, y = frame[["k", "n"]].to_numpy(float, copy=True), frame["count"].to_numpy()
    if dtype != "int64":
        x[3, 0] = np.nan
    tensor = (
        torch.tensor(x, device=device).to(getattr(torch, dtype)).requires_grad_(dtype != "int64")
    )
    options = {"family": "poisson", "device": device if where == "there" else where}
    got = surefit.fit_arrays(tensor, torch.tensor(y, device=device)[:, None], **options)
    want = surefit.fit_arrays(x, y, family="poisson")
    assert_same(got, want)
    close(got.predict(tensor), want.predict(x), nan=True)
    close(got.residuals(), want.residuals())


def test_a_boolean_tensor(device, frame):
    x = frame[["x", "off"]].to_numpy() > 0
    got, want = (
        surefit.fit_arrays(a, frame.real, device=d)
        for a, d in ((torch.tensor(x), device), (x, None))
    )
    assert_same(got, want)
    close(got.predict(), want.predict())


def test_a_sparse_matrix(device, frame):
    x = sparse.csr_array(frame[["flag", "x"]].clip(0).to_numpy())
    assert_same(*(surefit.fit_arrays(x, frame.real, device=d) for d in (device, None)))


@pytest.mark.parametrize("terms", ["1", "g * x + I(2 * x)", "0 + g"])
def test_to_torch_predicts_the_same(terms, device, frame):
    fit = surefit.fit(f"count ~ {terms}", frame, family="poisson", exposure="n")
    module, design = (
        fit.to_torch().to(device),
        torch.tensor(fit.design_matrix().to_numpy(), device=device),
    )
    offset = torch.tensor(np.log(frame.n.to_numpy()), device=device)
    for rows in design, design[:, int("Intercept" in fit.coef) :]:
        close(module(rows, offset).detach().cpu(), fit.predict(), 1e-13)
    with pytest.raises(surefit.DataError, match="offset="):
        module(design)


def test_missing_torch_gives_the_remedy(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(FormulaError, match="pip install torch"):
        surefit.fit("real ~ x", frame, device="cuda")
    with pytest.raises(FormulaError, match="pip install torch"):
        surefit.fit("real ~ x", frame, device="auto").to_torch()


@pytest.mark.skipif(torch is None, reason="needs PyTorch")
def test_a_missing_gpu_gives_the_remedy(frame, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(FormulaError, match='no CUDA GPU.*device="auto"'):
        surefit.fit("real ~ x", frame, device="cuda")


def test_auto_leaves_sparse_data_on_the_native_engine(monkeypatch):
    monkeypatch.setattr(placement, "_has_gpu", lambda: True)
    monkeypatch.setattr(placement, "checked_device", lambda device: device)
    assert placement.placed(ArrayTable(np.eye(3)), "auto")[1] == "cuda"
    assert placement.placed(ArrayTable(sparse.eye_array(3)), "auto")[1] is None


def test_the_module_takes_an_offset_to_its_own_device(device, frame):
    fit = surefit.fit("count ~ x", frame, family="poisson", offset="off")
    design, module = torch.tensor(frame[["x"]].to_numpy(), device=device), fit.to_torch()
    close(module.to(device)(design, frame.off.tolist()).detach().cpu(), fit.predict(), 1e-13)
    # The meta device, like a GPU, refuses a tensor from anywhere else.
    assert module.to("meta")(design.to("meta"), frame.off.to_numpy(copy=True)).is_meta


@pytest.mark.parametrize("fits", [True, False])
def test_a_streamed_file_goes_to_the_device_once_if_it_fits(
    fits, device, frame, monkeypatch, tmp_path
):
    moves, moved = [], Dense.moved
    monkeypatch.setattr(Dense, "moved", lambda x, xp: moves.append(type(x.values)) or moved(x, xp))
    monkeypatch.setattr(devices, "RESIDENT_SHARE", 0.6 * fits)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    formula, source = "flag ~ x + z + g", surefit.scan(tmp_path / "rows.csv", 100)
    fit = surefit.fit(formula, source, family="binomial", device=device)
    assert (moves.count(np.ndarray) <= 4) == fits
    assert_same(fit, surefit.fit(formula, frame, family="binomial"))


def test_a_large_factor_is_eliminated_there_too(device, monkeypatch):
    frame = mixed(8000).assign(level=np.arange(8000) % 1600)
    want = surefit.fit("amount ~ C(level) + g * x + h", frame, weights="w")
    monkeypatch.setattr(Coded, "gram", None)
    assert_same(surefit.fit(want.formula, frame, weights="w", device=device), want)


def test_cross_validation_seldom_waits_for_the_device(device, frame, monkeypatch):
    waits = []
    for name in "cpu", "__float__", "__bool__":
        method = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda x, f=method: waits.append(1) or f(x))
    options = {"family": "binomial", "penalty": surefit.ElasticNet()}
    fit = surefit.fit("flag ~ x + z + n", frame, device=device, **options)
    assert len(waits) < 8 * len(fit.path)
    close(fit.coef, surefit.fit(fit.formula, frame, **options).coef, 1e-7)


def test_a_wide_fit_is_factored_on_the_device(device, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 80)) + rng.normal(size=(1500, 1))
    y = rng.poisson(np.exp(0.2 * x[:, 0]))
    want = surefit.fit_arrays(x, y, family="poisson")
    monkeypatch.setattr(dense_system, "ON_DEVICE_FROM", 2)
    monkeypatch.setattr(dense_system, "lapack", None)
    got = surefit.fit_arrays(x, y, family="poisson", device=device)
    assert_same(got, want)
    close(got.certificate.condition_number, want.certificate.condition_number)
    assert DEVICE.get() is None


def test_a_long_column_comes_back_from_the_device_unchanged(device):
    column = torch.arange(2**21 + 2, dtype=torch.float64, device=device)[::2]
    assert np.array_equal(column_to_numpy(column), np.arange(0, 2**21 + 2, 2))
