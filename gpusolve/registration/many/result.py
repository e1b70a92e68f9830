"""What `register_many` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpusolve.runtime import Array
from gpusolve.status import Status


class Edge(NamedTuple):
    """One pair of scans, by their numbers."""

    source: int
    target: int
    T_target_source: Array  # as this pair alone would have it
    information: Array  # for g2o's error of that pose, on the edge from `target` to `source`
    overlap: float  # the share of the source's points, after thinning, that lie on the target
    rmse: float  # as for the whole; NaN if no pose was found
    kept: bool
    reason: str  # why it was rejected; empty if it was kept


@dataclass(frozen=True, eq=False)
class Edges:
    """The pairs that were tried, a column for each field of `Edge`. Indexing and iterating give those."""

    source: Array
    target: Array
    T_target_source: Array
    information: Array
    overlap: Array
    rmse: Array
    kept: Array
    reason: Any

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, at: int) -> Edge:
        values = (getattr(self, name)[at] for name in Edge._fields)
        return Edge(*(value.item() if getattr(value, "ndim", 1) == 0 else value for value in values))

    def __iter__(self) -> Iterator[Edge]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} edges, {int(self.kept.sum())} of them kept>"


@dataclass(frozen=True, eq=False)
class MultiRegistration:
    """Poses of many scans in one frame, and whether they can be used. Arrays have an entry for each scan."""

    T_world_scan: Array  # float64, 4x4 or 3x3: p_world = T_world_scan @ p_scan. NaN unless it is placed
    placed: Array  # whether it connects to the anchor
    parts: Array  # scans connect if they have the same number: 0 if placed, and -1 for a broken scan
    T_part_scan: Array  # its pose within its own part. Different parts are not in the same frame
    loose: Array  # whether it can slide or turn within its part, as in a bare corridor
    names: list[str]
    faults: dict[int, str]  # why each broken scan could not be used
    anchor: int  # the scan that fixes the frame
    edges: Edges
    success: bool  # every scan is placed, and none is loose
    status: Status
    message: str
    rmse: float  # the robust distance between the surfaces of the kept pairs
    graph_rmse: float  # the same after the pose graph, before the joint refinement
    history: Any  # the same from the one to the other, each time that the matches were renewed
    iterations: int  # of the joint refinement
    settings: dict[str, Any]
    device: str
