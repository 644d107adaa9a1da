"""What one call into surefit holds, such as a spill file, and lets go of however the call ends."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_SCOPE: ContextVar[tuple[ExitStack, dict[Hashable, Any]] | None] = ContextVar("scope", default=None)


@contextmanager
def scope() -> Iterator[None]:
    """Open a scope, unless one is open already."""
    if _SCOPE.get():
        yield
        return
    with ExitStack() as stack:
        stack.callback(_SCOPE.reset, _SCOPE.set((stack, {})))
        yield


def at_exit(release: Callable[[], object]) -> None:
    """Call this when the scope ends."""
    current = _SCOPE.get()
    assert current
    current[0].callback(release)


def once(key: Hashable, make: Callable[[], T]) -> T:
    """Make something at most once in this scope."""
    made = current[1] if (current := _SCOPE.get()) else {}
    if key not in made:
        made[key] = make()
    return made[key]
