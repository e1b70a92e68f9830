"""Pairs, fits, searches, meshes and kernels from tiny to large, on inputs that nothing was tuned to."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.sweep import arrays, fitting, registering, searching


def run(device: str) -> Iterator[Row]:
    for part in (*registering.PARTS, *fitting.PARTS, *searching.PARTS, *arrays.PARTS):
        yield from part(device)
