"""A graph's connected parts. They share no frame, so each has a figure of its own."""

from typing import NamedTuple

import numpy as np

_MOST_DRAWN = 4


class Part(NamedTuple):
    number: int
    members: np.ndarray  # a mask
    suffix: str  # of its figures' names
    aside: str  # after their headings


def drawn_parts(labels: np.ndarray, counted: str, first: int | None = None) -> list[Part]:
    """The largest few, after part `first`. A negative label is in no part."""
    numbers, sizes = np.unique(labels[labels >= 0], return_counts=True)
    order = np.lexsort((-sizes, numbers != first))[:_MOST_DRAWN]
    return [
        Part(
            int(numbers[at]),
            labels == numbers[at],
            f"_part_{numbers[at]}" if place else "",
            f": part {numbers[at]}, with {sizes[at]:,} of the {counted}" if len(numbers) > 1 else "",
        )
        for place, at in enumerate(order)
        if sizes[at] > 1 or not place
    ]


def parts_note(count: int, drawn: int) -> str:
    """Empty for a single part."""
    rest = f" The figures show {drawn} of them." if drawn < count else ""
    return f"There are {count:,} parts that nothing joins, each in a frame of its own.{rest}" * (count > 1)
