"""The promises of a partial likelihood: its status, its times, its maximum and its range."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from support import close
from support.follow_up import follow_up

import surefit
from surefit.likelihoods.partial.efron import Ties

PLAIN = "Surv(time, dead) ~ x + arm"


def efron(eta, rows):
    """The log-likelihood, written out from its definition."""
    total = 0.0
    for time in rows.time[rows.dead == 1].unique():
        tied = ((rows.time == time) & (rows.dead == 1)).to_numpy()
        at_risk = ((rows.start < time) & (rows.time >= time)).to_numpy()
        for share in np.arange(tied.sum()) / tied.sum():
            total -= logsumexp(eta[at_risk], b=1 - share * tied[at_risk])
        total += eta[tied].sum()
    return total


@pytest.mark.parametrize(
    ("censored", "event", "is_named"),
    [
        (False, True, False),
        (1, 2, True),
        ("Alive", "Dead", True),
        ("Survived", "Died", True),
        ("no", "yes", True),
        ("删失", "死亡", True),
        ("no relapse", "any relapse", True),
    ],
)
def test_the_event_is_found_and_named(censored, event, is_named):
    rows = follow_up()
    fit = surefit.fit(PLAIN, rows.assign(dead=np.where(rows.dead, event, censored)))
    close(fit.coef, surefit.fit(PLAIN, rows).coef)
    assert (f"dead is {event!r}".replace("'", "") in str(fit).replace("'", "")) == is_named


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dead": lambda x: x.dead * x.k}, "Competing risks are not offered"),
        ({"dead": lambda x: x.arm}, "3 values"),
        ({"dead": lambda x: x.site}, "either may be the event"),
        ({"dead": 0}, "no events"),
        ({"time": lambda x: x.time.mask(x.index == 7, -9)}, "-9 in row 7.*cannot be negative"),
        ({"start": lambda x: x.start.mask(x.index == 7, 99)}, "row 7.*before its start"),
        ({"start": lambda x: x.time}, "no time at risk"),
    ],
)
def test_a_follow_up_that_cannot_be_is_refused(change, words):
    with pytest.raises(surefit.DataError, match=words):
        surefit.fit("Surv(start, time, dead) ~ x", follow_up().assign(**change))


def test_a_subset_of_ones_is_censored_where_the_others_are_twos():
    rows = follow_up().assign(dead=lambda x: x.dead + 1)
    with pytest.raises(surefit.DataError, match="no events"):
        surefit.fit(PLAIN, rows, where="dead == 1")
    assert surefit.fit(PLAIN, rows, where="dead == 2").to_dict()["events"] == (rows.dead == 2).sum()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("Surv(time, dead) ~ x + (1|family)", "frailty"),
        ("Surv(time, dead) ~ x + frailty(family)", "Frailty is not offered"),
        ("Surv(time, dead) ~ x | family", "strata"),
        ("Surv(time, dead) ~ x + cluster(family)", "Cluster"),
        ("Surv(time, dead) ~ x + x:log(time)", "not known while"),
        ("Surv(time, dead, type='left') ~ x", "only on the right"),
        ("Surv(time) ~ x", "time >= 0"),
        ("dead ~ x + strata(family)", "binomial"),
    ],
)
def test_what_is_not_offered_is_refused_in_words(formula, words):
    with pytest.raises(surefit.FormulaError, match=words):
        surefit.fit(formula, follow_up())


def test_the_formula_may_be_typed_in_other_ways():
    rows = follow_up()[["time", "dead", "x", "site"]]
    want = surefit.fit("Surv(time, dead) ~ x + strata(site)", rows).coef
    for formula in (
        "Surv(event=dead, time=time) ~ . + strata(site)",
        "Surv（time，dead） ~ x + strata（site）",
        "Surv(time / 365.25, dead == 1) ~ 0 + x + strata(site)",
    ):
        close(surefit.fit(formula, rows).coef, want)


@pytest.mark.parametrize("left", ["Surv(time, dead)", "Surv(start, time, dead)"])
def test_an_arm_without_events_has_no_maximum_until_firth(left):
    rows = follow_up().assign(dead=lambda x: x.dead * (x.arm != "c"))
    with pytest.raises(surefit.SeparationError, match="no events where 'arm' is 'c'") as error:
        surefit.fit(f"{left} ~ x + arm", rows)
    assert error.value.columns == ["arm"] and "Firth" in str(error.value)
    assert -8 < surefit.fit(f"{left} ~ x + arm", rows, penalty=surefit.Firth()).coef.iloc[-1] < -3


def test_a_combination_that_orders_the_events_is_named():
    rows = follow_up().assign(u=lambda x: -x.exact - x.z)
    with pytest.raises(surefit.SeparationError) as error:
        surefit.fit("Surv(exact, dead) ~ x + z + u", rows)
    assert sorted(error.value.columns) == ["u", "z"]


def test_firths_estimate_maximises_the_penalised_likelihood():
    rows, step = follow_up(60), 1e-3

    def objective(coef):
        near = [efron((coef[0] + h) * rows.x.to_numpy(), rows) for h in (-step, 0, step)]
        return -near[1] - np.log((2 * near[1] - near[0] - near[2]) / step**2) / 2

    fit = surefit.fit("Surv(start, time, dead) ~ x", rows, penalty=surefit.Firth())
    close(fit.coef, minimize(objective, [0.5], method="Nelder-Mead", tol=1e-8).x, 1e-3)


@pytest.mark.parametrize("size", [30, 3000])
def test_risks_of_any_size_neither_overflow_nor_cancel(size):
    """Each later entrant has a vastly higher risk than all before it."""
    rows = follow_up(120).assign(off=lambda x: size * x.start / 10, x=lambda x: x.x + 1e6)
    fit = surefit.fit("Surv(start, time, dead) ~ x + offset(off)", rows)
    at = [
        efron((rows.off + (fit.coef.x + h) * (rows.x - 1e6)).to_numpy(), rows)
        for h in (-1e-3, 0, 1e-3)
    ]
    close(fit.loglik, at[1], 1e-9)
    assert max(at) == at[1]


def test_matched_sets_have_the_likelihood_of_every_choice_of_cases():
    rows = follow_up(60)
    fit = surefit.fit("dead ~ x + z + strata(family)", rows, family="binomial")
    total = 0.0
    for _, own in rows.assign(eta=rows[["x", "z"]] @ fit.coef).groupby("family"):
        choices = itertools.combinations(own.eta, own.dead.sum())
        total += own.eta @ own.dead - logsumexp([sum(each) for each in choices])
    close(fit.loglik, total)


def test_matched_pairs_have_the_ratio_of_their_discordant_counts():
    exposed = [(1, 0)] * 22 + [(0, 1)] * 3 + [(1, 1)] * 9 + [(0, 0)] * 6
    rows = pd.DataFrame({"x": np.ravel(exposed), "case": [1, 0] * 40, "set": np.arange(80) // 2})
    fit = surefit.fit("case ~ x + strata(set)", rows, family="binomial")
    close([np.exp(fit.coef.x), fit.se.x**2], [22 / 3, 1 / 22 + 1 / 3], 1e-7)
    wins = np.array([1] * 22 + [0] * 3 + [0.5] * 15)
    close([fit.concordance, fit.concordance_se], [wins.mean(), wins.std() / np.sqrt(40)])
    for formula in "case ~ x | set", "case ~ x + C(set)":
        assert "strata(group)" in str(surefit.fit(formula, rows, family="binomial"))


def test_what_sets_were_matched_on_is_aliased_and_the_rest_still_predicts():
    rows = follow_up().assign(matched=lambda x: x.family * 1.5 + 40)
    fit = surefit.fit("dead ~ matched + x + strata(family)", rows, family="binomial")
    assert np.isnan(fit.coef.matched) and "does not vary among the rows" in str(fit)
    close(fit.predict(), np.exp(fit.coef.x * rows.x))
    with pytest.raises(surefit.FormulaError, match="has no ratio"):
        fit.contrasts("matched", scale="link")


def test_adjusted_survival_is_the_mean_prediction_and_has_the_delta_methods_error():
    rows = follow_up()
    fit = surefit.fit("Surv(time, dead) ~ x + strata(site)", rows)
    want = [fit.predict(rows.assign(site=x), "survival", times=9).mean() for x in "uv"]
    close(fit.means("site", time=9).estimate, want)
    one = fit.means("site", at={"x": 0.5}, time=9)
    band = fit.predict(
        {"x": [0.5] * 2, "site": ["u", "v"]}, "survival", times=9, interval="confidence"
    )
    close(one.se, band.prediction_9 * np.log(band.prediction_9 / band.lower_9) / 1.959963985, 1e-7)


def test_robust_errors_of_survival_are_the_jackknifes_of_the_weights():
    rows, new = follow_up(60).assign(w=1.0), {"x": [0.5]}

    def log_survival(frame):
        fit = surefit.fit("Surv(start, time, dead) ~ x", frame, weights="w", cov="model")
        return np.log(fit.predict(new, "survival", times=9).item())

    moves = [log_survival(rows.assign(w=1 + 1e-6 * (rows.index == k))) for k in rows.index]
    want = np.linalg.norm(np.subtract(moves, log_survival(rows))) / 1e-6
    fit = surefit.fit("Surv(start, time, dead) ~ x", rows, cov="HC0")
    band = fit.predict(new, "survival", times=9, interval="confidence")
    close(np.log(band.prediction_9 / band.lower_9) / 1.959964, [want], 1e-3)


def test_a_saved_baseline_is_exact_and_has_no_single_risk_sets_means(tmp_path):
    rows = follow_up()
    fit = surefit.fit("Surv(exact, dead) ~ x + arm + strata(site)", rows)
    fit.save(tmp_path / "model.json")
    asked = {"times": [2, 10, 25, 1000], "interval": "confidence"}
    want = fit.predict(rows, "survival", **asked)
    for other in surefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        close(other.predict(rows, "survival", times=asked["times"]), want.iloc[:, :4], nan=True)
        assert len(other._fitted.model.baseline.means) == 2
        with pytest.raises(surefit.DataError, match="all_levels=True"):
            other.predict(rows, "survival", **asked)
        close(other.means("arm", time=9, data=rows), fit.means("arm", time=9))
    fit.save(tmp_path / "model.json", all_levels=True)
    close(surefit.load(tmp_path / "model.json").predict(rows, "survival", **asked), want, nan=True)
    assert want.prediction_1000.isna().all()


def test_a_set_of_models_predicts_each_segments_survival():
    rows = follow_up()
    fits = surefit.fit_by("arm", "Surv(time, dead) ~ x + strata(site)", rows)
    for interval in None, "confidence":
        asked = {"kind": "survival", "times": [3, 9], "interval": interval}
        alone = surefit.fit("Surv(time, dead) ~ x + strata(site)", rows[rows.arm == "b"])
        close(np.asarray(fits.predict(rows, **asked))[rows.arm == "b"], alone.predict(**asked))


def test_a_model_without_predictors_has_the_baseline_alone():
    rows = pd.DataFrame({"t": [1, 2, 3, 4], "e": [1, 0, 1, 0]})
    fit = surefit.fit("Surv(t, e) ~ 1", rows)
    close(fit.loglik, -np.log(4 * 2))
    close(fit.predict(rows[:1], "survival", times=[1, 3]).ravel(), np.exp([-1 / 4, -3 / 4]))
    assert "Cox" in str(fit)


@pytest.mark.parametrize("seed", range(5))
def test_the_concordance_counts_every_comparable_pair(seed):
    rows = follow_up(60, seed).assign(x=lambda x: x.x.round())
    fit = surefit.fit("Surv(start, time, dead) ~ x + strata(site)", rows, weights="k")
    pairs = rows[rows.dead == 1].merge(rows, on="site", suffixes=("", "_j"))
    outlasts = (pairs.time_j > pairs.time) | ((pairs.time_j == pairs.time) & (pairs.dead_j == 0))
    pairs = pairs[outlasts & (pairs.start_j < pairs.time)]
    wins = (np.sign(fit.coef.x * (pairs.x - pairs.x_j)) + 1) / 2
    close(fit.concordance, np.average(wins, weights=pairs.k * pairs.k_j))


@pytest.mark.parametrize("ratio", [1e-6, 0.1, 0.11, 1.0])
def test_efrons_means_are_those_over_each_risk_set(ratio):
    counts = np.array([2, 18, 19, 5000])
    for count, found in zip(counts, np.transpose(Ties.of(counts, np.full(4, ratio))), strict=True):
        f = np.arange(count) / count
        r = 1 / (1 - f * ratio)
        terms = -np.log1p(-f * ratio), r, f * r, r * r, f * r * r, (f * r) ** 2
        assert found == pytest.approx(np.mean(terms, axis=1), rel=1e-13, abs=1e-15)
