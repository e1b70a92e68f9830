"""Which element of an array each sample reads.

A window is an offset into the flattened array, and runs of (count, stride), outermost first, whose counts
multiply to the number of samples. A window without runs gives every sample the same element. Reshaping an
array leaves its windows as they are.
"""

from collections.abc import Iterable
from math import prod

Runs = tuple[tuple[int, int], ...]
Window = tuple[int, Runs]

FIRST: Window = (0, ())


class Varies(Exception):
    """The samples of a window need different formulas, which change along the runs that have a stride."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs

    @classmethod
    def throughout(cls, samples: int) -> "Varies":
        return cls(((samples, 1),))


def merged(runs: Iterable[tuple[int, int]]) -> Runs:
    """The fewest runs that visit the same elements in the same order."""
    found: list[tuple[int, int]] = []
    for count, stride in runs:
        if found and found[-1][1] == count * stride:
            found[-1] = found[-1][0] * count, stride
        elif count != 1:
            found.append((count, stride))
    return () if len(found) == 1 and not found[0][1] else tuple(found)


def _position(element: int, axes: Runs) -> list[int]:
    position = []
    for size, _ in reversed(axes):
        element, at = divmod(element, size)
        position.append(at)
    return position[::-1]


def mapped(window: Window, axes: Runs) -> Window:
    """A window of a strided view, whose `axes` are merged sizes and strides, as one of what it views."""
    offset, runs = window
    if not axes:
        return FIRST
    if len(axes) == 1:
        stride = axes[0][1]
        return window if stride == 1 else (offset * stride, tuple((n, step * stride) for n, step in runs))
    start, found = _position(offset, axes), []
    room = [[at, size - 1 - at] for at, (size, _) in zip(start, axes, strict=True)]  # backwards and forwards
    for count, step in reversed(runs):
        while count > 1:  # a run is cut where it would pass the end of an axis
            moves = [to - at for at, to in zip(start, _position(offset + step, axes), strict=True)]
            moving = [(left, move) for left, move in zip(room, moves, strict=True) if move]
            length = min([count, *(left[move > 0] // abs(move) + 1 for left, move in moving)])
            if length == 1 or count % length:
                raise Varies.throughout(prod(n for n, _ in runs))
            for left, move in moving:
                left[move > 0] -= abs(move) * (length - 1)
            found.append((length, _distance(moves, axes)))
            count, step = count // length, step * length
    return _distance(start, axes), merged(reversed(found))


def _distance(position: list[int], axes: Runs) -> int:
    return sum(at * stride for at, (_, stride) in zip(position, axes, strict=True))
