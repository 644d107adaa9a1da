"""Choosing where a fit runs, given the table and what the user asked for."""

import importlib.util
from typing import Any

from surefit.arrays import Torch, is_tensor, to_numpy
from surefit.engine.device import checked_device, require_torch
from surefit.io import ArrayTable, Table


def placed(table: Table, device: Any) -> tuple[Table, Torch | None]:
    """Return where to compute (None for the native engine), with a table that suits it."""
    here = device_of(table)
    if device in (None, "auto") and here and here.device.type != "cpu":
        device = here.device
    elif device == "auto":
        is_sparse = isinstance(table, ArrayTable) and table.is_sparse  # a GPU would hold it dense
        device = "cuda" if not is_sparse and _has_gpu() else None
    place = None if device in (None, "cpu") else checked_device(device)
    if here and isinstance(table, ArrayTable) and not (place and place.device == here.device):
        matrix = table.matrix if table.matrix.element_size() > 2 else table.matrix.float()
        table = ArrayTable(to_numpy(matrix), table.columns)
    return table, place


def _has_gpu() -> bool:
    return bool(importlib.util.find_spec("torch") and require_torch("").cuda.is_available())


def device_of(table: Table) -> Torch | None:
    """Return where the table's matrix is, if that is a tensor."""
    if isinstance(table, ArrayTable) and is_tensor(table.matrix):
        return Torch(table.matrix.device)
    return None
