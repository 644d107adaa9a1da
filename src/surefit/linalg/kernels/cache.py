"""Numba's cache of compiled kernels, made safe against upgrades and damaged files."""

import functools
import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_DAMAGE = (OSError, EOFError, ValueError, pickle.UnpicklingError)
"""What reading a file raises if it was cut short, or filled with zeros."""


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class KernelCache(FunctionCache):  # type: ignore[misc]
    """It only ever saves time: whatever it cannot supply is compiled afresh."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba looks only at a kernel's own file, and would miss a change in a helper.
        return *super()._index_key(signature, codegen), _source_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except _DAMAGE:
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except _DAMAGE:
            # The index is written first, and must not be left pointing at an older kernel's file.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()
