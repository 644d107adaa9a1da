"""`surefit predict` counts the rows that the training data says little about."""

import json

import numpy as np
import pandas as pd
import pytest
from support import run

import surefit
from surefit.io import files
from surefit.io.columns import Digest


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "SMALL_BATCH", 100)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": np.linspace(18.37, 91.42, 120), "g": np.arange(120) % 6})
    frame["code"], frame["z"] = np.arange(120) % 5, rng.normal(size=120)
    return frame.assign(y=rng.normal(size=120) + frame.g, part=["a"] * 60 + ["b"] * 60)


def remarks(model, new, name="new.csv"):
    model.save("m.json")
    new.to_csv(name, index=False) if name.endswith("csv") else new.to_parquet(name)
    return run("predict", "m.json", name, "--unseen", "nan").stderr.splitlines()


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_rows_are_counted_by_column_over_all_batches(train, name):
    fit, new = surefit.fit("y ~ log(age) + z + C(code) + (1|g)", train), train.copy()
    new.loc[[0, 70, 119], "age"], new.loc[1, "age"] = 999, 150
    new.loc[[2, 100], "g"] = 77
    new.loc[3, ["age", "g", "z"]] = 999, 77, np.nan
    assert remarks(fit, new, name) == [
        "'g' has a new level in 2 rows, scored with no random effect.",
        "'age' is far outside its training range, about 10 to 100, in 3 rows.",
        "There is no prediction for 1 row.",
    ]


def test_a_set_of_models_counts_them_too(train):
    new = train.assign(age=train.age.where(train.index % 60 > 0, -999))
    assert remarks(surefit.fit_by("part", "y ~ fill(age)", train), new) == [
        "'age' is far outside its training range, about 10 to 100, in 2 rows."
    ]


def test_ordinary_new_rows_raise_no_alarm(train):
    rng = np.random.default_rng(1)
    new = train.sample(600, replace=True, random_state=0).assign(z=1.5 * rng.normal(size=600))
    assert not remarks(surefit.fit("y ~ age + z + (1|g)", train), new.assign(age=new.age + 20))


def test_rows_at_a_withheld_level_are_explained(train):
    train.loc[0, "g"] = 9
    assert remarks(surefit.fit("y ~ age | g", train), train) == [
        "There is no prediction for 1 row.",
        "'g' has none at a level that is new or was set aside.",
    ]


def saved_ranges(formula, data, tmp_path):
    surefit.fit(formula, data).save(tmp_path / "m.json")
    return json.loads((tmp_path / "m.json").read_text())["design"]["ranges"]


def test_ranges_are_of_the_fitted_amounts_and_rounded_outwards(train, tmp_path):
    train.loc[5, ["age", "y"]] = 1e6, np.nan
    train["tiny"], train["same"] = np.linspace(-0.00317, -0.00141, 120), 7.25
    found = saved_ranges("y ~ age + tiny + same + C(code) + part", train, tmp_path)
    assert found == {"age": [10, 100], "tiny": [-0.0032, -0.0014]}


def test_large_data_has_the_same_ranges(train, tmp_path, large_data_path):
    train.loc[5, "age"] = np.nan
    assert saved_ranges("y ~ fill(age)", train, tmp_path) == {"age": [10, 100]}


@pytest.mark.parametrize("values", [[-3.5, np.nan, -1e-9, -np.nan], [0.0, 2.0, -1.0] * 9, [4.0]])
def test_a_digest_has_the_extremes(values):
    digest = Digest.of(np.array(values), compiled=True)
    assert (-digest.below, digest.above) == (np.nanmin(values), np.nanmax(values))
