"""Times a call beside its peers, through arrays and tensors, with another size each time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.harness import Row, median_time

_BUDGET, _MOST_CALLS = 0.02, 15  # seconds for one figure
_LONG_CALL = 0.1

Draw = Callable[[int], Sequence[Any]]  # the arguments for a size


class Peer(NamedTuple):
    name: str
    call: Callable[..., object]
    takes_tensors: bool = False
    largest: float = math.inf  # a larger size would take too long
    part: float = math.inf  # a loop runs on no more items than this, and its time is scaled
    needs: str = "numpy"


def as_tensors(arguments: Sequence[Any], device: str) -> list[Any]:
    return [
        torch.as_tensor(each, device=device) if isinstance(each, np.ndarray) else each for each in arguments
    ]


def drawn(draw: Draw, size: int) -> Callable[[int], Sequence[Any]]:
    """Each call's arguments. Those with `size` rows lose a few, and a different number each time."""
    whole = draw(size)
    return lambda call: [
        each[: size - min(call, size // 4)] if np.shape(each)[:1] == (size,) else each for each in whole
    ]


def seconds(
    call: Callable[..., object], arguments: Callable[[int], Sequence[Any]], device: str, compiles: bool = True
) -> float:
    """The least of a few calls. One is enough if it is long, and compiles nothing."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_CALLS and sum(times[1:]) < _BUDGET):
        given = arguments(len(times))
        times.append(median_time(lambda: call(*given), device, repeats=1, warm_up=0))  # noqa: B023
        if not compiles and times[0] > _LONG_CALL:
            break
    return min(times)


def compare(
    work: str,
    sizes: Iterable[int],
    draw: Draw,
    ours: Callable[..., object],
    peers: Sequence[Peer],
    device: str,
    kinds: Sequence[str] = ("arrays", "tensors"),
) -> Iterator[Row]:
    """`work` has a place for the size. On a GPU, arrays leave the choice of device to the library."""
    for size in sizes:
        arrays = drawn(draw, size)

        def tensors(call: int, arrays: Any = arrays) -> list[Any]:
            return as_tensors(arrays(call), device)

        times = {}
        for peer in peers:
            if size <= peer.largest and find_spec(peer.needs):
                part = int(min(size, peer.part))
                given = tensors if peer.takes_tensors else arrays if part == size else drawn(draw, part)
                times[peer] = seconds(peer.call, given, device, compiles=peer.takes_tensors) * size / part
        for kind in kinds:
            asked, given = "cpu" if device == "cpu" else None, arrays if kind == "arrays" else tensors
            own = seconds(lambda *each: ours(*each, device=asked), given, device)  # noqa: B023
            # A peer on the GPU is spared the copies that arrays need.
            rivals = [
                peer for peer in times if kind == "tensors" or device == "cpu" or not peer.takes_tensors
            ]
            best = min(rivals, key=times.__getitem__, default=None)
            name, time = (best.name, times[best]) if best else ("", math.nan)
            yield Row(f"{work.format(f'{size:,}')}, {kind}", own, name, time, 0, "slower" * (own > time))
