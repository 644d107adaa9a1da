"""What differs on Windows, as far as it can be imitated elsewhere."""

import json
import os
import sys
from types import SimpleNamespace

import pytest
import typer.core
from support import run

import surefit
from surefit.cli import main


def test_patterns_and_formulas_arrive_as_they_were_typed(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "a1.csv", "a2.csv", "real~x and z":
        frame.to_csv(name, index=False)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("surefit.cli.gc", SimpleNamespace(set_threshold=int, freeze=int))
    monkeypatch.setattr(sys, "argv", ["surefit", "fit", "a?.csv", "real~x*z", "--json"])
    with pytest.raises(SystemExit, match="0"):
        main()
    found = json.loads(capsys.readouterr().out)
    assert (found["nobs"], found["formula"]) == (2 * len(frame), "real~x*z")


def test_a_table_expands_its_own_pattern(frame, tmp_path):
    for name in "xz":
        surefit.fit(f"real ~ {name}", frame).save(tmp_path / f"{name}.json")
    listed = run("table", tmp_path / "x.json", tmp_path / "z.json")
    assert listed.exit_code == 0 and run("table", tmp_path / "*.json").stdout == listed.stdout
    assert "*.txt" in run("table", tmp_path / "*.txt").stderr


def test_a_drive_that_numbers_no_file_still_tells_inputs_from_outputs(frame, tmp_path, monkeypatch):
    frame.to_csv(rows := tmp_path / "rows.csv")
    os.link(rows, other_name := tmp_path / "other.csv")
    table, real = surefit.fit("real ~ x", rows).table(), os.stat

    def unnumbered(*arguments, **options):
        mode, _, *rest = real(*arguments, **options)
        return os.stat_result([mode, 0, *rest])

    monkeypatch.setattr(os, "stat", unnumbered)
    (old := tmp_path / "table.csv").write_text("old")
    table.save(old)
    assert "Intercept" in old.read_text()
    for path in rows, other_name:
        with pytest.raises(surefit.DataError, match="is an input"):
            table.save(path)
