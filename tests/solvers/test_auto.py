"""auto() is given data whose truth is known."""

import datetime

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from support import close, run

import surefit


def table(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x", "z", "u", "v"])
    frame["g"], frame["w"] = rng.choice(list("abcde"), rows), rng.integers(1, 4, rows)
    frame["eta"] = 0.5 * np.sin(2 * frame.x) + 0.6 * (frame.z > 0.4) + 0.4 * (frame.g == "b")
    return frame.assign(y=frame.eta + rng.normal(0, 0.5, rows)), rng


def distance(got, want):
    return float(np.sqrt(np.mean((np.asarray(got) - np.asarray(want)) ** 2)))


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, len(eta))),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
    "tweedie": lambda rng, eta: rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
}


@pytest.mark.parametrize("family", DRAWS)
def test_every_family_finds_a_curve_a_step_and_a_level(family):
    (frame, rng), (new, _) = table(), table(seed=1)
    frame["y"] = DRAWS[family](rng, frame.eta.to_numpy())
    link = {"link": "log"} if family == "gamma" else {}
    fit = surefit.fit("y ~ auto(x, z, u, v, g)", frame, family=family, **link)
    line = surefit.fit("y ~ x + z + u + v + g", frame, family=family, **link)
    assert distance(fit.predict(new, "link"), new.eta) < 0.6 * distance(
        line.predict(new, "link"), new.eta
    )
    assert fit.importance().loc[["u", "v"], "share"].sum() < 0.02


def test_a_jump_is_found_where_it_is():
    fit = surefit.fit("y ~ auto(x, z, g)", table()[0])
    at = fit.predict({"x": [0] * 4, "z": [-1, 0.37, 0.43, 2], "g": ["a"] * 4})
    close(np.diff(at), [0, 0.6, 0], 0, 0.07)


def test_a_marginal_effect_is_a_slope_that_takes_in_a_jump():
    frame = table(20_000)[0].eval("y = y + 0.3 * u\nu = u / 100")
    found = surefit.fit("y ~ auto(x, z, u)", frame).marginal_effects().estimate
    close(found[["z", "u"]], [0.6 * stats.norm.pdf(0.4), 30], 0.05)


def test_a_slope_is_whole_where_many_rows_are_at_the_end_of_the_range():
    frame = table(5000)[0].assign(u=lambda rows: (rows.u - 0.5).clip(0)).eval("y = y + 5 * u")
    close(surefit.fit("y ~ auto(x, z, u)", frame).marginal_effects().estimate["u"], 5, 0.05)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_an_ordinary_term_under_an_inverse_link(family):
    frame, rng = table(800)
    mean = 1 / (0.4 + 0.1 * frame.eta + 0.05 * (frame.u > 0))
    frame = frame.assign(y=rng.gamma(50, mean / 50), t=frame.u > 0)
    fit = surefit.fit("y ~ t + auto(x, z, g)", frame, family=family, link="inverse")
    assert distance(fit.predict(), mean) < 0.4 * mean.std()


def test_a_group_that_never_has_the_event_is_not_taken_for_copies():
    frame, rng = table()
    frame = frame.assign(v=frame.v.clip(0), y=(frame.v > 0) * rng.integers(0, 2, len(frame)))
    assert "copies" not in str(surefit.fit("y ~ auto(v, g, w)", frame, family="binomial"))


@pytest.mark.parametrize("name", ["id", "row"])
def test_an_id_stays_out_of_a_subset_and_of_the_folds(name):
    frame = table(500)[0][["u", "v"]].assign(y=[0] * 250 + [1] * 250, **{name: range(500)})
    fit = surefit.fit("y ~ auto(.)", frame, family="binomial", where="u > -1")
    assert list(fit.to_dict()["left_out"]) == [name]
    assert fit.cross_validate(2).estimate["auc"] < 0.6


@pytest.mark.parametrize("more", [20, 320])
def test_an_oversampled_class_teaches_no_noise(more):
    frame = table(400)[0][["x", "u", "v"]].assign(y=[0] * 360 + [1] * 40)
    frame = pd.concat([frame, frame[360:].sample(more, replace=True, random_state=0)])
    fit = surefit.fit("y ~ auto(.)", frame, family="binomial")
    assert fit.importance().edf.sum() < 10 and fit.cross_validate().estimate["auc"] < 0.65


def test_an_id_stays_out_in_spite_of_copies_but_a_count_of_weeks_stays_in():
    frame = table(200)[0][["x"]].assign(week=range(200), row=range(200)[::-1])
    frame = frame.assign(y=frame.week + frame.x, user_id=[f"u{k}" for k in range(200)])
    found = surefit.fit("y ~ auto(.)", pd.concat([frame, frame[:2]])).to_dict()["left_out"]
    assert found == {"row": "like an ID", "user_id": "like an ID"}
    assert "user_id" in surefit.fit("y ~ auto(.)", pd.concat([frame] * 2)).to_dict()["left_out"]


def test_a_small_weight_on_rare_events_teaches_no_noise():
    frames = (table(500, seed)[0].assign(y=[1] * 50 + [0] * 450) for seed in range(6))
    formula, options = "y ~ auto(x, z, u, v, g)", {"family": "binomial", "weights": "w"}
    fits = (surefit.fit(formula, x.assign(w=1 + x.y), **options) for x in frames)
    assert np.mean([fit.importance().edf.sum() for fit in fits]) < 3


def test_an_id_of_any_name_stays_out_after_oversampling():
    frame = table(600)[0][["x"]].assign(y=[0] * 560 + [1] * 40, mail=[f"m{k}" for k in range(600)])
    frame["X"] = range(600)
    fit = surefit.fit("y ~ auto(.)", pd.concat([frame, *[frame[560:]] * 9]), family="binomial")
    assert set(fit.to_dict()["left_out"]) == {"mail", "X"} and not fit.to_dict()["give_aways"]


def test_many_uneven_copies_are_noticed_though_a_few_were_edited():
    frame = table(300)[0].sample(3000, replace=True, random_state=0, ignore_index=True)
    frame.loc[:14, "y"] += 0.01
    fit = surefit.fit("y ~ auto(x, z, u, g)", frame)
    assert "copies" in str(fit) and fit.cross_validate().estimate["rmse"] > 0.45


def test_oversampling_is_noticed_though_some_rows_coincide():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, [40, 60, 2], (500, 3)), columns=list("abc"))
    frame["y"] = [0] * 425 + [1] * 75
    frame = pd.concat([frame, frame[425:].sample(350, replace=True, random_state=0)])
    fit = surefit.fit("y ~ auto(.)", frame, family="binomial")
    assert "copies" in str(fit) and fit.cross_validate().estimate["auc"] < 0.65


def test_an_index_with_holes_is_an_id_and_an_age_is_not():
    frame = pd.DataFrame({"age": range(18, 91), "index": range(0, 730, 10)}).eval("y = age ** 0.5")
    assert list(surefit.fit("y ~ auto(.)", frame).to_dict()["left_out"]) == ["index"]


def test_a_tariff_without_noise_is_recovered():
    rng = np.random.default_rng(0)
    zone = rng.integers(0, 80, 3000)
    frame = pd.DataFrame({"zone": [f"z{k}" for k in zone], "y": rng.normal(size=80)[zone]})
    assert distance(surefit.fit("y ~ auto(.)", frame).predict(), frame.y) < 1e-3


def test_levels_are_shrunk_as_a_random_effect_would_be():
    """An effect is n / (n + k) of its level's distance from the centre, for one k."""
    rng = np.random.default_rng(0)
    g = np.arange(12).repeat(np.arange(5, 41, 3))
    frame = pd.DataFrame({"g": [f"g{k}" for k in g], "y": rng.normal(rng.normal(size=12)[g])})
    fit, groups = surefit.fit("y ~ auto(g)", frame), frame.groupby("g").y.agg(["mean", "size"])
    found, centre = fit.predict({"g": groups.index}), fit.predict({"g": ["new"]})
    k = groups["size"] * (groups["mean"] - found) / (found - centre)
    close(k, k.mean(), 1e-6)
    close(k.mean(), 1 / np.var(groups["mean"], ddof=1), 0.3)


def test_pairs_are_found_and_can_be_limited():
    frame, _ = table()
    frame["y"] += 0.5 * frame.u * frame.v + 0.5 * frame.x * (frame.g == "c")

    def pairs(option):
        shares = surefit.fit(f"y ~ auto(x, z, u, v, g{option})", frame).importance().share
        return [name for name in shares[shares > 0.005].index if ":" in name]

    assert (pairs(""), pairs(", pairs=1"), pairs(", pairs=0")) == (["u:v", "x:g"], ["u:v"], [])


@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
def test_a_monotone_curve_never_turns_and_is_flat_beyond_the_data(way, sign):
    frame, _ = table()
    frame["y"] += sign * 0.3 * frame.x + 0.3 * frame.x * frame.z
    fit = surefit.fit(f"y ~ auto(x, z, monotone={{'x': '{way}'}})", frame)
    x = np.r_[-1e9, np.linspace(frame.x.min(), frame.x.max(), 500), 1e9]
    for z in -2, 2:
        steps = sign * np.diff(fit.predict(pd.DataFrame({"x": x, "z": z})))
        assert steps.min() > -1e-12 and steps.sum() > 0.5 and steps[0] == steps[-1] == 0


def test_a_raw_table_is_taken_as_it_is():
    frame, rng = table()
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, len(frame)), "D")
    is_gap, spend = rng.random(len(frame)) < 0.2, rng.lognormal(size=len(frame)) * (frame.u > 0)
    y = frame.y + is_gap + (day.day_of_week == 6) - (spend == 0)
    raw = frame[["x", "z", "g"]].assign(y=y, day=day, v=frame.v.mask(is_gap), spend=spend)
    raw = raw.assign(id=range(len(raw)), name=[f"n{k}" for k in raw.index], one=1, again=raw.x)
    fit = surefit.fit("y ~ auto(.)", raw.assign(nothing=np.nan))
    assert fit.nobs == len(raw) and set(fit.to_dict()["left_out"]) == {
        "id",
        "name",
        "one",
        "again",
        "nothing",
    }
    row = {"x": 0, "z": 0, "g": "a", "day": datetime.date(2024, 6, 1), "v": 0, "spend": 0.3}
    changes = {"day": datetime.date(2024, 6, 2)}, {"v": None}, {"spend": 0}
    close([fit.predict(row | x)[0] - fit.predict(row)[0] for x in changes], [1, 1, -1], 0.15)
    assert np.isfinite(fit.predict(row | {"g": "new", "x": None})).all()


def test_a_column_that_separates_is_named_and_leaves_finite_predictions():
    frame, _ = table(600)
    frame = frame.assign(y=1 * (frame.y > 0.3), closed=np.where(frame.y > 0.3, "yes", "no"))
    fit = surefit.fit("y ~ auto(x, z, closed)", frame, family="binomial")
    assert list(fit.to_dict()["give_aways"]) == ["closed"] and "may give it away" in str(fit)
    assert np.isfinite(fit.predict(frame, "link")).all() and distance(fit.predict(), frame.y) < 0.02


def test_a_claims_cost_gives_its_count_away():
    frame, rng = table()
    claims = rng.poisson(0.3, len(frame))
    frame = frame.assign(y=claims, cost=rng.gamma(claims, 1000))
    fit = surefit.fit("y ~ auto(x, cost)", frame, family="poisson")
    assert list(fit.to_dict()["give_aways"]) == ["cost"]


def test_a_strong_signal_in_few_cells_is_not_taken_for_copies_but_a_multiple_is():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 7, (50_000, 3)), columns=list("abc"))
    frame["y"] = rng.binomial(1, np.where((frame.a > 4) & (frame.b > 4), 0.3, 1e-4))
    assert "copies" not in str(surefit.fit("y ~ auto(.)", frame, family="binomial"))
    some = frame[:400].assign(y=rng.normal(size=400), w=5)
    fit = surefit.fit("y ~ auto(.)", some, weights=surefit.Frequency("w"))
    assert "copies of 400" in str(fit) and fit.cross_validate().estimate["rmse"] > 0.9


@pytest.mark.parametrize("inside", ["x, z", "x, z, monotone={'x': 'up'}"])
def test_an_adjusted_fit_keeps_its_total_and_is_saved(inside, tmp_path):
    frame, rng = table(600)
    frame = frame.eval("t = sin(3 * x) + u / 3")
    frame["y"] = rng.poisson(np.exp(0.3 * frame.x + 0.5 * frame.t))
    fit = surefit.fit(f"y ~ t + auto({inside})", frame, family="poisson")
    close(fit.predict().sum(), frame.y.sum(), 1e-7)
    fit.save(tmp_path / "m.json")
    close(surefit.load(tmp_path / "m.json").se, fit.se)


def test_thousands_of_levels_in_two_factors():
    frame, rng = table(20_000)
    codes, effects = rng.integers(0, [[2000], [700]], (2, 20_000)), rng.normal(0, 0.4, (2, 2000))
    eta = frame.eta + effects[0, codes[0]] + effects[1, codes[1]]
    frame = frame.assign(a=codes[0], b=codes[1], y=frame.y - frame.eta + eta)
    fit = surefit.fit("y ~ auto(x, z, g, C(a), C(b), pairs=0)", frame)
    assert distance(fit.predict(), eta) < 1.1 * np.sqrt(1 / (10 / 0.25 + 1 / 0.16) + 0.25 / 28.6)


def test_pure_noise_predicts_as_the_mean_does():
    losses = []
    for seed in range(20):
        (frame, rng), (new, _) = table(400, seed), table(seed=99)
        frame["y"] = rng.normal(size=400)
        found = surefit.fit("y ~ auto(x, z, u, v, g)", frame).predict(new)
        losses.append((1 + np.mean(found**2)) / (1 + frame.y.mean() ** 2))
    assert np.mean(losses) < 1.005


def test_order_threads_units_and_repeats_change_nothing(monkeypatch):
    frame, formula = table(1500)[0], "y ~ v + auto(x, z, u, g)"
    repeated = frame.loc[frame.index.repeat(frame.w)]
    want = surefit.fit(formula, repeated).predict(frame)
    close(surefit.fit(formula, frame, weights=surefit.Frequency("w")).predict(frame), want, 0, 1e-7)
    monkeypatch.setenv("SUREFIT_NUM_THREADS", "1")
    other = repeated.sample(frac=1, random_state=0).eval("y = 1024 * y\nx = x / 4096")
    close(surefit.fit(formula, other).predict(frame.eval("x = x / 4096")) / 1024, want, 0, 1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_copies_of_rows_are_no_more_evidence(family):
    frame, rng = table(800)
    frame = frame.round({"x": 1, "z": 1})  # so that the knots are no sample quantiles
    frame["y"], formula = DRAWS[family](rng, 3 * frame.eta), "y ~ u + auto(x, z, g)"
    once = surefit.fit(formula, frame, family=family)
    thrice = surefit.fit(formula, pd.concat([frame] * 3), family=family)
    close(thrice.predict(frame), once.predict(frame), 0, 1e-6)
    close(thrice.se, once.se, 1e-6)
    assert "copies of 800 distinct rows" in str(thrice)


def test_weights_by_class_teach_no_noise_and_true_counts_stay_evidence():
    frame, rng = table(20_000)
    frame["y"] = rng.binomial(1, expit(frame.eta - 2))
    some = frame[:2000].assign(w=1 + 9 * frame.y)
    assert (
        surefit.fit("y ~ auto(x, u, v)", some, family="binomial", weights="w")
        .importance()
        .edf.sum()
        < 15
    )
    cells = frame.round(1).groupby(["y", "z", "g"], as_index=False).size()
    fit = surefit.fit("y ~ auto(z, g)", cells, family="binomial", weights=surefit.Frequency("size"))
    assert "copies" not in str(fit) and fit.importance().share["g"] > 0.1


def test_an_ordinary_coefficient_is_adjusted_for_a_confounder_in_full():
    rng = np.random.default_rng(0)
    g, effects = rng.integers(0, 500, 1000), rng.normal(0, 0.4, 500)
    t = 2 * effects[g] + rng.normal(size=1000)
    frame = pd.DataFrame({"g": g, "t": t, "again": t, "y": effects[g] + rng.normal(size=1000)})
    fit, full = (
        surefit.fit("y ~ t + auto(C(g), again)", frame),
        smf.ols("y ~ t + C(g)", frame).fit(),
    )
    close(fit.coef["t"], full.params["t"], 0, 1e-3)
    close(fit.se["t"], full.bse["t"], 0.05)  # their estimates of the noise differ
    assert list(fit.to_dict()["left_out"]) == ["again"]


@pytest.mark.parametrize("pairs", [0, 1])
def test_effects_list_a_gaps_level_and_none_that_has_no_rows(pairs):
    frame, _ = table()
    frame = frame.assign(y=frame.y + frame.x * (frame.g == "e"), g=frame.g.mask(frame.g == "e"))
    fit = surefit.fit(f"y ~ auto(x, g, pairs={pairs})", frame)
    means, effects = fit.means("g").estimate, fit.marginal_effects().estimate
    assert list(means.index) == [*"abcd", "missing"] and len(effects) == 5
    close(means["missing"], fit.predict(frame.assign(g=None)).mean())
    close(effects.iloc[1:], means.iloc[1:] - means["a"], 1e-7)


def test_many_names_are_taken_as_typed_but_a_few_levels_are_not():
    frame, rng = table(600)
    frame["car"] = rng.choice([f"car {k}" for k in range(80)] + ["Car 1"], 600)
    assert surefit.fit("y ~ auto(x, car)", frame).nobs == 600
    with pytest.raises(surefit.DataError, match="only by case"):
        surefit.fit("y ~ auto(x, g)", frame.replace({"g": {"b": "A"}}))


def test_exposure_is_proportional_and_the_total_is_kept():
    frame, rng = table()
    frame["y"] = rng.poisson(frame.w * np.exp(frame.eta))
    fit = surefit.fit("y ~ auto(x, z, g)", frame, family="poisson", exposure="w")
    close(fit.predict().sum(), frame.y.sum(), 1e-8)
    assert distance(np.log(fit.predict() / frame.w), frame.eta) < 0.08


def test_found_terms_get_no_p_values():
    fit = surefit.fit("y ~ u + auto(x, z, g)", table()[0])
    assert list(fit.p_values.index) == ["Intercept", "u"]
    assert "p_value" not in fit.contrasts("g") or fit.contrasts("g").p_value.isna().all()
    assert fit.marginal_effects().p_value.dropna().index.tolist() == ["u"]


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ("", "no column"),
        ("x) + (x", "Write it once"),
        ("x, pairs=-1", "pairs="),
        ("x, pair=1", "pairs"),
        ("x, monotone={'z': 'up'}", "monotone="),
        ("x, g, monotone={'g': 'up'}", "has levels"),
        ("bs(x, df=4)", "term of its own"),
    ],
)
def test_a_wrong_call_says_what_to_write(inside, message):
    with pytest.raises(surefit.FormulaError, match=message):
        surefit.fit(f"y ~ auto({inside})", table(50)[0])


def test_the_command(tmp_path):
    table(500)[0].drop(columns="eta").to_csv(tmp_path / "d.csv", index=False)
    flags = "--importance", "--cross-validate", 3, "--groups", "w", "--seed", 1, "--surface", "x,z"
    shown = run("fit", tmp_path / "d.csv", "y ~ auto(.)", *flags, "--plot", tmp_path / "p.png")
    assert shown.exit_code == 0 and (tmp_path / "p.png").stat().st_size > 5000
    assert "Importance of the terms" in shown.stdout and "'w' were kept together" in shown.stdout


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_a_small_group_that_was_copied_has_the_error_of_its_original_rows(cov):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2000), "t": np.arange(2000) < 100})
    rows["y"] = 0.4 * rows.t + 0.5 * rows.x + rng.normal(size=2000)
    fit = surefit.fit("y ~ t + auto(x)", rows.loc[rows.index.repeat(1 + 7 * rows.t)], cov=cov)
    assert fit.se.iloc[1] == pytest.approx(np.sqrt(1 / 100 + 1 / 1900), rel=0.15)


@pytest.mark.parametrize("weights", ["w", surefit.Sampling("w")])
@pytest.mark.parametrize(("level", "slope", "kept"), [(-4.7, 0.5, 100), (-6.0, 2.5, 30)])
def test_undersampled_rows_are_as_much_evidence_as_they_are(weights, level, slope, kept):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60_000, 2)), columns=["x", "z"])
    rows["y"] = rng.binomial(1, 1 / (1 + np.exp(-level - slope * rows.x)))
    some = rows[(rows.y == 1) | (rng.random(60_000) < 1 / kept)]
    some = some.assign(w=np.where(some.y, 1, kept))
    found = surefit.fit("y ~ auto(.)", some, family="binomial", weights=weights).importance()
    assert found.loc["x", "sd"] == pytest.approx(slope, rel=0.2) and found["edf"].sum() < 12


@pytest.mark.parametrize("family", ["negative_binomial", "tweedie"])
def test_a_few_duplicates_leave_an_estimated_theta_or_power_alone(family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=500)})
    rows["y"] = rng.poisson(np.exp(rows.x) * rng.gamma(2, 0.5, 500))
    rows["y"] = rng.gamma(2 * rows.y, 1) if family == "tweedie" else rows.y
    fits = [
        surefit.fit("y ~ auto(x)", x, family=family) for x in (rows, pd.concat([rows, rows[:10]]))
    ]
    assert (fits[1].theta or fits[1].power) == pytest.approx(
        fits[0].theta or fits[0].power, rel=0.05
    )


@pytest.mark.parametrize("weights", ["w", surefit.Sampling("w")])
@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_weights_by_class_shift_the_log_odds_and_change_no_slope(weights, family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(700, 3)), columns=["x", "z", "t"])
    rows["y"] = rng.binomial(1, 1 / (1 + np.exp(-np.sin(rows.x) - 0.5 * rows.t)))
    plain = surefit.fit("y ~ auto(x, z, t)", rows, family=family)
    rows["w"] = np.where(rows.y, 1, 25)
    weighted = surefit.fit("y ~ auto(x, z, t)", rows, family=family, weights=weights)
    shifts = plain.predict(kind="link") - weighted.predict(kind="link")
    assert np.ptp(shifts) < 1e-5 and shifts[0] == pytest.approx(np.log(25), abs=0.1)
    close(rows.w @ weighted.predict(), rows.w @ rows.y, 1e-6)
    bands = (x.predict(kind="link", interval="confidence") for x in (weighted, plain))
    got, want = ((x.upper - x.lower).mean() for x in bands)
    assert got == pytest.approx(want, rel=0.15)


@pytest.mark.parametrize("weights", ["w", surefit.Sampling("w")])
def test_an_effect_that_varies_with_the_risk_is_the_populations_after_undersampling(weights):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200_000), "t": rng.integers(0, 2, 200_000)})
    rows["y"] = rng.logistic(size=len(rows)) < -4.5 + 1.5 * rows.x + rows.t * (1 - 0.7 * rows.x)
    want = surefit.fit("y ~ t + ns(x, df=4)", rows, family="binomial").coef["t"]
    some = rows[rows.y | (rows.index % 30 == 0)].assign(w=lambda x: np.where(x.y, 1, 30))
    found = surefit.fit("y ~ t + auto(x)", some, family="binomial", weights=weights)
    assert abs(found.coef["t"] - want) < 2.5 * found.se["t"] < 0.15


def test_rows_that_were_alike_before_copying_are_many_originals():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["x", "z"])
    rows.loc[:1500] = np.nan
    rows["y"] = rng.logistic(size=6000) < (-3.5 + rows.x + np.sin(2 * rows.z)).fillna(-3)
    want = surefit.fit("y ~ auto(.)", rows, family="binomial")
    got = surefit.fit("y ~ auto(.)", pd.concat([rows, rows]), family="binomial")
    close(got.predict(rows), want.predict(), 0.01)


def test_survivors_who_share_the_full_time_at_risk_are_no_copies():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(50, 95, 5000), "sex": rng.integers(0, 2, 5000)})
    death = rng.exponential(np.exp(14 - 0.07 * rows.age - 0.4 * rows.sex))
    rows = rows.assign(y=death < 1825, days=np.ceil(death.clip(max=1825)))
    options = {"family": "poisson", "exposure": "days"}
    want = surefit.fit("y ~ sex + age", rows, **options).se["sex"]
    for each in rows, pd.concat([rows, rows]):
        got = surefit.fit("y ~ sex + auto(age)", each, **options)
        assert got.se["sex"] == pytest.approx(want, rel=0.03)


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_scores_that_predict_well_do_not_make_people_copies(family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 6, (5000, 5)), columns=list("abcde"))
    risk = (rows - 3) @ np.array([1, 0.8, 0.6, 0.5, 0.3]) + rng.logistic(size=5000) / 4
    rows["y"] = risk > 0 if family == "binomial" else (risk / 3).round()
    assert "copies" not in str(surefit.fit("y ~ auto(.)", rows, family=family).summary())
