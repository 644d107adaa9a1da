"""A labelled code is checked however its column is used, and labelled levels score from codes."""

import re

import numpy as np
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from support import close, run

import surefit
from surefit import DataError


def written(rows, path, **labels):
    pyreadstat.write_dta(rows, str(path), variable_value_labels=labels)
    return path


@pytest.fixture
def survey(frame):
    """Income has -8 for no answer, while a change of -8 is real."""
    income = np.where(frame.index % 7, np.round(frame.z * 20), -8).astype(int)
    return frame[["real", "x", "g"]].assign(income=income, change=frame.k - 10)


USES = [
    "real ~ income",
    "real ~ I(+income)",
    "real ~ s(income)",
    "real ~ cut(income, [30])",
    "real ~ center(income)",
    "real ~ fill(income)",
    "real ~ I(income > 30)",
    "real ~ where(income < 30, 30, income)",
    "real ~ cut(recode(income, {20: 21}), [30])",
    "real ~ x + (0 + income|g)",
    "real ~ x + offset(income / 50)",
    "income ~ x",
]


@pytest.mark.parametrize("formula", USES)
@pytest.mark.parametrize("label", ["Not applicable", "不知道", "-8. Don't know / refused"])
def test_following_the_advice_on_a_code_for_no_answer(formula, label, survey, tmp_path):
    path = written(survey, tmp_path / "survey.dta", income={-8: label})
    with pytest.raises(DataError, match="for -8, first in row 1 ") as caught:
        surefit.fit(f"{formula} + change", path)
    data = eval(re.search(r"surefit.scan\(path, .*?['\"]\)", str(caught.value))[0])  # noqa: S307
    want = surefit.fit(
        f"{formula} + change", survey.assign(income=survey.income.replace(-8, np.nan))
    )
    close(surefit.fit(f"{formula} + change", data).coef, want.coef)


def test_the_other_choices(survey, tmp_path):
    path = written(survey, tmp_path / "survey.dta", income={-8: "Not applicable"})
    fit = surefit.fit("real ~ where(income < 0, 0, income)", path)
    close(fit.coef, smf.ols("real ~ np.maximum(income, 0)", survey).fit().params)
    close(fit.predict(path), fit.predict())
    fit = surefit.fit("real ~ I(+income)", surefit.scan(path, keep="Not applicable"))
    close(fit.coef, smf.ols("real ~ income", survey).fit().params)
    assert "--missing 'Not applicable'" in run("fit", path, "real ~ income").stderr
    with pytest.raises(DataError, match="Not applicable"):
        surefit.fit("real ~ x", path, weights="income")


def test_a_code_for_no_answer_is_not_scored(survey, tmp_path):
    fit = surefit.fit("real ~ income", survey.query("income > 0"))
    path = written(survey, tmp_path / "survey.dta", income={-8: "Refused"})
    for method in fit.predict, fit.evaluate:
        with pytest.raises(DataError, match="'Refused' for -8"):
            method(path)
    assert np.isnan(fit.predict(surefit.scan(path, missing="Refused"))).sum() == 43
    assert np.isnan(fit.predict(path, unseen="nan")).sum() == 43


def test_a_code_must_be_handled_in_every_term(survey, tmp_path):
    path = written(survey, tmp_path / "survey.dta", income={-8: "Not applicable"})
    for other in "I(income**2)", "where(income > 30, 1, 0)":
        with pytest.raises(DataError, match="Not applicable"):
            surefit.fit(f"real ~ where(income == -8, 0, income) + {other}", path)
    fit = surefit.fit("real ~ I(+income) + I(income == -8)", path)
    close(
        fit.coef.iloc[1], smf.ols("real ~ income", survey.query("income > 0")).fit().params.income
    )


@pytest.mark.parametrize(
    ("codes", "labels", "named"),
    [
        ([0, 1, 2, 88], {88: "DontKnow"}, "88"),
        ([1, 2, 3, 8], {1: "a", 2: "b", 3: "c", 8: "Tidak tahu"}, "8"),
        ([0, 50, 998, -7], {998: "998. Don't recognize", -7: "-7. No post data"}, "-7, .* 998"),
        ([0, 7, 8, 9], {8: "eight or more", 9: "Ukjent"}, "9"),
        ([-8, 12, 12, 12], {-8: "Refused"}, "-8"),
    ],
)
def test_a_code_that_stands_apart_is_no_amount(codes, labels, named, frame, tmp_path):
    path = written(frame.assign(k=np.array(codes)[frame.k - 1]), tmp_path / "a.dta", k=labels)
    with pytest.raises(DataError, match=f"no answer: [^:]*? for {named}, first"):
        surefit.fit("real ~ I(+k)", path)


@pytest.mark.parametrize(
    ("codes", "labels", "term"),
    [
        ([20, 50, 70, 89], {89: "89 or older"}, "center(k)"),
        ([-2, -1, 0, 1], {-2: "worse", 1: "better"}, "I(+k)"),
        ([6, 7, 8, 9], {6: "a", 7: "b", 8: "c", 9: "d"}, "center(k)"),
    ],
)
def test_top_codes_and_scales_are_amounts(codes, labels, term, frame, tmp_path):
    rows = frame.assign(k=np.array(codes)[frame.k - 1])
    fit = surefit.fit(f"real ~ {term}", written(rows, tmp_path / "a.dta", k=labels))
    close(fit.coef.iloc[1], smf.ols("real ~ k", rows).fit().params.k)


@pytest.mark.parametrize("mark", ["Refused", -8])
@pytest.mark.parametrize("term", ["income", "fill(income)", "fill(C(income))"])
def test_a_model_remembers_the_codes_that_were_missing(term, mark, survey, tmp_path, database):
    rows = survey.assign(income=survey.income.clip(upper=25))
    path = written(rows, tmp_path / "survey.dta", income={-8: "Refused"})
    surefit.fit(f"real ~ {term}", surefit.scan(path, missing=mark)).save(tmp_path / "m")
    fit, clean = surefit.load(tmp_path / "m"), rows.assign(income=rows.income.replace(-8, np.nan))
    want = surefit.fit(f"real ~ {term}", clean).predict(clean)
    rows.to_csv(tmp_path / "codes.csv")
    for new in rows, path, tmp_path / "codes.csv":
        close(fit.predict(new), want, nan=True)
    close(fit.predict({"income": -8}), want[:1], nan=True)
    close(database[1](fit.to_sql(database[0]), rows), want, nan=True)


def test_several_files_with_other_labels(survey, frame, tmp_path):
    written(survey[:150], tmp_path / "wave1.dta")
    written(survey[150:], tmp_path / "wave2.dta", income={-8: "Refused"})
    fit = surefit.fit("real ~ income", surefit.scan(tmp_path / "wave*.dta", missing="Refused"))
    close(fit.coef, smf.ols("real ~ income", survey.query("income > 0")).fit().params)
    written(frame, tmp_path / "site1.dta", k=SITES)
    written(frame, tmp_path / "site2.dta", k=SITES | {3: "Lima", 4: "Oslo"})
    fit = surefit.fit("real ~ I(k == 'Oslo')", tmp_path / "site*.dta")
    with pytest.raises(DataError, match="another in the next"):
        fit.predict({"k": [4]})


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("C(k, reference=3)", "C(k, reference=3)"),
        ("recode(k, {1: 'east', 2: 'west', 4: 'west'})", "recode(k, {4: 2})"),
        ("recode(k, {4: 2, 1: 'east'})", "recode(k, {4: 2})"),
        ("k + I(k == 2):x", "C(k) + I(k == 2):x"),
        ("k + I(+k):x", "C(k) + k:x"),
    ],
)
def test_a_formula_may_name_labelled_levels_by_their_codes(terms, same, frame, tmp_path, database):
    fit = surefit.fit(f"real ~ {terms}", written(frame, tmp_path / "a.dta", k=SITES))
    want = surefit.fit(f"real ~ {same}", frame)
    close(fit.coef.iloc[0], want.coef.iloc[0])
    close(fit.means("k").estimate, want.means("k").estimate)
    frame.to_csv(tmp_path / "codes.csv")
    close(fit.predict(tmp_path / "codes.csv"), want.predict())
    for new in frame, frame.assign(k=frame.k.map(SITES)):
        close(fit.predict(new), want.predict())
        close(database[1](fit.to_sql(database[0]), new), want.predict())


@pytest.mark.parametrize(
    "terms", ["I(+income) * x + I(income == -8)", "I(+income) + I(income in [-8, 30])"]
)
def test_an_indicator_that_does_not_take_up_the_code(terms, survey, tmp_path):
    with pytest.raises(DataError, match="Refused"):
        surefit.fit(f"real ~ {terms}", written(survey, tmp_path / "a.dta", income={-8: "Refused"}))


def test_recoding_by_label_leaves_the_other_labels(frame, tmp_path):
    path = written(frame, tmp_path / "a.dta", k=SITES)
    fit = surefit.fit("real ~ recode(k, {'Oslo': 1})", path)
    close(fit.predict(), frame.groupby("k").real.transform("mean"))
    path = written(frame.replace({"k": {4: 88}}), tmp_path / "b.dta", k=SITES | {88: "Ukjent"})
    with pytest.raises(DataError, match="'Ukjent' for 88"):
        surefit.fit("real ~ I(+recode(k, {1: 0, 2: 0, 3: 1}))", path)


def test_the_test_of_a_where_may_mark_its_rows(survey, tmp_path):
    path = written(survey, tmp_path / "a.dta", income={-8: "Refused"})
    fit = surefit.fit("real ~ where(income < 0, 0, income) + I(income < 0)", path)
    close(
        fit.coef.iloc[1], smf.ols("real ~ income", survey.query("income > 0")).fit().params.income
    )


@pytest.mark.parametrize("groups", ["{'ill': 1}", "{'well': 0}"])
@pytest.mark.parametrize("labels", [{1: "ill", 2: "well"}, {3: "well", 2: "ill"}])
def test_one_class_that_is_recoded_says_which_is_the_event(groups, labels, frame, tmp_path):
    codes = {label: code for code, label in labels.items()}
    rows = frame.assign(y=np.where(frame.flag, codes["ill"], codes["well"]))
    fit = surefit.fit(
        f"recode(y, {groups}) ~ x", written(rows, tmp_path / "a.dta", y=labels), family="binomial"
    )
    close(fit.coef, smf.logit("flag ~ x", frame).fit(disp=0).params)


def test_a_code_that_is_missing_already_cannot_be_tested_for(survey, tmp_path):
    path = written(survey, tmp_path / "a.dta", income={-8: "Refused"})
    with pytest.raises(DataError, match=r"missing\(income\)"):
        surefit.fit("real ~ where(income == -8, 0, income)", surefit.scan(path, missing="Refused"))


def test_recoding_some_codes_as_numbers(frame, tmp_path):
    rows = frame.assign(sex=2 - frame.flag)
    path = written(rows, tmp_path / "a.dta", sex={1: "Male", 2: "Female"}, k=SITES)
    fit = surefit.fit("recode(sex, {2: 0}) ~ recode(k, {4: 3})", path, family="binomial")
    close(fit.coef, smf.logit("flag ~ C(k.clip(0, 3))", frame).fit(disp=0).params)


@pytest.mark.parametrize(
    "term", ["fill(k)", "missing(word)", "I(word == 'yes')", "fill(lump(g, 5))"]
)
def test_what_spss_declares_missing_is_remembered(term, frame, tmp_path, database):
    rows = frame.assign(k=frame.k.replace(4, 99), word=frame.g.map({"a": "Y", "b": "N", "c": "X"}))
    rows["g"] = frame.k
    labels = {"word": {"Y": "yes", "N": "no", "X": "Refused"}, "g": SITES | {4: "Refused"}}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(rows, str(path), variable_value_labels=labels, missing_ranges={"k": [99]})
    fit = surefit.fit(f"real ~ {term}", surefit.scan(path, missing="Refused"))
    named = rows.replace(labels)
    clean = named.replace({"k": {99: np.nan}, "word": {"Refused": None}, "g": {"Refused": None}})
    want = surefit.fit(f"real ~ {term}", clean).predict(clean)
    close(fit.predict(path), want, nan=True)
    for new in rows, named:
        close(fit.predict(new), want, nan=True)
        close(database[1](fit.to_sql(database[0]), new), want, nan=True)


def test_labels_that_differ_between_files_are_refused(frame, tmp_path):
    fit = surefit.fit("real ~ I(k == 'Oslo')", written(frame, tmp_path / "site1.dta", k=SITES))
    with pytest.raises(DataError, match="'oslo', but the model knows that code as 'Oslo'"):
        fit.predict(written(frame, tmp_path / "new.dta", k=SITES | {3: "oslo"}))
    written(frame, tmp_path / "site2.dta")
    for formula, cov in ("real ~ x | k", None), ("real ~ x", surefit.Cluster("k")):
        with pytest.raises(DataError, match="in some of the files"):
            surefit.fit(formula, tmp_path / "site*.dta", cov=cov)
    close(
        surefit.fit("real ~ x | C(+k)", tmp_path / "site*.dta").coef,
        smf.ols("real ~ x + C(k)", frame).fit().params.x,
    )


def test_a_scale_with_labelled_ends(frame, tmp_path):
    path = written(frame, tmp_path / "scale.dta", k={1: "never", 4: "always"})
    with pytest.raises(DataError, match=r"'never' for 1, 'always' for 4.*write \+k.*To leave"):
        surefit.fit("real ~ log(k)", path)
    fit = surefit.fit("real ~ log(+k)", path)
    close(fit.predict(path), smf.ols("real ~ np.log(k)", frame).fit().fittedvalues)
    assert surefit.fit("k ~ x", path, family="ordinal").nobs == 300


def test_no_answer_among_labelled_answers(frame, tmp_path):
    path = written(frame, tmp_path / "all.dta", k={1: "no", 2: "maybe", 3: "yes", 4: "Refused"})
    assert "k[T.Refused]" in surefit.fit("real ~ k", path).coef
    assert surefit.fit("k ~ x", path, family="multinomial").nobs == 300
    for formula, family in [
        ("I(+k) ~ x", "gaussian"),
        ("k ~ x", "ordinal"),
        ("recode(k, {'no': 1, 'maybe': 2, 'yes': 3}) ~ x", "ordinal"),
        ("I(k == 'yes') ~ x", "binomial"),
    ]:
        with pytest.raises(DataError, match="'Refused' for 4"):
            surefit.fit(formula, path, family=family)
        fit = surefit.fit(formula, surefit.scan(path, missing="Refused"), family=family)
        assert fit.nobs == (frame.k < 4).sum()


def test_real_answers_that_sound_like_none(frame, tmp_path):
    labels = {"flag": {0: "Accepted", 1: "Refused"}, "k": dict(enumerate("abc", 1))}
    labels["k"][4] = "Refused treatment"
    path = written(frame, tmp_path / "loans.dta", **labels)
    fit = surefit.fit("flag ~ I(+k)", path, family="binomial")
    close(fit.coef, smf.logit("flag ~ k", frame).fit(disp=0).params)


SITES = {1: "北京", 2: "O'Hare", 3: "Oslo", 4: "Lima"}


@pytest.mark.parametrize(
    "terms", ["k", "(1|k)", "x | k", "I(k == 'Oslo')", "lump(k, 75)", "fill(k):x"]
)
def test_labelled_levels_score_from_their_codes(terms, frame, tmp_path, database):
    rows = frame.assign(real=frame.real + frame.k)
    surefit.fit(f"real ~ {terms}", written(rows, tmp_path / "a.dta", k=SITES)).save(tmp_path / "m")
    fit, named = surefit.load(tmp_path / "m"), rows.assign(k=rows.k.map(SITES))
    want = surefit.fit(f"real ~ {terms}", named).predict()
    rows.to_csv(tmp_path / "codes.csv")
    close(fit.predict(tmp_path / "codes.csv"), want, 1e-7)
    close(fit.predict({"x": rows.x[0], "k": str(rows.k[0])}), want[0], 1e-7)
    for new in rows, rows.astype({"k": float}), named:
        close(fit.predict(new), want, 1e-7)
        close(database[1](fit.to_sql(database[0]), new), want, 1e-7)


def test_codes_of_a_response_and_of_segments(frame, tmp_path):
    path = written(frame, tmp_path / "a.dta", k=SITES, flag={0: "well", 1: "ill"})
    fit = surefit.fit("flag ~ x", path, family="binomial")
    close(fit.evaluate(frame).log_loss, -smf.logit("flag ~ x", frame).fit(disp=0).llf / 300)
    surefit.fit_by("k", "real ~ x", path).save(tmp_path / "set.json")
    want = smf.ols("real ~ C(k) * x", frame).fit().fittedvalues
    close(surefit.load(tmp_path / "set.json").predict(frame), want)


def test_a_pooled_label_is_not_saved_with_its_code(frame, tmp_path):
    rows = frame.assign(k=np.append(9, frame.k[1:]))
    fit = surefit.fit(
        "real ~ lump(k, 5)", written(rows, tmp_path / "a.dta", k=SITES | {9: "SECRET"})
    )
    fit.save(tmp_path / "model.json")
    assert "SECRET" not in (tmp_path / "model.json").read_text("utf-8") + fit.to_sql()


def test_a_label_that_is_another_levels_code(frame, tmp_path):
    path = written(frame, tmp_path / "a.dta", k={1: "0", 2: "1", 3: "2", 4: "3 or more"})
    fit, want = surefit.fit("real ~ k", path), frame.groupby("k").real.mean()
    close(fit.predict(path), want[frame.k])
    close(fit.predict({"k": ["1"]}), want[2])
    close(fit.means("k").estimate, want)
    for attempt in lambda: fit.predict({"k": [1]}), fit.to_sql:
        with pytest.raises(DataError, match=r"labels or codes.*C\(\+k\)"):
            attempt()
    close(surefit.fit("real ~ C(+k)", path).predict(frame), want[frame.k])
