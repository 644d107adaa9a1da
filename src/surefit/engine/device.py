"""Running the passes in PyTorch, on any of its devices that has float64."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from surefit.arrays import DEVICE, Torch
from surefit.engine.parts import Stream
from surefit.engine.rows import Block, HeldRows, Rows
from surefit.engine.split import SplitRows, joined
from surefit.errors import FormulaError, option, unknown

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


def checked_device(device: Any) -> Torch:
    """Return the namespace of a device that can compute in float64, or say why it cannot."""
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


def on_device(rows: HeldRows, xp: Torch, dense: bool = False, size: float = math.inf) -> HeldRows:
    """Send the rows to the device once if their `size` in bytes fits, and else in each pass.

    With `dense`, every entry of the design is stored there.
    """
    DEVICE.set(xp)  # until `engine` is left
    stored = rows.width if dense else rows.stored
    entries = BLOCK_ENTRIES["cpu" if xp.device.type == "cpu" else "cuda"]
    block_rows = max(entries // (stored + 8), min(rows.block_rows, 8 * entries // (stored + 8)), 1)
    rows = replace(rows, block_rows=block_rows, xp=xp, blocks=(), compiled=False)

    if size > RESIDENT_SHARE * free_memory(xp):
        return rows.map(partial(_uploaded, xp=xp))
    resident = HeldRows.of(_uploaded(rows.fetch(slice(None)), xp), stored, xp=xp)
    return replace(rows, fetch=resident.fetch)


def split_on_device(rows: SplitRows, xp: Torch) -> Rows:
    """Like `on_device`, for rows in several parts.

    A cluster's parts go to each worker's own device. A stream's are joined on the device if they
    fit there, and are otherwise sent in each pass.
    """
    size = 8 * rows.height * (rows.stored + 8)
    if not isinstance(rows.parts, Stream):
        parts = rows.parts.map(partial(on_device, xp=xp, size=size))
        return replace(rows, parts=parts, compiled=False)
    if 2 * size > RESIDENT_SHARE * free_memory(xp):  # joining the parts holds them twice
        return replace(rows.each(partial(on_device, xp=xp)), compiled=False)
    blocks = [_uploaded(block, xp).built() for block in rows.blocks_one_by_one()]
    return on_device(HeldRows.of(joined(blocks), rows.stored, xp=xp), xp, size=0)


def _uploaded(block: Block, xp: Torch) -> Block:
    parts = (None if part is None else xp.convert(part) for part in block.vectors)
    return Block(lambda: block.design.moved(xp), *parts)


def free_memory(xp: Torch) -> float:
    """Return the bytes that the data may use there. Main memory holds it once already."""
    if xp.device.type != "cuda":
        return 2.0**30
    cuda = xp.torch.cuda
    cached = cuda.memory_reserved(xp.device) - cuda.memory_allocated(xp.device)
    return float(cuda.mem_get_info(xp.device)[0] + cached)
