"""Gaps that a formula handles, named references, recodings and float32."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close

import surefit
from surefit import DataError


@pytest.fixture
def gappy(frame):
    """z is missing wherever h is u, and in a tenth of the other rows."""
    return frame.assign(z=frame.z.where((frame.h == "v") & (frame.index % 10 > 0)))


HANDLED = {
    "where(missing(z), 0, z)": lambda d: d.z.fillna(0),
    "where(h == 'v', log(z), 0)": lambda d: np.log(d.z).where(d.h == "v", 0),
    "I(h == 'v' and z > 2)": lambda d: (d.z > 2).where(d.z.notna() | (d.h == "u")),
    "I(missing(z) | z > 2)": lambda d: d.z.isna() | (d.z > 2),
    "I(x * where(h == 'u', 1, where(k > 2, z, 0)))": lambda d: (
        d.x * d.z.where(d.k > 2, 0).where(d.h == "v", 1)
    ),
    "where(missing(log(z)), 0, z)": lambda d: d.z.fillna(0),
    "where(z > 2, 1, 0)": lambda d: (d.z > 2).where(d.z.notna()),
    "C(where(h == 'v', z > 2, 0))": lambda d: (d.z > 2).where(d.z.notna() | (d.h == "u")),
    "center(where(h == 'v', z, 0))": lambda d: d.z.where(d.h == "v", 0),
}


@pytest.mark.parametrize("term", HANDLED)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_row_is_dropped_only_if_its_value_depends_on_the_gap(term, streamed, gappy, tmp_path):
    gappy.to_csv(path := tmp_path / "rows.csv", index=False)
    fit = surefit.fit(f"real ~ x + {term}", surefit.scan(path, 70) if streamed else gappy)
    want = smf.ols("real ~ x + u", gappy.assign(u=HANDLED[term](gappy).astype(float))).fit()
    assert fit.nobs == want.nobs
    close(fit.predict(gappy), want.fittedvalues.reindex(gappy.index), nan=True)
    rows = gappy[:12].to_dict("records")
    close([fit.predict(row)[0] for row in rows], fit.predict(gappy[:12]), nan=True)


@pytest.mark.parametrize("term", [*HANDLED, "fill(where(h == 'v', z, 0))"])
def test_handled_gaps_in_sql(term, gappy, database):
    fit, (dialect, run) = surefit.fit(f"real ~ x + {term}", gappy), database
    close(run(fit.to_sql(dialect), gappy), fit.predict(gappy), nan=True)


def test_never_treated_units_stay_as_the_controls():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"unit": np.arange(600) // 6, "year": np.arange(600) % 6})
    rows["first"] = np.where(rows.unit < 30, 3, np.nan)
    rows["y"] = 0.5 * (rows.year >= rows["first"]) + rows.year + rng.normal(0, 0.01, 600)
    term = "where(missing(first), 0, year >= first)"
    close(surefit.fit(f"y ~ {term} | unit + year", rows).coef, 0.5, 0.02)
    caution = str(surefit.fit("y ~ I(year >= first) | unit", rows))
    assert "where(missing(column)" in caution and "fill(first)" not in caution


def test_an_indicator_that_could_mark_nothing_is_refused(gappy):
    with pytest.raises(DataError, match=r"where\(missing\(z\), 0, z\)"):
        surefit.fit("real ~ z + missing(z)", gappy)
    fit = surefit.fit("real ~ where(missing(z), 0, z) + missing(z)", gappy)
    close(fit.coef.iloc[1], smf.ols("real ~ z", gappy).fit().params.z)
    close(fit.marginal_effects().estimate, fit.coef.iloc[1])


def test_the_term_that_is_offered_for_an_idle_indicator_keeps_its_meaning(gappy):
    with pytest.raises(DataError, match=r"where\(missing\(z\), 0, I\(k >= z\)\)"):
        surefit.fit("real ~ I(k >= z) + missing(z)", gappy)


def test_a_two_part_term_has_a_rating_table_and_a_picture(gappy):
    rows = gappy.assign(v=(gappy.h == "v") * 1, z=gappy.z.round())
    fit = surefit.fit("count ~ v + where(v == 1, z, 0)", rows, family="poisson")
    relativities = fit.rating_table().relativity
    cell = relativities[relativities.index.get_level_values(0).str.contains("×")]
    assert cell.isna().sum() == 1 == relativities.isna().sum()
    fit = surefit.fit("real ~ where(missing(z), 0, k >= z) | g + k", rows)
    assert len(fit.plot().get_yticklabels()) == 1


@pytest.mark.parametrize(
    "term",
    [
        "fill(C(k, reference=3))",
        "lump(C(k, reference=3), 5)",
        "recode(C(k, levels=[3, 1, 2, 4]), {1: 'one'})",
    ],
)
def test_a_reference_within_another_function(term, frame):
    close(surefit.fit(f"real ~ {term}", frame).coef.iloc[0], frame.real[frame.k == 3].mean())


def test_a_top_code_as_a_number_in_sql(frame, database):
    rows = frame.assign(k=frame.k.astype(str).replace("4", "≥4"))
    fit, new = surefit.fit("real ~ I(+recode(k, {'≥4': 5}))", rows), {"k": ["≥4", "7", "1.5", "x"]}
    want = fit.coef.iloc[0] + fit.coef.iloc[1] * np.array([5, 7, 1.5, np.nan])
    close(fit.predict(new, unseen="nan"), want, nan=True)
    close(database[1](fit.to_sql(database[0]), pd.DataFrame(new)), want, nan=True)


def test_whole_numbers_are_not_taken_for_float32(frame):
    rows = frame.assign(start=np.round(5e6 * (1 + frame.z / 1.5)))
    rows["end"] = rows.start + rows.k
    close(
        surefit.fit("real ~ start + end", rows).coef.iloc[2],
        smf.ols("real ~ z + k", rows).fit().params.k,
        1e-4,
    )


def test_missingness_as_the_response(gappy):
    fit = surefit.fit("missing(z) ~ x", gappy, family="binomial")
    want = smf.logit("u ~ x", gappy.assign(u=gappy.z.isna() * 1)).fit(disp=0)
    close(fit.coef, want.params)
    close(fit.evaluate(gappy).log_loss, -want.llf / 300)


@pytest.mark.parametrize("coding", ["reference=2", "levels=[2, 0, 1, 3, 4]"])
@pytest.mark.parametrize("effects", ["| unit + year", "+ C(unit) + C(year)"])
def test_the_level_that_must_go_is_the_named_reference(coding, effects):
    rows = pd.DataFrame({"unit": np.arange(100) // 5, "year": np.arange(100) % 5})
    rows = rows.assign(ever=rows.unit % 2, y=np.random.default_rng(0).normal(size=100))
    coef = surefit.fit(f"y ~ ever:C(year, {coding}) {effects}", rows).coef.filter(like="ever")
    gaps = rows.pivot_table("y", "year", "ever").diff(axis=1)[1]
    close(coef.dropna(), (gaps - gaps[2]).drop(2))


def test_recoding_as_numbers(frame, database):
    rows = frame.assign(status=np.where(frame.flag, "dead", "living"))
    fit = surefit.fit("recode(status, {'dead': 1, 'living': 0}) ~ x", rows, family="binomial")
    close(fit.coef, smf.logit("flag ~ x", frame).fit(disp=0).params)
    named = surefit.fit(
        "recode(status, {'dead': 'yes', 'living': 'no'}) ~ x", rows, family="binomial"
    )
    close(named.coef, fit.coef)
    scored = frame.assign(u=frame.g.map({"a": 5, "b": 0, "c": 2}), v=frame.k.replace(4, 10))
    scores = "recode(g, {'a': 5, 'b': 0, 'c': 2})"
    close(surefit.fit(f"{scores} ~ x", frame).coef, smf.ols("u ~ x", scored).fit().params)
    close(
        surefit.fit(f"{scores} ~ x", frame, family="ordinal").coef,
        surefit.fit("u ~ x", scored, family="ordinal").coef,
    )
    fit = surefit.fit(f"real ~ I(+{scores}) + log(recode(k, {{4: 10}}))", frame)
    want, (dialect, run) = smf.ols("real ~ u + np.log(v)", scored).fit(), database
    new, same = frame.assign(k=frame.k.replace(1, 7)), scored.assign(v=scored.v.replace(1, 7))
    close(fit.predict(new), want.predict(same))
    close(run(fit.to_sql(dialect), new), want.predict(same))


@pytest.mark.parametrize(
    "term",
    [
        "cut(dose, [0.3, 0.7])",
        "cut(dose, [0.3, 0.7], right=False)",
        "cut(dose, quantiles=3)",
        "I(dose > 0.3) + I(dose < 0.7) + I(-0.1 == dose)",
        "I(dose <= 0.3) + I(0.7 <= dose) + I(dose != 0.1)",
        "I(dose in [0.3, 0.7])",
        "I(where(missing(dose), 0, dose) > 0.3) + I(-dose > -0.7)",
    ],
)
def test_a_float32_value_is_the_decimal_that_it_was_typed_as(term, frame, database):
    typed = frame.assign(dose=np.resize([-0.1, 0.1, 0.3, 0.3, 0.5, 0.7, 0.7, 0.9], 300))
    stored = typed.astype({"dose": "float32"})
    want, fit = (surefit.fit(f"real ~ {term}", rows) for rows in (typed, stored))
    assert fit.coef.equals(want.coef)
    close(fit.predict(typed), want.predict())
    close([fit.predict(row)[0] for row in stored[:8].to_dict("records")], want.predict()[:8])
    close(database[1](fit.to_sql(database[0]), stored), want.predict())


def summed(frame):
    rows = frame.assign(a=15 + frame.x, b=frame.z * 100, unit=np.arange(300) // 3)
    return rows.assign(total=(rows.a + rows.b).astype("float32"))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("a + b + {}", {}),
        ("scale(a) + scale(b) + scale({})", {}),
        ("g:a + g:b + g:{}", {}),
        ("(a + b + {}) * k", {}),
        ("a + b + {} + I(a > 15) + I(b > 200) + I(a**2)", {}),
        ("a + b + {} | unit", {}),
        ("a + b + {} + (1|k)", {}),
        ("a + b + {}", {"family": "poisson", "cov": "HC3"}),
        ("a + b + {}", {"family": "ordinal"}),
    ],
)
def test_a_sum_that_was_stored_as_float32_is_aliased(terms, options, frame, tmp_path):
    rows = summed(frame)
    fit = surefit.fit("count ~ " + terms.format("total"), rows, **options)
    want = surefit.fit("count ~ " + terms.format("exact"), rows.eval("exact = a + b"), **options)
    assert want.coef.isna().any()
    close(fit.coef, want.coef, 1e-7, nan=True)
    close(fit.se, want.se, 1e-6, nan=True)
    close(fit.anova("wald").df, want.anova("wald").df)
    fit.save(tmp_path / "model.json")
    for model in fit, surefit.load(tmp_path / "model.json"):
        close(model.predict(rows), want.predict(), 1e-7)
        assert np.isnan(model.predict(rows.assign(total=rows.total + 1), unseen="nan")).all()


def test_float32_aliasing_elsewhere(frame, database):
    rows, want = summed(frame), smf.ols("real ~ a + b", summed(frame)).fit()
    matrix = rows[["a", "b", "total"]].to_numpy("float32")
    close(surefit.fit_arrays(matrix, rows.real).coef, [*want.params, np.nan], 1e-4, nan=True)
    fit = surefit.fit("real ~ a + b + total", rows.astype({"total": float}))
    assert fit.anova().df.sum() == 0 and "'total' duplicates a combination of 'a', 'b'." in str(fit)
    close(database[1](fit.to_sql(database[0]), rows), want.fittedvalues)
    rows["age"] = (rows.k - 0.37 * rows.unit + 50).astype("float32")
    assert np.isnan(surefit.fit("real ~ x + age | unit + k", rows).coef["age"])


@pytest.mark.parametrize(
    "terms", ["t + I(t**2) + I(t**3)", "poly(t, 3, raw=True)", "t * lat", "year + square"]
)
def test_what_is_exact_in_float32_is_not_aliased(terms, frame):
    rows = frame.assign(t=2000 + frame.z, lat=40 + frame.x / 1000, year=2018 + frame.k % 3)
    rows = rows.assign(square=rows.year**2)[["real", "t", "lat", "year", "square"]]
    assert surefit.fit(f"real ~ {terms}", rows.astype("float32")).coef.notna().all()
