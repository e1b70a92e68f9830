"""Keeps workspaces between calls, so that a call allocates nothing and replays a graph."""

import threading
from collections.abc import Callable, Hashable
from operator import attrgetter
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


_idle: list[_Entry] = []  # the most recently used comes first
_lock, _capacity_of = threading.Lock(), attrgetter("capacity")


@released_when_short
def clear() -> None:
    with _lock:
        _idle.clear()


class Lease:
    """The workspaces of one call, which no other call can use until the `with` block ends.

    The next user may be on another stream, so the block must have waited for its kernels, unless it raises.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._entries: list[_Entry] = []
        self._held: list[object] = []

    def take(self, make: Callable[..., T], rows: int, *arguments: Hashable) -> T:
        """An idle `make(capacity, *arguments)` with room for `rows`, or a new one."""
        capacity = max(_LEAST_CAPACITY, 1 << (rows - 1).bit_length()) if rows <= LARGEST_KEPT else rows
        key = (make, capacity, arguments)
        with _lock:
            for at, entry in enumerate(_idle):
                if entry.key == key:
                    self._entries.append(_idle.pop(at))
                    return entry.workspace
        with torch.inference_mode(False):  # or later calls outside that mode could not write to it
            self._entries.append(_Entry(key, capacity, workspace := make(capacity, *arguments)))
        return workspace

    def hold(self, memory: T) -> T:
        """Keep memory that queued kernels use."""
        self._held.append(memory)
        return memory

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if kind is not None:
            target_for(self._device).wait()
        with _lock:
            _idle[:0] = [entry for entry in self._entries if entry.capacity <= LARGEST_KEPT]
            while len(_idle) > _MOST_KEPT or sum(map(_capacity_of, _idle)) > _MOST_KEPT_ROWS:
                _idle.pop()
