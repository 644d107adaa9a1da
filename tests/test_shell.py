"""Commands are pasted into real shells, where `surefit` is a program that prints its words."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from surefit.shell import command_text

WORDS = [
    "y ~ x * z | shop + year",
    "y ~ `price ($)` + cut(age, [30, 50])",
    "y ~ C(g, reference='a b')",
    "`it's` ~ `l’âge` + $x",
    'y ~ C(g, reference="a b") + I(h == "x|y")',
    'I(g=="a")~x',
    "“引号” ~ 年龄",
    *["part*.csv", "~", "2,6", "-99", "-9.5", "-a.b", "1e3", "007", "-", "@a", "#N/A", "a;b"],
    *["", "5%", "{a}", "<3", "a&b", "C:\\data\\", "C:\\my data\\", "调查.csv", "–", "a\nb"],
]
COMMANDS = [["surefit", "fit", word, "--json"] for word in WORDS] + [["surefit", *WORDS]]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the program is a script for sh")


@pytest.fixture
def paste(tmp_path):
    program = tmp_path / "surefit"
    code = "import json, sys; print(json.dumps(['surefit', *sys.argv[1:]]))"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS -c "{code}" "$@"\n')
    program.chmod(0o700)
    (tmp_path / "part1.csv").touch()
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    variables |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    def run(shell, lines):
        (tmp_path / "pasted.ps1").write_text("\n".join(lines), encoding="utf-8")
        printed = subprocess.check_output([*shell, "pasted.ps1"], cwd=tmp_path, env=variables)
        return [json.loads(line) for line in printed.splitlines()]

    return run


def test_a_posix_shell_gets_the_words_back(paste):
    assert paste(["sh"], [command_text(words, windows=False) for words in COMMANDS]) == COMMANDS


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
@pytest.mark.parametrize("rules", ["Standard", "Legacy"], ids=["7.3 on", "5.1"])
def test_powershell_gets_the_words_back(rules, paste):
    lines = [command_text(words, windows=True) for words in COMMANDS]
    setting = f"$PSNativeCommandArgumentPassing = '{rules}'"
    assert paste(["pwsh", "-NoProfile", "-File"], [setting, *lines]) == COMMANDS


def test_an_ordinary_command_has_only_the_double_quotes_that_cmd_knows():
    words = ["surefit", "fit", "D:\\调查.csv", "y ~ C(g, 'a') | shop", "--missing", "-99"]
    want = "surefit fit D:\\调查.csv \"y ~ C(g, 'a') | shop\" --missing -99"
    assert command_text(words, windows=True) == want
    assert command_text(["--missing", 'a"b'], windows=True) == "--missing 'a\"b'"
