"""Chooses the tiles through which `csrc/kernels/permute.h` reorders an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, prod
from operator import attrgetter
from typing import Any

from gpusolve.runtime import constant, record

HEADER = "kernels/permute.h"
MOST_AXES = constant(HEADER, "kAxes")
WIDEST_ACCESS = constant("runtime/streaming.h", "kWidestAccess")
_TILE_BYTES, _MOST_SLOTS = constant(HEADER, "kTileBytes"), constant(HEADER, "kMostSlots")
_SECTOR_BYTES = 32  # the unit in which the GPU moves memory


@dataclass(eq=False)
class _Axis:
    """A TileAxis."""

    size: int
    read_stride: int
    write_stride: int
    extent: int = 1
    staged_stride: int = 0
    tiles: int = 1

    def best_extent(self, most: int) -> int:
        """An extent up to `most` at which tiles overlap little, and start on sectors if they can."""
        strides = (self.read_stride, self.write_stride)
        granule = max(gcd(_SECTOR_BYTES, self.size * step) // gcd(_SECTOR_BYTES, step) for step in strides)
        most = most - most % granule or most
        tiles = -(-self.size // most)
        return min(most, -(-self.size // (tiles * granule)) * granule)


class _Side:
    """The axes as the input or the output orders them, fastest first."""

    def __init__(self, axes: list[_Axis], stride: str, itemsize: int) -> None:
        self._stride, self._itemsize = attrgetter(stride), itemsize
        self.axes = sorted(axes, key=lambda axis: self._stride(axis) or float("inf"))

    def cut_axes(self) -> list[_Axis]:
        return [axis for axis in self.axes if axis.extent < axis.size]

    def _runs(self) -> tuple[int, list[int]]:
        """The bytes that a tile has in one piece, and the other steps that lead to such pieces."""
        run = self._itemsize
        steps: list[int] = []
        for axis in self.axes:
            stride = self._stride(axis)
            if steps or stride != run:
                steps.append(stride)
                continue
            run *= axis.extent
            if axis.extent < axis.size:
                steps.append((axis.size - axis.extent) * stride)
        return run, steps

    def run(self) -> int:
        return self._runs()[0]

    def is_aligned(self) -> bool:
        run, steps = self._runs()
        return gcd(run, *steps) % WIDEST_ACCESS == 0

    def span(self) -> int:
        return sum((axis.extent - 1) * self._stride(axis) for axis in self.axes)


def _merged_axes(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> list[_Axis]:
    """The output's axes, fastest first, with those that are neighbours in the input too made one."""
    axes: list[_Axis] = []
    write_stride = itemsize
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axes and stride * itemsize == axes[-1].read_stride * axes[-1].size:
            axes[-1].size *= size
        elif size > 1:
            axes.append(_Axis(size, stride * itemsize, write_stride))
        write_stride *= size
    return axes


def _grow(axes: list[_Axis], sides: list[_Side], capacity: int) -> bool:
    """Lengthen the tile's shorter run if there is room, else its longer one, else any axis."""
    volume = prod(axis.extent for axis in axes)
    run_ends = [axis for side in sorted(sides, key=_Side.run) for axis in side.cut_axes()[:1]]
    for axis in run_ends + axes:
        extent = axis.best_extent(min(2 * axis.extent, axis.size, axis.extent * capacity // volume))
        if extent > axis.extent:
            axis.extent, axis.tiles = extent, -(-axis.size // extent)
            return True
    return False


def _fit(axes: list[_Axis], sides: list[_Side], capacity: int) -> None:
    """Set the extents for a tile of at most `capacity` elements."""
    is_whole = prod(axis.size for axis in axes) <= capacity
    for axis in axes:
        axis.extent, axis.tiles = (axis.size, 1) if is_whole else (1, axis.size)
    while not is_whole and _grow(axes, sides, capacity):
        pass


def _records(axes: list[_Axis]) -> tuple[Any, ...]:
    padding = [_Axis(1, 0, 0)] * (MOST_AXES - len(axes))
    return tuple(record("TileAxis", **vars(axis)) for axis in axes + padding)


@lru_cache(maxsize=256)
def plan(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, aligned: bool) -> tuple[str, Any]:
    """The kernel and the Tiling that copy a strided view into a contiguous array.

    `aligned` says whether the view's address is a multiple of the widest access.
    """
    axes = _merged_axes(shape, strides, itemsize)
    write, read = sides = [_Side(axes, stride, itemsize) for stride in ("write_stride", "read_stride")]
    kernel = "permute_aligned"
    _fit(axes, sides, _TILE_BYTES // itemsize)
    if not (aligned and read.is_aligned() and write.is_aligned()):
        _fit(axes, sides, min(_TILE_BYTES // itemsize, _MOST_SLOTS))
        kernel = "permute_near" if max(read.span(), write.span()) < 2**32 else "permute_far"
    volume = 1
    for axis in read.axes:
        axis.staged_stride, volume = volume, volume * axis.extent
    # Tiles that share sectors run close in time, and so meet in the cache.
    tile_order = list(dict.fromkeys(write.cut_axes()[:1] + read.cut_axes()[:1] + axes))
    return kernel, record(
        "Tiling",
        read_order=_records(read.axes),
        write_order=_records(write.axes),
        tile_order=_records(tile_order),
        tiles=prod(axis.tiles for axis in axes),
        volume=volume,
    )
