"""Each cell of the manual's table of what goes with what is tried."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import close
from support.clinics import graded

import surefit
from surefit.combinations import (
    KINDS,
    NOT_CONDITIONED,
    NOT_WITH_AUTO,
    REFUSED,
    Feature,
    manual_table,
)

ROWS = graded()[:240].assign(period=range(240), d=lambda rows: rows.x + rows.w)
ROWS = ROWS.assign(k=ROWS.period % 4, first=np.where(ROWS.a % 2, 2, np.nan))
TERMS = dict(zip(KINDS[:-2], [" | a", " + s(x, k=4)", " + (1|a)", " | d ~ x"], strict=True))


def fit(terms, response="real", **options):
    if "strata" in terms:
        response, options = "Surv(t, flag)", options | {"family": "cox"}
    return surefit.fit(f"{response} ~ z{terms}", ROWS, **options)


def imputed(terms):
    rows = ROWS.assign(z=ROWS.z.where(ROWS.k > 0))
    response = "Surv(t, flag)" if "strata" in terms else "real"
    copies = surefit.impute(rows, 2, columns=["z", "real", "x", "t", "flag"], iterations=1)
    return surefit.fit(f"{response} ~ z{terms}", copies)


def device():
    return pytest.importorskip("torch").device("cpu")


TRIALS = {
    Feature.SMOOTHS: lambda x: fit(" + s(t, k=4)" + x),
    Feature.RANDOM: lambda x: fit(" + (1|b)" + x),
    Feature.INSTRUMENTS: lambda x: fit(x if "~" in x else x + " | d ~ w"),
    Feature.SERIAL: lambda x: fit(x, panel="period", cov=surefit.NeweyWest(2)),
    Feature.OTHER_FAMILIES: lambda x: fit(x, "count", family="poisson"),
    Feature.INFLUENCE: lambda x: fit(x).influence(),
    Feature.CRUDE: lambda x: surefit.table(fit(x), crude=True),
    Feature.ROBUST: lambda x: fit(x, cov="HC1"),
    Feature.LEVERAGE: lambda x: fit(x, cov="HC3"),
    Feature.EVENT_STUDY: lambda x: fit(" + event(first, k) + C(k) + C(fill(first))" + x),
    Feature.MARGINAL_EFFECTS: lambda x: fit(x).marginal_effects(),
    Feature.EXPERIENCE: lambda x: fit(x).actual_vs_expected("g"),
    Feature.CLUSTERED: lambda x: fit(x, cov=surefit.Cluster("a")),
    Feature.SEVERAL_WAYS: lambda x: fit(x, cov=surefit.Cluster("a", "b")),
    Feature.SURVEY: lambda x: fit(x, weights=surefit.Sampling("t")),
    Feature.STRATA: lambda x: fit(
        x, weights=surefit.Sampling("t"), cov=surefit.Cluster(strata="area")
    ),
    Feature.ORDINAL: lambda x: fit(x, "grade", family="ordinal"),
    Feature.MULTINOMIAL: lambda x: fit(x, "g", family="multinomial"),
    Feature.PENALTY: lambda x: fit(x, penalty=surefit.ElasticNet(0.1)),
    Feature.DESCENT: lambda x: fit(x, solver=surefit.GradientDescent()),
    Feature.LIMIT: lambda x: fit(x, solver=surefit.Newton(separation="limit")),
    Feature.DEVICE: lambda x: fit(x, device=device()),
    Feature.SEGMENTS: lambda x: surefit.fit_by("flag", f"real ~ z{x}", ROWS)[0],
    Feature.LIKELIHOOD: lambda x: (fit(x).anova("chi2"), fit(x).conf_int(method="profile")),
    Feature.PREDICTION_INTERVALS: lambda x: fit(x).predict(interval="prediction"),
    Feature.PROPORTIONAL_ODDS: lambda x: fit(x, "grade", family="ordinal").proportional_odds_test(),
    Feature.RATING_TABLE: lambda x: fit(
        x, "count", family="gaussian" if "~" in x else "poisson"
    ).rating_table(),
    Feature.SQL: lambda x: fit(x).to_sql(),
    Feature.IMPUTED: lambda x: imputed(x),
    Feature.REFITTING: lambda x: fit(x).with_cov("HC1"),
    Feature.TO_TORCH: lambda x: device() and fit(x).to_torch(),
}


@pytest.mark.parametrize("feature", [x for x in Feature if x in TRIALS])
def test_each_pair_works_or_is_refused_as_the_table_says(feature):
    refused, _ = REFUSED.get(feature, ((), ""))
    for kind, terms in TERMS.items():
        if kind in refused or feature in REFUSED.get(kind, ((), ""))[0]:
            first = kind if kind in refused else feature
            with pytest.raises(
                surefit.FormulaError, match=f"{first.capitalize()} are not offered|maximises none"
            ):
                TRIALS[feature](terms)
        else:
            assert len(str(TRIALS[feature](terms))) > 50


OF_HAZARDS = TRIALS | {
    Feature.ABSORBED: lambda x: fit(x + " | a"),
    Feature.SMOOTHS: lambda x: fit(" + s(x, k=4)" + x),
    Feature.SEGMENTS: lambda x: surefit.fit_by("area", f"Surv(t, flag) ~ z{x}", ROWS).coef,
    Feature.PREDICTION_INTERVALS: lambda x: fit(x).predict(interval="confidence"),
    Feature.SURVEY: lambda x: fit(x, weights=surefit.Sampling("w")),
}


@pytest.mark.parametrize("feature", OF_HAZARDS)
def test_each_works_with_a_partial_likelihood_or_is_refused(feature):
    if feature in (Feature.OTHER_FAMILIES, Feature.ORDINAL, Feature.MULTINOMIAL):
        family = {Feature.OTHER_FAMILIES: "poisson"}.get(feature, feature.split()[1])
        with pytest.raises(surefit.FormulaError, match="gives Cox regression"):
            surefit.fit("Surv(t, flag) ~ z", ROWS, family=family)
    elif feature in NOT_CONDITIONED:
        with pytest.raises(
            surefit.FormulaError, match=r"strata\(\) are not offered|is for an ordinal"
        ):
            OF_HAZARDS[feature](" + strata(g)")
    else:
        assert len(str(OF_HAZARDS[feature](" + strata(g)"))) > 30


OF_AUTO = TRIALS | {
    Feature.ABSORBED: lambda x: fit(x + " | a"),
    Feature.CONDITIONED: lambda x: fit(x + " + strata(g)"),
    Feature.LIKELIHOOD: lambda x: fit(x).conf_int(method="profile"),
    Feature.SURVEY: lambda x: fit(x, weights=surefit.Sampling("t")),
}


@pytest.mark.parametrize("feature", [x for x in Feature if x is not Feature.AUTO])
def test_each_works_with_auto_or_is_refused(feature):
    if feature in NOT_WITH_AUTO:
        with pytest.raises(
            surefit.FormulaError, match=r"auto\(\) is not offered|is for an ordinal"
        ):
            OF_AUTO[feature](" + auto(x, w)")
    else:
        assert len(str(OF_AUTO[feature](" + auto(x, w)"))) > 30


def test_the_manual_has_that_table():
    path = Path(__file__).parents[1] / "docs" / "reference" / "formulas.md"
    page, table = path.read_text("utf-8"), manual_table()
    if os.environ.get("UPDATE_DOCS"):
        page = re.sub(r"\| With \| Absorbed.*(\n\|.*)*", lambda _: table, page)
        path.write_text(page, "utf-8")
    assert table in page


SETS = {
    "plain": ("real ~ z + b", {"weights": "w"}),
    "absorbed": ("count ~ z + s(x, k=4) | a", {"family": "poisson", "exposure": "t"}),
    "mixed": ("real ~ z + (1|a) + (1|a:b)", {"cov": surefit.Cluster("area")}),
    "ordinal": ("grade ~ z + (1|a)", {"family": "ordinal"}),
}


@pytest.mark.parametrize("name", SETS)
def test_a_set_predicts_as_its_segments_alone_do(name, tmp_path, database):
    (formula, options), (dialect, run) = SETS[name], database
    rows = ROWS[(ROWS.g != "p") | (ROWS.a > 4)]
    fits, new = surefit.fit_by("g", formula, rows, **options), graded()[240:300]
    fits.save(tmp_path / "set.json")
    loaded = surefit.load(tmp_path / "set.json")
    close(run(loaded.to_sql(dialect), new), loaded.predict(new, unseen="nan"), 1e-9, nan=True)
    assert not fits.errors and np.isnan(run(fits.to_sql(dialect), new[:1].assign(g="new"))).all()
    alone = surefit.fit(formula, rows[rows.g == "p"], **options)
    close(fits["p"].table(), alone.table(), 1e-5)
    asked = {"unseen": "nan", "interval": None if name == "absorbed" else "confidence"}
    got = fits.predict(new, **asked)[(new.g == "p").to_numpy()]
    close(got, alone.predict(new[new.g == "p"], **asked), 1e-5, nan=True)
