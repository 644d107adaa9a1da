"""One message names every problem, and ends with something that works when it is pasted."""

import json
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


def wanted():
    rows = passengers().drop(index=7).astype({"fare": float})
    return smf.logit("I(status - 1) ~ x + g + alley + port + fare + zone", rows).fit(disp=0).llf


@pytest.mark.parametrize(
    "formula", ["status ~ .", "status ~ " + " + ".join(["x", "g", "alley", "port", *FAULTY[1:]])]
)
def test_the_command_that_is_suggested_works(formula, tmp_path):
    passengers().to_csv(path := tmp_path / "the passengers.csv", index=False)
    refused = run("fit", path, formula, "--family", "binomial", "--keep", "NA", "--json")
    assert refused.exit_code == 2 and all(f"'{name}'" in refused.stderr for name in FAULTY)
    assert refused.stderr.count("IDs:") == 1
    program, *words = shlex.split(refused.stderr.splitlines()[-1])
    assert program == "surefit"
    close(json.loads(run(*words).stdout)["loglik"], wanted())


@pytest.mark.parametrize("block_rows", [None, 70])
def test_the_call_that_is_suggested_works(block_rows, tmp_path):
    passengers().to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(DataError) as caught:
        surefit.fit(
            "status ~ .",
            surefit.scan(path, block_rows, keep="NA"),
            family=surefit.Binomial(),
            cov="HC1",
        )
    assert sorted(caught.value.columns) == sorted(FAULTY)
    close(eval(str(caught.value).splitlines()[-1]).loglik, wanted())  # noqa: S307


def test_a_frame_gets_a_formula(frame):
    rows = (
        frame[["real", "x", "k"]]
        .astype({"k": str})
        .assign(day=pd.Timestamp(0), id=range(300), z=[[1]] * 300)
    )
    with pytest.raises(DataError, match="4 columns") as caught:
        surefit.fit("real ~ 0 + x + . + x:day + offset(x)", rows)
    fit = surefit.fit(str(caught.value).splitlines()[-1], rows)
    close(fit.coef + np.array([1, 0]), smf.ols("real ~ 0 + x + k", frame).fit().params)


def test_nothing_is_suggested_that_does_not_work(frame):
    with pytest.raises(DataError, match="(?s)like an ID.*would remain.*separat") as caught:
        surefit.fit("I(x > 0) ~ x + id", frame.assign(id=range(300)), family="binomial")
    assert "works" not in str(caught.value)


def test_a_response_of_labels_gets_its_family(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv")
    assert run("fit", tmp_path / "rows.csv", "h ~ x").stderr.endswith("'h ~ x' --family binomial\n")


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
