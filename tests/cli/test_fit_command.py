import json
import os
import subprocess
import sys

import pytest
from support import VOTERS, close
from typer.testing import CliRunner

import surefit
from surefit.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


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
    assert json.loads(run(*common, "--firth").stdout)["coef"]["g[T.c]"] < -5
    limit = json.loads(run(*common, "--separation", "limit").stdout)
    assert limit["infinite"] == {"g[T.c]": "-inf"}


def test_version_and_help():
    assert run("--version").stdout == f"surefit {surefit.__version__}\n"
    assert "surefit fit exams.csv" in run("fit", "--help").stdout


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_progress_shows_on_a_terminal_only():
    code = (
        "import time; from surefit.cli import console; from surefit.passes.threads import announce\n"
        "console.PATIENCE = 0\n"
        "with console.progress(): announce('Newton step'); time.sleep(0.5)"
    )
    command, (ours, theirs) = [sys.executable, "-c", code], os.openpty()
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Newton step" in os.read(ours, 10_000)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
