"""Running the passes in PyTorch, on any of its devices that has float64."""

import importlib.util
from dataclasses import replace
from typing import Any

from surefit.arrays import Torch, is_tensor, to_numpy
from surefit.errors import FormulaError, option, unknown
from surefit.io import ArrayTable, Table
from surefit.passes.rows import Block, HeldRows

BLOCK_ENTRIES = {"cpu": 2**20, "cuda": 2**25}
"""Entries per block. A GPU needs large ones to outweigh the cost of launching each operation."""

RESIDENT_SHARE = 0.6
"""How much of a GPU's free memory the data may take. The rest is for the passes."""


def require_torch(purpose: str) -> Any:
    """Import PyTorch, or say how to get it."""
    try:
        import torch
    except ImportError:
        raise FormulaError(
            f"{purpose} needs PyTorch, which is not installed. Run `pip install torch`."
        ) from None
    return torch


def placed(table: Table, device: Any) -> tuple[Table, Torch | None]:
    """Return where to compute (None for the native engine), with a table that suits it."""
    here = device_of(table)
    if device in (None, "auto") and here and here.device.type != "cpu":
        device = here.device
    elif device == "auto":
        is_sparse = isinstance(table, ArrayTable) and table.is_sparse  # a GPU would hold it dense
        device = "cuda" if not is_sparse and _has_gpu() else None
    place = None if device in (None, "cpu") else _checked(device)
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


def _checked(device: Any) -> Torch:
    kind = str(device).split(":")[0]
    if kind not in ("cpu", "cuda", "mps", "xpu") and isinstance(device, str):
        raise FormulaError(unknown("device", device, ["cpu", "cuda", "auto"]))
    torch = require_torch(option("device", str(device)))
    instead = f"Use {option('device', 'auto')} to fall back on the CPU."
    if kind == "cuda" and not torch.cuda.is_available():
        why = "check the NVIDIA driver" if torch.version.cuda else "install a CUDA build of PyTorch"
        raise FormulaError(f"PyTorch finds no CUDA GPU. If there is one, {why}. {instead}")
    try:
        probe = torch.zeros(1, dtype=torch.float64, device=torch.device(device))
        probe.item()
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise FormulaError(f"Cannot compute in float64 on {device}: {reason}. {instead}") from None
    return Torch(probe.device)


def on_device(rows: HeldRows, xp: Torch, table: Table | None = None) -> HeldRows:
    """Send a whole `table` to the device once if it fits, and else block by block in each pass."""
    stored = rows.width if isinstance(table, ArrayTable) else rows.stored
    entries = BLOCK_ENTRIES["cpu" if xp.device.type == "cpu" else "cuda"]
    block_rows = max(entries // (stored + 8), min(rows.block_rows, 8 * entries // (stored + 8)), 1)
    rows = replace(rows, block_rows=block_rows, xp=xp, blocks=(), compiled=False)

    def upload(block: Block) -> Block:
        parts = (None if part is None else xp.convert(part) for part in block.vectors)
        return Block(lambda: block.design.moved(xp), *parts)

    room = RESIDENT_SHARE * free_memory(xp)
    if not table or 8 * table.height * (4 if device_of(table) else stored + 4) > room:
        return rows.map(upload)
    return replace(rows, fetch=HeldRows.of(upload(rows.fetch(slice(None))), stored, xp=xp).fetch)


def free_memory(xp: Torch) -> float:
    """Return the bytes that the data may use there. Main memory holds it once already."""
    if xp.device.type != "cuda":
        return 2.0**30
    cuda = xp.torch.cuda
    cached = cuda.memory_reserved(xp.device) - cuda.memory_allocated(xp.device)
    return float(cuda.mem_get_info(xp.device)[0] + cached)
