import gc
import os
import sys

import pytest
from support import mixed
from support.databases import database  # noqa: F401 (a fixture)

from surefit.engine import rows
from surefit.engine.rows import Rows
from surefit.formula import builder
from surefit.model_frame import frame as model_frame

os.environ["MPLBACKEND"] = "Agg"


def pytest_collection_finish():
    gc.freeze()  # or each collection would search every module that the tests import


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def route_by_size_alone(monkeypatch):
    """Otherwise the route of a middle-sized fit would depend on which tests came before."""
    monkeypatch.setattr(builder, "LOADED_FROM", builder.COMPILED_FROM)


@pytest.fixture
def frame():
    return mixed()


@pytest.fixture
def large_data_path(monkeypatch):
    """Send small data through the compiled kernels, in many blocks, on threads."""
    monkeypatch.setattr(builder, "COMPILED_FROM", 0)
    monkeypatch.setattr(rows, "block_rows_for", lambda *shape: 37)
    monkeypatch.setattr(model_frame, "block_rows_for", lambda *shape: 37)
    monkeypatch.setattr(Rows, "is_small", False)


@pytest.fixture
def blank_pictures(monkeypatch):
    """Draw a report's pictures but skip their rendering, which is slow and has tests of its own."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
