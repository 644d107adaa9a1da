"""One message names every problem, and ends with something that works when it is pasted."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, mixed, run

import surefit
from surefit import DataError, FormulaError


def passengers():
    frame, rng = mixed(), np.random.default_rng(0)
    rows = frame[["x", "g"]].assign(status=frame.flag + 1, PassengerId=range(300))
    rows["full name"] = [f"Mr {k}" for k in range(300)]
    rows["ticket"] = [f"PC {k}" if k % 4 == 0 else str(9000 + k // 2) for k in range(300)]
    rows["cabin"] = [f"C{k // 2}" if k % 5 < 1 else None for k in range(300)]
    rows["sailed"] = pd.to_datetime(rng.integers(0, 900, 300), unit="D").astype(str)
    rows["alley"] = rng.choice(["NA", "NA", "paved"], 300)
    rows["port"] = rng.choice(["NA"] + ["S", "Q"] * 9, 300)
    rows["fare"] = frame.z.astype(str).where(frame.index != 7, "?")
    return rows.assign(zone=rng.choice(["00501", "01234"], 300))


FAULTY = [
    "status",
    "PassengerId",
    "full name",
    "ticket",
    "cabin",
    "sailed",
    "fare",
    "zone",
]


def tidy_enough():
    """Only an ID, a mark for an unknown fare and a percent sign stand in the way."""
    rows = passengers()[["x", "g", "PassengerId", "full name", "fare"]]
    share = (passengers().x.abs() * 10).round(2)
    rows = rows.assign(alive=passengers().status - 1, share=share.astype(str) + "%")
    clean = rows.assign(share=share).drop(index=7).astype({"fare": float})
    return rows, smf.logit("alive ~ x + g + fare + share", clean).fit(disp=0).llf


def test_the_command_that_is_offered_gives_the_right_fit(tmp_path):
    rows, loglik = tidy_enough()
    rows.to_csv(path := tmp_path / "the passengers.csv", index=False)
    refused = run("fit", path, "alive ~ .", "--family", "binomial", "--json")
    assert refused.exit_code == 2 and refused.stderr.count("IDs:") == 1
    lead, command = refused.stderr.splitlines()[-2:]
    assert lead == "This leaves out 'PassengerId', 'full name', and works:"
    program, *words = shlex.split(command)
    assert program == "surefit"
    close(json.loads(run(*words).stdout)["loglik"], loglik)


@pytest.mark.parametrize("block_rows", [None, 70])
def test_the_call_that_is_offered_gives_the_right_fit(block_rows, tmp_path):
    rows, loglik = tidy_enough()
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(DataError) as caught:
        surefit.fit(
            "alive ~ .", surefit.scan(path, block_rows), family=surefit.Binomial(), cov="HC1"
        )
    close(eval(str(caught.value).splitlines()[-1]).loglik, loglik)  # noqa: S307


@pytest.mark.parametrize("block_rows", [None, 70])
def test_every_fault_is_listed_even_where_there_is_a_choice(block_rows, tmp_path):
    passengers().to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(DataError) as caught:
        surefit.fit("status ~ .", surefit.scan(path, block_rows, keep="NA"), family="binomial")
    assert sorted(caught.value.columns) == sorted(FAULTY) and "works" not in str(caught.value)


@pytest.mark.parametrize(
    "formula",
    ["status ~ x", "x ~ g + PassengerId", "x ~ sailed", "x ~ zone", "x ~ port", "x ~ ticket"],
)
def test_no_command_is_offered_that_would_take_a_side(formula, tmp_path):
    passengers().to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(DataError) as caught:
        surefit.fit(formula, path, family="binomial" if "status" in formula else "gaussian")
    assert "works" not in str(caught.value)


def test_a_frame_gets_a_formula(frame):
    rows = frame[["real", "x", "k"]].assign(id=range(300))
    with pytest.raises(DataError, match="leaves out 'id'") as caught:
        surefit.fit("real ~ 0 + x + . + offset(x)", rows)
    fit = surefit.fit(str(caught.value).splitlines()[-1], rows)
    close(fit.coef + np.array([1, 0]), smf.ols("real ~ 0 + x + k", frame).fit().params)


def test_following_the_choices_for_a_top_code(frame, tmp_path):
    capped = frame.assign(births=frame.k.astype(str).where(frame.k < 4, "≥4"))
    capped.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(DataError) as caught:
        surefit.fit("real ~ births", path)
    term = re.search(r"I\(\+recode.*?\)\)", str(caught.value))[0].replace("number", "5")
    close(
        surefit.fit(f"real ~ {term}", path).coef,
        smf.ols("real ~ k.replace(4, 5)", frame).fit().params,
    )


def test_nothing_is_suggested_that_does_not_work(frame):
    with pytest.raises(DataError, match="(?s)like an ID.*would remain.*separat") as caught:
        surefit.fit("I(x > 0) ~ x + id", frame.assign(id=range(300)), family="binomial")
    assert "works" not in str(caught.value)


def test_a_response_of_labels_keeps_the_family_that_was_asked_for(frame):
    with pytest.raises(DataError, match=r"binomial.*I\(h == 'class'\)") as caught:
        surefit.fit("h ~ x", frame, family="poisson", cov="HC0")
    assert "works" not in str(caught.value)


@pytest.mark.parametrize(("mark", "level"), [("unknown", "unknown"), ("-", "a")])
def test_no_command_takes_a_level_or_a_nil_for_missing(mark, level, frame, tmp_path):
    rows = frame.assign(x=frame.x.astype(str).mask(frame.index < 2, mark))
    rows.assign(g=frame.g.replace("a", level)).to_csv(tmp_path / "rows.csv")
    with pytest.raises(DataError, match=mark) as caught:
        surefit.fit("real ~ x + g", tmp_path / "rows.csv")
    assert "works" not in str(caught.value)


@pytest.mark.parametrize("block_rows", [None, 70])
def test_describe(block_rows, tmp_path):
    rows = passengers().assign(yes=[True, False, None] * 100, blank=None)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    table = surefit.describe(surefit.scan(path, block_rows))
    assert list(table.index) == list(rows) and table.missing.tolist() == rows.isna().sum().tolist()
    close(table.loc["x", ["lowest", "highest"]], [rows.x.min(), rows.x.max()], 0)
    assert table.loc["g", ["type", "levels", "values"]].tolist() == ["text", 3, "'a', 'b', 'c'"]
    assert table.type[["x", "yes", "blank"]].tolist() == ["number", "true or false", "empty"]
    assert set(table.index[table.problem != ""]) == {*FAULTY, "alley", "port"} - {"status", "cabin"}
    printed = json.loads(run("describe", path, "--missing", "?", "--json").stdout)
    assert printed["fare"]["missing"] == 1 and "'?' in line 9" in run("describe", path).stdout


@pytest.mark.parametrize(
    ("formula", "quoted"),
    [
        ("租金(元) ~ 面积(㎡)", "`租金(元)` ~ `面积(㎡)`"),
        (
            "log(租金(元)) ~ floor area * floor + I(floor area > 2)",
            "log(`租金(元)`) ~ `floor area` * floor + I(`floor area` > 2)",
        ),
        (
            "2 ~ poly(floor, 2) + `floor area` + owner's age",
            "`2` ~ poly(floor, 2) + `floor area` + `owner's age`",
        ),
        ("租金(元) ~ floor + x-floor", "`租金(元)` ~ x"),
    ],
)
def test_names_as_typed(formula, quoted, frame):
    names = {"amount": "租金(元)", "off": "面积(㎡)", "z": "floor area", "k": "floor", "real": "2"}
    rows = frame.rename(columns=names | {"n": "owner's age", "w": "x-floor"})
    assert surefit.fit(formula, rows).coef.equals(surefit.fit(quoted, rows).coef)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("real ~ x - offset(z)", r"\+ offset\(-z\)"),
        ("real ~ x - offset(z + k)", r"\+ offset\(-\(z \+ k\)\)"),
        ("real ~ rcs(z, 4)", r"write ns\(z, df=4\)"),
        ("real ~ lgo(z)", "did you mean 'log'"),
        ("real ~ bin(z)", "The choices are"),
        ("real + k ~ z", r"I\(real \+ k\)"),
        ("reel ~ amout", "mean 'real'.*mean 'amount'"),
    ],
)
def test_hints_use_the_users_own_names(formula, words, frame):
    with pytest.raises((FormulaError, DataError), match=words):
        surefit.fit(formula, frame)


@pytest.mark.parametrize("name", ["linear", "normal"])
def test_everyday_names_of_families(name, frame):
    assert surefit.fit("real ~ x", frame, family=name).family.name == "gaussian"
