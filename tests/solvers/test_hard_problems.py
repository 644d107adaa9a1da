from dataclasses import replace

import numpy as np
import pytest
from support import close, hard, oracle

import surefit
from surefit import ConvergenceError, DataError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kind", hard.KINDS)
def test_fresh_problems_are_right(kind):
    assert [hard.judge(hard.generate(kind, seed)) for seed in range(6)] == [("right", "")] * 6


@pytest.mark.parametrize("kind", hard.KINDS)
def test_and_right_in_blocks_with_the_kernels(kind, large_data_path):
    assert [hard.judge(hard.generate(kind, seed)) for seed in (6, 7)] == [("right", "")] * 2


def outcome(problem, units=1.0):
    try:
        fit = hard.fit(problem)
    except surefit.SurefitError as error:
        return type(error), [getattr(error, "rows", 0)]
    scale = np.append(1.0, units * np.ones(problem.x.shape[1]))
    return None, [*(fit.coef / fit.se), *(fit.se * scale), fit.deviance, fit.null_deviance]


@pytest.mark.parametrize("seed", [10, 11])
@pytest.mark.parametrize("kind", hard.KINDS)
def test_units_and_row_order_change_nothing(kind, seed):
    problem, rng = hard.generate(kind, seed), np.random.default_rng(seed)
    order = rng.permutation(len(problem.y))
    units = 2.0 ** rng.integers(-60, 60, problem.x.shape[1])
    parts = {name: getattr(problem, name) for name in ("x", "y", "weights", "offset")}
    shuffled = replace(problem, **{k: v[order] for k, v in parts.items() if v is not None})
    error, want = outcome(problem)
    for other, got in outcome(shuffled), outcome(replace(problem, x=problem.x * units), units):
        assert other is error
        close(got, want, 1e-7, nan=True)


def test_a_large_residual_polynomial_to_full_precision():
    # Built as NIST's Wampler5 is: a sixth difference is orthogonal to every quintic.
    x, noise = np.arange(21.0), np.convolve(np.arange(15) % 4 - 1, [1, -6, 15, -20, 15, -6, 1])
    powers = x[:, None] ** np.arange(1, 6)
    close(surefit.fit_arrays(powers, 1 + powers.sum(axis=1) + 1e6 * noise).coef, np.ones(6), 1e-15)


def test_a_response_with_a_huge_mean(large_data_path, frame):
    y = 1.7e12 + frame.real
    fit = surefit.fit_arrays(frame.x, y)
    coef, se, rss = oracle.polish(
        np.column_stack([np.ones(300), frame.x]), y, "gaussian", "identity", fit.coef
    )
    close([*fit.coef, *fit.se, fit.deviance], [*coef, *se, rss], 1e-12)
    close(fit.null_deviance, (y - 1.7e12).var() * 299, 1e-12)


def test_perfect_and_saturated_fits_are_returned():
    line = surefit.fit("y ~ x + z", {"x": [1, 2, 3, 5], "z": [3, 1, 4, 1], "y": [3, 5, 7, 11]})
    assert line.coef.tolist() == [1, 2, 0] and line.deviance == 0 and "perfect" in str(line)
    data = {"y": [3, 7, 1], "n": [9, 9, 9], "g": list("abc")}
    for family, options in ("poisson", {}), ("binomial", {"trials": "n"}), ("gamma", {}):
        fit = surefit.fit("y ~ g", data, family=family, **options)
        close(fit.predict() * (9 if options else 1), data["y"], 1e-12)
        assert fit.df_resid == 0 and "saturated" in str(fit)
    exact = surefit.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 2, 4, 8]}, family="poisson")
    close(exact.coef, [0, np.log(2)], 1e-14, 1e-14)


@pytest.mark.parametrize(
    ("family", "link", "y", "safe"),
    [
        ("binomial", "log", [0, 0, 1, 0, 1, 1, 1, 1], "logit"),
        ("poisson", "identity", [0, 0, 0, 1, 4, 6, 9, 14], "log"),
    ],
)
def test_an_optimum_on_the_boundary(family, link, y, safe):
    with pytest.raises(ConvergenceError, match=f'boundary.*link="{safe}"'):
        surefit.fit_arrays(np.arange(8), y, family=family, link=link)


def test_a_valid_start_is_found_without_an_intercept():
    x = np.array([[1, -0.9], [-0.9, 1], [50, 1], [60, 2], [1, 1], [70, -3]])
    y = np.array([1, 2, 45, 66, 2, 70.0])
    fit = surefit.fit_arrays(x, y, intercept=False, family="poisson", link="identity")
    close(fit.coef, oracle.polish(x, y, "poisson", "identity", [1, 1])[0])


def test_a_plateau_at_infinity_is_no_optimum():
    with pytest.raises(ConvergenceError):
        surefit.fit("y ~ g", {"y": [1, 2, 3, -1, 0, 1], "g": list("aaabbb")}, link="log")


def test_an_optimum_across_the_pole_of_the_inverse_link():
    fit = surefit.fit("y ~ g", {"y": [1, 2, 3, -1, -2, -3.5], "g": list("aaabbb")}, link="inverse")
    close(fit.coef, [1 / 2, -3 / 6.5 - 1 / 2])


def test_more_columns_than_rows():
    with pytest.raises(DataError, match="9 columns but only 5 rows.*penalty"):
        surefit.fit_arrays(np.random.default_rng(0).normal(size=(5, 8)), np.arange(5))


def test_a_prediction_that_depends_on_an_aliased_column_is_refused(frame):
    frame = frame.assign(start=1.7e9 + frame.x, end=1.7e9 + frame.x + frame.z)
    fit = surefit.fit("real ~ start + end + z", frame)
    assert np.isfinite(fit.predict(frame)).all()
    frame.loc[2, "z"] += 0.01
    with pytest.raises(DataError, match="row 2 depends on 'z'"):
        fit.predict(frame)
    assert np.flatnonzero(np.isnan(fit.predict(frame, unseen="nan"))).tolist() == [2]


def test_an_empty_cell_has_no_prediction(frame):
    fit = surefit.fit("real ~ g * h", frame[(frame.g != "a") | (frame.h != "v")])
    with pytest.raises(DataError, match="undetermined"):
        fit.predict({"g": ["a"], "h": ["v"]})


def test_the_certificate(frame):
    fit = surefit.fit("flag ~ x + z + I(2 * z)", frame, family="binomial")
    p, certificate = fit.predict(), fit.certificate
    x = np.column_stack([np.ones(300), frame.x, frame.z]) * np.sqrt(p * (1 - p))[:, None]
    close(certificate.condition_number, np.linalg.cond(x / np.linalg.norm(x, axis=0)), 1e-8)
    assert (certificate.rank, certificate.columns) == (3, 4)
    assert certificate.converged and certificate.exists and certificate.convex
    assert certificate.distance < 1e-8
    local = surefit.fit("real ~ x", frame, link="log").certificate
    assert not (local.convex or local.exists) and "local" in str(local)
