"""Cuts a batch into chunks that fit in memory and take a fraction of a second, and reports progress."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from gpusolve.optimize.fused import Samples
from gpusolve.optimize.fused.samples import is_placed
from gpusolve.runtime import free_bytes

Progress = bool | Callable[[int, int], Any]

# Of a chunk's Jacobians. Ctrl-C waits for the chunk under way.
_ENTRIES_FOR_A_GPU, _ENTRIES_FOR_A_THREAD = 1 << 30, 1 << 22
_MOST_BYTES_TO_MOVE, _SHARE_OF_FREE_MEMORY = 1 << 28, 4


def chunk_size(samples: Samples, device: torch.device, home: torch.device) -> int:
    n = samples.parameters
    entries = _ENTRIES_FOR_A_GPU if device.type == "cuda" else _ENTRIES_FOR_A_THREAD * torch.get_num_threads()
    size = entries // (samples.residual_count * n)
    copied = [each[0] for each in samples.tensors if len(each) > 1 and not is_placed(each, device)]
    item_bytes = sum(16 * each.numel() for each in copied) + 8 * (n + 2) ** 2 * (home != device)
    if item_bytes:
        room = _MOST_BYTES_TO_MOVE
        if device.type == "cuda":
            room = min(room, free_bytes(device) // _SHARE_OF_FREE_MEMORY)
        size = min(size, room // item_bytes)
    return max(size, 1)


def chunks(items: int, size: int, progress: Progress) -> Iterator[slice]:
    """Reports each chunk once the caller is done with it."""
    if progress is True:
        from rich.console import Console
        from rich.progress import Progress as Bar

        with Bar(console=Console(stderr=True)) as bar:
            task = bar.add_task("Fitting", total=items)
            yield from chunks(items, size, lambda done, _: bar.update(task, completed=done))
        return
    for first in range(0, items, size):
        yield slice(first, last := min(first + size, items))
        if progress:
            progress(last, items)
