"""What a saved model and its SQL must not give away."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from support import close

import surefit
from surefit.formula.pooling import as_pooled
from surefit.io import Labels


def people():
    """Every name that starts with SECRET is of a level that an absorbed fit sets aside."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"who": np.repeat(list("abcdef"), 8), "site": ["n", "s"] * 24})
    frame["count"], frame["when"] = 1 + rng.poisson(3, 48), [1, 1, 2, 2] * 12
    # The first is alone, and the second is alone once its row at a site of one row has gone.
    rare = [("SECRET-1", "n", 7, 1), ("SECRET-2", "s", 5, 1), ("SECRET-2", "SECRET-3", 9, 1)]
    rare += [("SECRET-4", "n", 0, 1), ("SECRET-4", "s", 0, 2)]
    frame = pd.concat([pd.DataFrame(rare, columns=frame.columns), frame], ignore_index=True)
    return frame.assign(x=rng.normal(size=len(frame)))


def saved(fit, folder):
    fit.save(folder / "m.json")
    return (folder / "m.json").read_text(), surefit.load(folder / "m.json")


def by_sql(fit, frame):
    database = sqlite3.connect(":memory:")
    frame.to_sql("t", database)
    rows = database.execute(f'SELECT {fit.to_sql("sqlite")} FROM t ORDER BY "index"').fetchall()
    database.close()
    return np.array(rows, float)[:, 0]


@pytest.mark.parametrize(
    "groups",
    [
        "who + site",
        "site + who",
        "who:site",
        "who:when + site",
        "fill(who) + fill(site)",
        "recode(fill(who), {'a': 'b'}) + site",
    ],
)
def test_levels_that_were_set_aside_stay_in_memory(groups, tmp_path):
    frame = people()
    fit = surefit.fit(f"count ~ x | {groups}", frame, family="poisson")
    text, loaded = saved(fit, tmp_path)
    assert "SECRET" not in text + fit.to_sql()
    close(fit.predict()[:5], frame["count"][:5])

    want = np.append([np.nan] * 5, fit.predict()[5:])
    assert np.array_equal(loaded.predict(frame), want, equal_nan=True)
    close(by_sql(fit, frame), want, nan=True)
    assert str(loaded) == str(fit) and loaded.to_sql() == fit.to_sql()
    assert loaded.residuals(data=frame).equals(fit.residuals())
    assert loaded.group_effects().equals(fit.group_effects().query("rows > 0"))
    assert (loaded.evaluate(frame).nobs, loaded.evaluate(frame).omitted) == (48, 5)


def test_a_factor_with_nothing_withheld_still_refuses_a_new_level(tmp_path):
    _, loaded = saved(surefit.fit("count ~ x | who + when", people()), tmp_path)
    assert np.isnan(loaded.predict({"x": 0.0, "who": "new", "when": 1})).all()
    with pytest.raises(surefit.DataError, match="'when' has 1 level"):
        loaded.predict({"x": 0.0, "who": "a", "when": 3})


def test_a_withheld_code_does_not_pass_for_another_spelling(tmp_path):
    frame = pd.DataFrame({"g": ["100", *["0100", "b"] * 3], "y": [187.25, 1, 2, 3, 4, 5, 9]})
    fit = surefit.fit("y ~ 1 | g", frame)
    text, loaded = saved(fit, tmp_path)
    assert "187.2" not in text + fit.to_sql()
    for got in loaded.predict(frame), by_sql(fit, frame):
        close(got, [np.nan, 3, 5, 3, 5, 3, 5], nan=True)


def jobs():
    rng = np.random.default_rng(2)
    job = ["SECRET-1", "SECRET-2", "SECRET-2", None, *["clerk", "nurse", "cook"] * 12]
    frame = pd.DataFrame({"job": job, "x": rng.normal(size=40), "y": rng.normal(size=40)})
    return frame.assign(code=[987654321, 987654322, 987654322, None, *[1, 2, 3] * 12])


@pytest.mark.parametrize(
    "terms",
    [
        "lump(fill(job), 5)",
        "fill(lump(fill(job), 5))",
        "lump(fill(code), 5)",
        "C(lump(C(fill(job)), 5), reference='nurse')",
        "lump(recode(job, {'cook': 'clerk'}), 5):x",
        "recode(lump(fill(job), 5), {'other': 'cook'})",
        "lump(lump(job, 2), 5)",
        "lump(fill(job), 5) + lump(fill(job), 3):x",
        "x + (1|lump(fill(job), 5))",
        "x | lump(fill(job), 5)",
    ],
)
def test_pooled_names_are_forgotten(terms, tmp_path):
    frame = jobs()
    fit = surefit.fit(f"y ~ {terms}", frame)
    text, loaded = saved(fit, tmp_path)
    assert "SECRET" not in text + fit.to_sql() and "98765432" not in text + fit.to_sql()
    renamed = frame.replace({"job": {"SECRET-1": "new", "SECRET-2": "new"}})
    for got in loaded.predict(frame), fit.predict(renamed), by_sql(fit, frame):
        close(got, fit.predict(), nan=True)
    assert np.isfinite(fit.predict()[:3]).all()


def test_pooled_names_are_not_in_a_set_of_models(tmp_path):
    frame = jobs().assign(part=["u", "v"] * 19 + ["u", "few"])
    fits = surefit.fit_by("part", "y ~ lump(fill(job), 5)", frame)
    assert "SECRET" not in saved(fits, tmp_path)[0]


def test_a_name_that_another_term_needs_is_kept():
    frame = jobs()
    fit = surefit.fit("y ~ lump(fill(job), 5):x + lump(fill(job), 2)", frame)
    assert "SECRET-2" in fit.to_sql() and "SECRET-1" not in fit.to_sql()
    close(by_sql(fit, frame), fit.predict())


@pytest.mark.parametrize(
    ("terms", "shown"),
    [
        ("lump(fill(job), 5)", ["other", "other", "cook"]),
        ("recode(lump(job, 5), {'other': 'cook'})", ["other", "other", "cook"]),
        ("fill(lump(job, 5)) + missing(job) + fill(lump(job, 2)):x", ["other", "SECRET-2", "cook"]),
        ("lump(job, 5) + I(job == 'SECRET-1')", ["SECRET-1", "other", "cook"]),
        ("lump(recode(job, {'cook': 'other'}), 5)", ["(other)", "(other)", "cook"]),
        ("x + (1|lump(job, 5))", ["other", "other", "cook"]),
        ("lump(job, 5):x + job", ["SECRET-1", "SECRET-2", "cook"]),
    ],
)
def test_a_column_is_shown_as_the_model_pools_it(terms, shown):
    design = surefit.fit(f"y ~ {terms}", jobs())._fitted.model.spec.design
    column = Labels(np.array([0, 1, 2, -1]), ["SECRET-1", "SECRET-2", "cook"])
    pooled = as_pooled(design, "job", column)
    assert pooled.spread(pooled.levels, None, object).tolist() == [*shown, None]
