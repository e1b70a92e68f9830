"""The scans that go into a merged cloud, with their poses."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.feedback import Progress
from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.merged.pieces import Piece, Source, expanded, name_of, read_pieces, read_source
from gpusolve.io.stored_scans import StoredScan, check_units, crs_of
from gpusolve.io.trajectory.poses import checked_poses, is_known

_Item = TypeVar("_Item")


class PosedScans:
    """Reads those that have a pose, as often as it is asked to."""

    def __init__(
        self, scans: Sequence[Source], poses: ArrayLike, progress: Progress | None, anchor: int | None
    ) -> None:
        self._scans, self._poses, self._progress = expanded(scans), checked_poses("poses", poses), progress
        if len(self._poses) != len(self._scans):
            raise ValueError(f"There are {len(self._poses)} poses for {len(self._scans)} scans.")
        self._placed: list[int] = np.flatnonzero(is_known(self._poses)).tolist()
        if not self._placed:
            raise ValueError("No scan has a pose, so there is nothing to merge.")
        if anchor is not None and anchor not in range(len(self._scans)):
            raise ValueError(
                f"anchor must be the index of one of the {len(self._scans)} scans, not {anchor!r}."
            )
        self._anchor = self._placed[0] if anchor is None else anchor
        check_units(*self.anchor_first())
        self.crs = crs_of(self._scans[self._anchor])

    def anchor_first(self) -> tuple[list[Source], list[str]]:
        """The scans that have a pose, and their names."""
        order = sorted(self._placed, key=lambda at: at != self._anchor)
        return [self._scans[at] for at in order], [name_of(self._scans[at], at) for at in order]

    def pieces(self, voxel_size: float | None = None) -> Iterator[Piece]:
        return self._counted(read_pieces(self._scans, self._poses, voxel_size))

    def clouds(self) -> Iterator[tuple[int, CloudFile, np.ndarray]]:
        """Each scan's index, the scan before it is moved, and its pose."""
        size = self._poses.shape[-1] - 1
        return self._counted(
            (at, read_source(self._scans[at], at, size), self._poses[at]) for at in self._placed
        )

    def file_name(self, scan: int) -> str | None:
        source = self._scans[scan]
        return source.path.name if isinstance(source, StoredScan) else None

    def _counted(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for done, item in enumerate(items, start=1):
            yield item
            if self._progress:
                self._progress("merge", done, len(self._placed))
