"""A column has one type and one set of levels, whatever else it is used for."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score
from support import close

import surefit
from surefit import Cluster, DataError


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("q + I(q > 2):x", {}),
        ("q + offset(q)", {}),
        ("q + x", {"weights": "q"}),
        ("q + I(q == '2'):x", {}),
    ],
)
def test_a_category_stays_one_when_also_used_as_a_number(terms, options, frame, tmp_path):
    fit = surefit.fit(f"real ~ {terms}", frame.assign(q=pd.Categorical(frame.k)), **options)
    spelled = f"C(k) + {terms[4:]}".replace("q", "k").replace("'", "")
    want = surefit.fit(f"real ~ {spelled}", frame, weights="k" if options else None)
    close(fit.coef, want.coef)
    close(fit.marginal_effects().estimate, want.marginal_effects().estimate)
    fit.save(tmp_path / "m.json")
    close(surefit.load(tmp_path / "m.json").predict(frame.assign(q=frame.k)), want.predict())


def test_a_number_stays_one_when_compared_with_text(frame, tmp_path):
    frame.assign(yes=frame.flag == 1).to_csv(path := tmp_path / "rows.csv")
    fit = surefit.fit("real ~ k + I(k == '2') + I(yes == 'TRUE')", path)
    close(fit.coef, smf.ols("real ~ k + I(1 * (k == 2)) + flag", frame).fit().params)


def test_levels_as_typed_are_the_same_beside_their_amounts(frame, tmp_path):
    frame.assign(code=frame.k.map({1: "07", 2: "7", 3: "8", 4: "9"})).to_csv(
        path := tmp_path / "a.csv"
    )
    fit = surefit.fit("real ~ C(code) + I(+code):x", path)
    rows = frame.assign(amount=frame.k.map({1: 7, 2: 7, 3: 8, 4: 9}))
    close(fit.predict(), smf.ols("real ~ C(k) + amount:x", rows).fit().fittedvalues)
    with pytest.raises(DataError, match=r"write I\(\+code\)"):
        surefit.fit("real ~ code + C(code):x", path)


@pytest.mark.parametrize("classes", [[1, 0], [True, False], [2, 1], [5, 9]])
def test_a_categorical_response_keeps_its_event(classes, frame):
    frame["y"] = pd.Categorical.from_codes(frame.flag, classes)
    fit, want = (surefit.fit(f"{y} ~ x + g", frame, family="binomial") for y in ("y", "flag"))
    for rows in None, frame, frame.astype({"y": type(classes[0])}):
        close(fit.evaluate(rows).auc, roc_auc_score(frame.flag, want.predict()))
        close(fit.anova(data=rows), want.anova())
        close(fit.residuals(data=rows), want.residuals())


def test_dates_are_the_same_levels_in_any_form(frame):
    days = pd.to_datetime(frame.k, unit="D")
    forms = [days, days.astype("category"), days.dt.date, days.astype(str), days.map(str)]
    want = smf.ols("real ~ C(k)", frame).fit().fittedvalues
    for fitted in forms:
        fit = surefit.fit("real ~ C(day)", frame.assign(day=fitted))
        for new in forms:
            close(fit.predict({"day": new}), want)


def test_declared_levels_are_never_merged_or_edited(frame, tmp_path):
    levels = ["", "b", " b", "nan"]
    rows = frame.assign(q=pd.Categorical.from_codes(frame.k - 1, levels))
    surefit.fit("real ~ q", rows).save(tmp_path / "m.json")
    fit, want = surefit.load(tmp_path / "m.json"), smf.ols("real ~ C(k)", frame).fit()
    assert list(fit.coef.index[1:]) == ["q[T.b]", "q[T. b]", "q[T.nan]"]
    rows.to_csv(tmp_path / "a.csv", index=False)
    for new in rows, rows.astype({"q": str}), tmp_path / "a.csv":
        close(fit.predict(new), want.fittedvalues)
    assert np.isnan(fit.predict({"q": [None, "b"]})).tolist() == [True, False]
    with pytest.raises(DataError, match="could be any of the categories"):
        surefit.fit("real ~ q:x + I(q == 'b')", rows)
    with pytest.raises(DataError, match="both written '1'"):
        surefit.fit("real ~ q", frame.assign(q=pd.Categorical.from_codes(frame.flag, [1, "1"])))


def from_file(texts, rows, folder):
    rows.assign(long=texts).to_csv(folder / "ids.csv", index=False)
    return folder / "ids.csv"


LONG = {
    "decimal": lambda ids, rows, _: rows.assign(long=[Decimal(v) for v in ids]),
    "fraction": lambda ids, rows, _: rows.assign(long=[Decimal(v) / 10**17 for v in ids]),
    "category": lambda ids, rows, _: rows.assign(long=pd.Categorical([Decimal(v) for v in ids])),
    "arrow": lambda ids, rows, _: pa.table(rows).append_column(
        "long", pa.array(ids, pa.decimal128(30, 2))
    ),
    "int128": lambda ids, rows, _: pl.from_pandas(rows).with_columns(
        long=pl.Series(ids, dtype=pl.Int128)
    ),
    "negative": lambda ids, rows, folder: from_file([-v for v in ids], rows, folder),
    "pointed": lambda ids, rows, folder: from_file([f"{v}.0" for v in ids], rows, folder),
}


@pytest.mark.parametrize("form", LONG)
def test_long_ids_stay_apart(form, frame, tmp_path):
    rows = LONG[form]([10**17 + int(n) for n in frame.n], frame, tmp_path)
    close(*(surefit.fit("real ~ x", rows, cov=Cluster(name)).se for name in ("long", "n")))
    close(
        surefit.fit("real ~ C(long)", rows).predict(), smf.ols("real ~ C(n)", frame).fit().predict()
    )


def test_a_frame_without_names_keeps_its_categories(frame):
    rows = pd.DataFrame({0: frame.x, 1: pd.Categorical(frame.k)})
    want = smf.ols("real ~ x + C(k)", frame).fit()
    close(surefit.fit_arrays(rows, frame.real).predict(rows), want.fittedvalues)
