import re

import numpy as np
import pytest
from scipy import special
from support import close, oracle

import surefit
from surefit import ConvergenceError, FormulaError, GradientDescent, SeparationError


def train(frame, formula="flag ~ x + z", family="binomial", **settings):
    return surefit.fit(formula, frame, family=family, solver=GradientDescent(**settings))


@pytest.mark.parametrize("batch_size", [None, 64])
@pytest.mark.parametrize("scale", ["standard", "max", None])
def test_it_takes_the_steps_of_torch_sgd(scale, batch_size, frame):
    torch = pytest.importorskip("torch")
    x = np.column_stack([frame.g == "b", frame.g == "c", frame.z])
    centre, size = {"standard": (x.mean(0), x.std(0)), "max": (0, x.max(0)), None: (0, 1)}[scale]
    inputs, y = torch.tensor((x - centre) / size), torch.tensor(frame.flag.to_numpy(float))
    coef = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    optimiser, rng = torch.optim.SGD([coef], lr=0.02, momentum=0.9), np.random.default_rng(5)

    def loss(rows):
        eta = inputs[rows] @ coef[1:] + coef[0]
        accuracy = ((eta > 0) == y[rows]).double().mean().item()
        return torch.nn.functional.binary_cross_entropy_with_logits(eta, y[rows]), accuracy

    history = [[0, np.log(2), 1 - frame.flag.mean()]]
    for epoch in range(1, 26):
        order = rng.permutation(300)
        for start in range(0, 300, batch_size or 300):
            optimiser.zero_grad()
            loss(order[start : start + (batch_size or 300)])[0].backward()
            optimiser.step()
        if epoch in (10, 20, 25):
            value, accuracy = loss(slice(None))
            history.append([epoch, value.item(), accuracy])
    settings = {"batch_size": batch_size, "scale": scale, "log_every": 10, "seed": 5}
    fit = train(frame, "flag ~ g + z", learning_rate=0.02, momentum=0.9, epochs=25, **settings)
    slopes = coef.detach().numpy()[1:] / size
    close(fit.coef, [coef[0].item() - (slopes * centre).sum(), *slopes], 1e-11)
    close(fit.history, history, 1e-12)


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("real", "gaussian", "identity"),
        ("real", "gaussian", "log"),
        ("flag", "binomial", "logit"),
        ("flag", "binomial", "cloglog"),
        ("rare", "binomial", "log"),
        ("count", "poisson", "log"),
        ("big", "poisson", "log"),
        ("count", "poisson", "identity"),
        ("amount", "gamma", "inverse"),
        ("big", "gamma", "log"),
        ("amount", "inverse_gaussian", "inverse_squared"),
    ],
)
def test_defaults_reach_the_optimum(response, family, link, batch_size, frame):
    frame = frame[:120].assign(
        rare=frame.k == 1, big=frame["count"] * 1000 + 7, t=1.7e9 + 1e4 * frame.x
    )
    solver = GradientDescent(batch_size=batch_size)
    options = {"family": family, "link": link, "weights": "w", "offset": "off", "solver": solver}
    fit = surefit.fit(f"{response} ~ t + z + I(2 * z)", frame, **options)
    x = np.column_stack([np.ones(120), frame.t, frame.z])
    coef, se, _ = oracle.polish(x, frame[response], family, link, fit.coef[:3], frame.w, frame.off)
    assert fit.certificate.converged and (abs(fit.coef[:3] - coef) < 1e-6 * se).all()
    close(fit.se, [*se, np.nan], 1e-7, nan=True)


def test_a_budget_that_ends_short_says_so(frame):
    fit, best = (
        train(frame, learning_rate=1e-3, epochs=400),
        surefit.fit("flag ~ x + z", frame, family="binomial"),
    )
    gap = fit.coef - best.coef
    close(fit.certificate.distance, np.sqrt(gap @ np.linalg.solve(best.covariance, gap)))
    assert not fit.certificate.converged and fit.table().iloc[:, 1:].isna().all().all()
    assert f"NOT CONVERGED: the optimum has loss {-best.loglik / 300:.6g}" in str(fit)
    assert fit.history.epoch.tolist() == [*range(50), *range(50, 401, 10)]
    close(fit.predict(), special.expit(fit.design_matrix() @ fit.coef))
    assert train(frame, learning_rate=1.0, epochs=400).certificate.converged


@pytest.mark.parametrize("batch_size", [None, 20])
@pytest.mark.parametrize(
    ("y", "family"), [("real", "gaussian"), ("flag", "binomial"), ("count", "poisson")]
)
def test_divergence_suggests_a_rate_that_works(y, family, batch_size, frame):
    settings = {"momentum": 0.9, "epochs": 100, "batch_size": batch_size}
    with pytest.raises(ConvergenceError, match="diverged") as caught:
        train(frame, f"{y} ~ x + z", family, learning_rate=500, **settings)
    rate = float(re.search(r"learning_rate=([\d.e-]+),", str(caught.value))[1])
    assert (
        train(frame, f"{y} ~ x + z", family, learning_rate=rate, **settings).certificate.distance
        < 8
    )


def test_without_a_budget_falling_short_is_an_error(frame, monkeypatch):
    monkeypatch.setattr("surefit.solvers.gradient_descent.MOST_EPOCHS", 300)
    with pytest.raises(ConvergenceError, match="Newton"):
        train(frame, "flag ~ I(z + 1000)", scale=None)


def test_a_chosen_step_is_never_said_to_diverge(frame):
    for seed in range(10):
        assert (
            train(
                frame, "real ~ off", "gaussian", batch_size=4, epochs=3, seed=seed
            ).certificate.distance
            < 10
        )


def test_without_epochs_separation_is_an_error(frame):
    with pytest.raises(SeparationError):
        train(frame, "I(x > 0) ~ x", learning_rate=0.5)


def test_set_epochs_are_run_on_separable_rows_and_claim_no_optimum(frame, tmp_path):
    x, y, want = np.c_[np.ones(300), frame.x, frame.z], frame.x > 0, np.zeros(3)
    for _ in range(80):
        want += 0.3 * x.T @ (y - special.expit(x @ want)) / 300
    fit = train(frame, "I(x > 0) ~ x + z + I(2 * z)", learning_rate=0.3, epochs=80, scale=None)
    fit.save(tmp_path / "m.json")
    for each in fit, surefit.load(tmp_path / "m.json"):
        close(each.coef, [*want, np.nan], 1e-11, nan=True)
        close(each.predict(frame), special.expit(x @ want))
        assert not (each.certificate.converged or each.certificate.exists)
        assert each.table().iloc[:, 1:].isna().all().all()
        assert "NO OPTIMUM EXISTS" in str(each) and "NO OPTIMUM" in each.table().to_markdown()
    with pytest.raises(ConvergenceError, match="separated data has none"):
        fit.anova()
    loss, _ = fit.plot.history()
    assert len(loss.lines) == 1 and "No optimum" in loss.get_title("left")
    fit.report(tmp_path / "report.html")
    assert "NO OPTIMUM" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("binomial", [0, 0, 0, 1, 1, 1]),
        ("probit", [0, 0, 0, 1, 1, 1]),
        ("multinomial", [0, 0, 1, 1, 2, 2]),
        ("ordinal", [0, 0, 1, 1, 2, 2]),
    ],
)
def test_a_chosen_step_lasts_on_separable_rows(family, y):
    fit = train({"y": y, "x": range(6)}, "y ~ x", family, epochs=3000)
    assert list(fit.predict(kind="class")) == y and fit.history.epoch.iloc[-1] == 3000
    assert np.isfinite(fit.coef).all() and fit.history.loss.iloc[-1] < 1e-6


def test_the_loss_of_least_squares_is_the_mean_squared_error(frame):
    for solver in surefit.Newton(), GradientDescent(0.01, epochs=30):
        fit = surefit.fit("real ~ x", frame, weights="w", solver=solver)
        want = np.average((frame.real - fit.predict()) ** 2, weights=frame.w)
        close(fit.history.loss.iloc[-1], want)
    close(fit.history.loss[0], np.average(frame.real**2, weights=frame.w))
    assert fit.plot.history().get_ylabel() == "loss (mean squared error)"


def test_newton_fills_the_history_too(frame):
    fit = surefit.fit("flag ~ x + z", frame, family="binomial")
    history, accuracy = fit.history, ((fit.predict() > 0.5) == frame.flag).mean()
    close(history.iloc[-1], [fit.certificate.iterations, -fit.loglik / 300, accuracy])
    close(history.loss[0], fit.null_deviance / 600)
    assert list(surefit.fit("real ~ x", frame).history) == ["epoch", "loss"]


@pytest.mark.parametrize(
    "settings", [{"momentum": 1}, {"epochs": 0.5}, {"learning_rate": -1}, {"scale": "z"}]
)
def test_bad_settings(settings):
    with pytest.raises(FormulaError, match=next(iter(settings))):
        GradientDescent(**settings)
