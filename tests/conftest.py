import pytest
from support import mixed

from surefit.formula import builder
from surefit.passes import sample
from surefit.passes.rows import Rows


@pytest.fixture
def frame():
    return mixed()


@pytest.fixture
def large_data_path(monkeypatch):
    """Send small data through the compiled kernels, in many blocks, on threads."""
    monkeypatch.setattr(builder, "COMPILED_FROM", 0)
    monkeypatch.setattr(sample, "block_rows_for", lambda width, stored: 37)
    monkeypatch.setattr(Rows, "is_small", False)
