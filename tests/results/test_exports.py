import os
import subprocess
import sys

import pytest
from support import VOTERS, run

import surefit
from surefit import DataError
from surefit.engine.threads import engine

TABLES = [
    lambda fit: fit.table(),
    lambda fit: fit.table().iloc[1:].round(2),
    lambda fit: fit.conf_int(),
    lambda fit: fit.anova(),
    lambda fit: fit.vif(),
    lambda fit: fit.covariance,
    lambda fit: fit.marginal_effects(),
    lambda fit: fit.design_matrix(),
    lambda fit: fit.wald_test(fit.coef.index[1]).table,
    lambda fit: fit.evaluate().confusion,
    lambda fit: surefit.compare(fit, fit),
]


@pytest.mark.parametrize("table", [*TABLES, lambda fit: fit.influence()])
def test_no_export_replaces_an_input(table, frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv")
    before, table = path.read_bytes(), table(surefit.fit("h ~ x + g", path, family="binomial"))
    for method in "to_csv", "to_excel", "to_json", "to_html", "to_latex", "to_parquet", "to_pickle":
        with pytest.raises(DataError, match="is an input"):
            getattr(table, method)(path)
    with pytest.raises(DataError, match="is an input"):
        table.to_csv(path_or_buf=str(path))
    table.to_csv(tmp_path / "other.csv")
    assert path.read_bytes() == before and (tmp_path / "other.csv").read_text() == table.to_csv()


def test_open_files_saved_models_and_rows_passed_later_are_inputs(frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv")
    with path.open() as stream:
        fit = surefit.fit("real ~ x", stream)
    fit.save(saved := tmp_path / "m.json")
    loaded = surefit.load(saved)
    for export in (
        lambda: fit.save(path),
        lambda: loaded.table().to_csv(saved),
        lambda: loaded.influence(path).to_csv(path),
        lambda: loaded.predict(path, interval="confidence").to_csv(path),
    ):
        with pytest.raises(DataError, match="is an input"):
            export()


@pytest.mark.parametrize("table", [*TABLES, lambda fit: fit.coef, lambda fit: fit.se.round(2)])
def test_control_characters_are_escaped_in_every_printed_table(table, frame):
    frame = frame.assign(h="\x1b[2J" + frame.h, **{"g\x1b": "\x1b\u202e" + frame.g})
    table = table(surefit.fit("h ~ `g\x1b` + x", frame, family="binomial"))
    for text in str(table), table.to_string():
        assert "\\x1b" in text and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("flag", ["--save", "--table", "--report", "--plot"])
@pytest.mark.parametrize("name", ["a" * 300, "a\0b", "~nobody-here/a", "loop", "loop/a"])
def test_a_bad_output_name_gives_a_message(flag, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ending = ".png" if flag == "--plot" else ".html"
    for link in "loop", f"loop{ending}":
        os.symlink(link, link)
    result = run("fit", VOTERS, "age ~ party", flag, name + ending)
    assert result.exit_code == 2 and result.stderr.startswith("surefit: Cannot write")


def test_a_picture_of_an_unknown_kind_is_refused(frame, tmp_path):
    with pytest.raises(surefit.FormulaError, match="must end in"):
        surefit.fit("real ~ x", frame).plot.save(tmp_path / "picture.txt")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["fit", "predict"])
def test_a_full_disk_gives_one_line(command, tmp_path):
    surefit.fit("age ~ party", VOTERS).save(tmp_path / "m.json")
    arguments = [VOTERS, "age ~ party"] if command == "fit" else [tmp_path / "m.json", VOTERS]
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "surefit", command, *arguments]
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "surefit: Cannot write: No space left on device.\n",
    )


def test_pytorch_out_of_memory_gives_a_message():
    torch = pytest.importorskip("torch")
    with pytest.raises(DataError, match="ran out of memory"), engine():
        torch.empty(2**55)
    with pytest.raises(DataError, match="ran out of memory"), engine():
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")


def test_the_report_honours_profile_intervals(tmp_path):
    path, fit = tmp_path / "r.html", surefit.fit("vote ~ party", VOTERS, family="binomial")
    run("fit", VOTERS, fit.formula, "--family", "binomial", "--profile", "--report", path)
    tables = (fit.table(method=x, exponentiate=True) for x in ("profile", "wald"))
    profile, wald = (table.sheet().cells()[-1][2] for table in tables)
    assert profile in path.read_text() and wald not in path.read_text()
