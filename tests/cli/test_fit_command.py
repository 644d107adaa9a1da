import json
import os
import subprocess
import sys

import pytest
from support import VOTERS, close, run

import surefit


@pytest.fixture
def path(frame, tmp_path):
    frame.assign(copy=frame.x).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_it_prints_the_summary_and_nothing_else():
    done = run("fit", VOTERS, "vote ~ age + party", "--family", "binomial")
    assert done.stdout == f"{surefit.fit('vote ~ age + party', VOTERS, family='binomial')}\n"
    assert (done.exit_code, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("wins", {"family": "binomial", "link": "probit", "trials": "n", "offset": "off"}),
        ("count", {"family": "quasipoisson", "weights": "w", "exposure": "n"}),
    ],
)
def test_flags_and_strict_json(response, options, path):
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    done = run("fit", path, f"{response} ~ x + copy", "--json", *flags)
    record = json.loads(done.stdout, parse_constant=pytest.fail)
    fit = surefit.fit(f"{response} ~ x + copy", path, **options)
    assert record["coef"] == {"Intercept": fit.coef.iloc[0], "x": fit.coef["x"], "copy": None}
    close([record["se"]["x"], record["deviance"]], [fit.se["x"], fit.deviance], 0)
    assert record["certificate"]["converged"] is True


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["real ~ nope"], 2, "Unknown column 'nope'"),
        (["h ~ x"], 2, "--family binomial"),
        (["I(x > 0) ~ x", "--family", "binomial"], 3, "--firth"),
        (["count ~ x", "--family", "poisson", "--max-iterations", "1"], 3, "--max-iterations"),
    ],
)
def test_errors_use_flags_and_exit_statuses(arguments, status, words, path):
    done = run("fit", path, *arguments)
    assert (done.exit_code, done.stdout) == (status, "")
    assert words in done.stderr


def test_a_missing_file():
    done = run("fit", "nowhere.csv", "y ~ x")
    assert done.exit_code == 2 and "nowhere.csv" in done.stderr


def test_remedies_for_separation(path):
    common = "fit", path, "I(count * (g != 'c')) ~ g", "--family", "poisson", "--json"
    firth, limit = run(*common, "--firth"), run(*common, "--separation", "limit")
    assert json.loads(firth.stdout)["coef"]["g[T.c]"] < -5
    assert json.loads(limit.stdout)["infinite"] == {"g[T.c]": "-inf"}


def test_gradient_descent_flags(path):
    flags = "--solver gd --learning-rate 0.01 --momentum 0.5 --epochs 7 --batch-size 50"
    flags += " --scale none --log-every 2 --seed 3 --device cpu --json"
    record = json.loads(run("fit", path, "real ~ x", *flags.split()).stdout)
    solver = surefit.GradientDescent(0.01, 0.5, 7, 50, None, 2, 3)
    assert record["coef"] == surefit.fit("real ~ x", path, solver=solver).coef.to_dict()
    assert record["se"]["x"] is None and not record["certificate"]["converged"]
    assert "needs --solver gd" in run("fit", path, "real ~ x", "--epochs", "5").stderr


@pytest.mark.parametrize("terms", ["1", "x", "g", "x + z", "x * g", "x + z + g"])
def test_plot_writes_a_picture(terms, path):
    picture = path.with_name("fit.png")
    assert not run("fit", path, f"flag ~ {terms}", "--family", "binomial", "--plot", picture).stderr
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_version_and_help():
    assert run("--version").stdout == f"surefit {surefit.__version__}\n"
    assert "surefit fit exams.csv" in run("fit", "--help").stdout


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_progress_shows_on_a_terminal_only():
    code = (
        "import time; from surefit.engine import progress\n"
        "progress.PATIENCE = 0\n"
        "with progress.progress(): progress.announce('Newton step'); time.sleep(0.5)"
    )
    command, (ours, theirs) = [sys.executable, "-c", code], os.openpty()
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Newton step" in os.read(ours, 10_000)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
