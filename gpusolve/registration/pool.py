"""Keeps workspaces between calls, so that a call allocates nothing and replays a graph."""

import threading
from collections.abc import Callable, Hashable
from types import TracebackType
from typing import Any, NamedTuple, TypeVar

import torch

from gpusolve.runtime import released_when_short, target_for

T = TypeVar("T")

_LEAST_CAPACITY = 1 << 9
# Past this size the launches cost nothing beside the work, and the memory is better given back.
LARGEST_KEPT = 1 << 20
_MOST_KEPT_ROWS, _MOST_KEPT = 1 << 22, 48


class _Entry(NamedTuple):
    key: Hashable
    capacity: int
    workspace: Any


_idle: list[_Entry] = []  # the least recently used comes first
_lock = threading.Lock()


@released_when_short
def clear() -> None:
    with _lock:
        _idle.clear()


class Lease:
    """The workspaces of one call, which no other call can use until the `with` block ends."""

    def __init__(self, device: torch.device) -> None:
        self._target = target_for(device)
        self._joins: list[Callable[[], None]] = []
        self._entries: list[_Entry] = []
        self._held: list[object] = []

    def take(self, make: Callable[..., T], rows: int, *arguments: Hashable) -> T:
        """An idle `make(capacity, *arguments)` with room for `rows`, or a new one."""
        capacity = max(_LEAST_CAPACITY, 1 << (rows - 1).bit_length()) if rows <= LARGEST_KEPT else rows
        key = (make, capacity, arguments)
        with _lock:
            at = next((i for i in reversed(range(len(_idle))) if _idle[i].key == key), None)
            entry = None if at is None else _idle.pop(at)
        if entry is None:
            with torch.inference_mode(False):  # or later calls outside that mode could not write to it
                entry = _Entry(key, capacity, make(capacity, *arguments))
        self._entries.append(entry)
        return entry.workspace

    def hold(self, memory: T) -> T:
        """Keep memory that queued kernels use."""
        self._held.append(memory)
        return memory

    def beside(self, launch_all: Callable[[], None]) -> None:
        """Queue launches that may overlap whatever is queued before `join`."""
        self._joins.append(self._target.beside(launch_all))

    def join(self) -> None:
        while self._joins:
            self._joins.pop()()

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.join()
        self._target.wait()  # the next user may be on another stream
        with _lock:
            _idle.extend(entry for entry in reversed(self._entries) if entry.capacity <= LARGEST_KEPT)
            while len(_idle) > _MOST_KEPT or sum(entry.capacity for entry in _idle) > _MOST_KEPT_ROWS:
                del _idle[0]
