"""A model asks only for what it uses, and scores one row as it scores many."""

import numpy as np
import pytest
from support import close, models

import surefit
from surefit.model.predict_row import RowScorer

PLAIN = ["interactions", "splines", "exposure", "prepared", "filled", "smooth", "mixed counts"]


@pytest.mark.parametrize("name", PLAIN)
def test_one_row_from_a_dict(name, monkeypatch):
    fit, rows = models.fitted(name), models.new_rows()
    want, answers, predict = fit.predict(rows, unseen="nan"), [], RowScorer.predict

    def recorded(*arguments):
        answers.append(predict(*arguments))
        return answers[-1]

    monkeypatch.setattr(RowScorer, "predict", recorded)
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    got = [fit.predict(row, unseen="nan")[0] for row in records]
    close(got, want, 1e-12, nan=True)
    assert sum(answer is not None for answer in answers) > 45, "the short path must have run"


def test_a_lasso_needs_only_the_columns_that_it_kept(frame):
    frame["real"] += 3 * frame.x
    fit = surefit.fit("real ~ x + z + g", frame, penalty=surefit.ElasticNet(0.5))
    assert fit.coef[fit.coef != 0].index.tolist() == ["Intercept", "x"]
    want = fit.coef["Intercept"] + fit.coef["x"] * frame.x
    close(fit.predict(frame[["x"]]), want)
    close(fit.predict(frame.assign(z=np.nan, g="new")), want)
    assert '"z"' not in fit.to_sql() and '"g"' not in fit.to_sql()


def test_a_new_level_can_be_scored_as_the_reference(frame):
    fit = surefit.fit("real ~ x * C(g, reference='b')", frame)
    rows = {"x": [1.5, 1.5, 1.5], "g": ["new", "c", None]}
    want = fit.predict(rows | {"g": ["b", "c", None]})
    close(fit.predict(rows, unseen="reference"), want, nan=True)
    assert np.isnan(want[2])


@pytest.mark.parametrize("term", ["C(post)", "lump(post, 5)", "(1|post)"])
def test_codes_that_lost_their_leading_zeros(term, frame):
    frame["post"], frame["real"] = "010" + frame.k.astype(str), frame.real + frame.k
    fit = surefit.fit(f"real ~ {term}", frame)
    for numbers in frame.k + 100, frame.k + 100.0:
        close(fit.predict({"post": numbers}), fit.predict())


def test_codes_that_differ_only_by_their_zeros_stay_apart(frame):
    frame["post"] = frame.g.map({"a": "01", "b": "02", "c": "03"}).mask(frame.index < 3, "1")
    fit = surefit.fit("real ~ lump(post, 5)", frame)
    close(fit.predict(frame), frame.groupby("post").real.transform("mean"))
