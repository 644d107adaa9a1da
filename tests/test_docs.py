"""Run the examples in the README and the manual.

A `python` block runs after the page's earlier ones. In an `sh` block, each `surefit` command runs.
A `text` block right after either is its output. With UPDATE_DOCS=1 those blocks are rewritten.
"""

import contextlib
import io
import os
import re
import runpy
import shlex
import shutil

import pytest
from support import ROOT
from typer.main import get_command
from typer.testing import CliRunner

import surefit
from surefit.cli import app

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```(\n\n```text\n(.*?)```)?", re.DOTALL)


def output_of(language, code, names):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)  # noqa: S102
        return printed.getvalue()
    commands = [shlex.split(line) for line in code.splitlines()]
    runs = [CliRunner().invoke(app, words[1:]) for words in commands if words[:1] == ["surefit"]]
    assert not any(run.exit_code for run in runs), [run.output for run in runs]
    return "".join(run.stdout for run in runs)


def steady(text):
    """Hide rounding noise, which differs between machines, and where lines are wrapped."""
    return re.sub(r"within \S+ SE", "", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, names, update = page.read_text(encoding="utf-8"), {}, os.environ.get("UPDATE_DOCS")

    def check(match):
        output = output_of(match[1], match[2], names)
        if match[3] is None or steady(output) == steady(match[4]):
            return match[0]
        assert update, f"This example now prints:\n{output}"
        return f"```{match[1]}\n{match[2]}```\n\n```text\n{output}```"

    checked = EXAMPLE.sub(check, text)
    if update:
        page.write_text(checked, encoding="utf-8")
        for picture in tmp_path.glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "pictures")
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (path, anchor)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_contents_list_every_page():
    contents = (ROOT / "docs" / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*/*.md") if page.name not in contents] == []


def test_the_references_are_complete():
    api, cli = ((ROOT / "docs/reference" / x).read_text("utf-8") for x in ("api.md", "cli.md"))
    written = runpy.run_path(str(ROOT / "docs" / "write_api.py"))["page"]()
    assert api == written, "run python docs/write_api.py"
    members = [f"fit.{name}" for name in dir(surefit.Fit) if not name.startswith("_")]
    assert [name for name in surefit.__all__ + members if not re.search(rf"\b{name}\b", api)] == []
    commands = get_command(app).commands.values()
    flags = [flag for c in commands for p in c.params for flag in p.opts if flag.startswith("--")]
    assert [flag for flag in flags if flag not in cli] == []
