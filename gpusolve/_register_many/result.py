"""The result of `register_many`, with the outputs that need its scans or files."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpusolve._register_many.given import GivenScans
from gpusolve.feedback import Progress
from gpusolve.io import CloudFile, GraphFile, merge_clouds, write_g2o, write_merged, write_trajectory
from gpusolve.io.files import PathLike, refuse_inputs
from gpusolve.io.trajectory.labels import OWN_FRAME, label
from gpusolve.io.trajectory.poses import to_rows
from gpusolve.registration.many import MultiRegistration
from gpusolve.runtime import as_array


@dataclass(frozen=True, eq=False)
class PlacedScans(MultiRegistration):
    """A `MultiRegistration` that can merge and write its scans. It refers to them, and holds no copy."""

    _scans: GivenScans = field(repr=False)

    def merged(self, voxel_size: float | None = None) -> CloudFile:
        """The placed scans as one float64 cloud, with their fields and each point's `scan_index`.

        With a `voxel_size`, only the first point in each voxel is kept.
        """
        return merge_clouds(self._scans.sources, self._poses(), voxel_size, anchor=self.anchor)

    def write_cloud(
        self, path: PathLike, voxel_size: float | None = None, progress: Progress | None = None
    ) -> None:
        """Write `merged(voxel_size)`. PLY, E57 and PTX go scan by scan, and the last two keep them apart."""
        write_merged(
            self._checked(path), self._scans.sources, self._poses(), voxel_size, progress, self.anchor
        )

    def write_poses(self, path: PathLike, format: str | None = None) -> None:
        """Write `T_world_scan` as "json", "tum", "kitti" or "npy". None goes by the extension."""
        write_trajectory(self._checked(path), self._poses(), self.names, format)

    def write_graph(self, path: PathLike) -> None:
        """Write the kept edges as g2o. Ids are the scans' indices, and each part has a FIX of its own."""
        write_g2o(self._checked(path), self._graph())

    def _poses(self) -> np.ndarray:
        return as_array(self.T_world_scan, "T_world_scan")

    def _checked(self, path: PathLike) -> Path:
        refuse_inputs(Path(path), self._scans.paths, "The output")
        return Path(path)

    def _graph(self) -> GraphFile:
        parts, placed, poses = (
            as_array(each, "the result") for each in (self.parts, self.placed, self.T_part_scan)
        )
        edges = self.edges
        kept, source, target, measured, information = (
            as_array(each, "the edges")
            for each in (edges.kept, edges.source, edges.target, edges.T_target_source, edges.information)
        )
        ids = np.flatnonzero(parts >= 0)
        held = ids[np.unique(parts[ids], return_index=True)[1]]
        held[parts[held] == parts[self.anchor]] = self.anchor
        return GraphFile(
            ids,
            to_rows(poses[ids]),
            np.searchsorted(ids, np.column_stack([target, source])[kept]),
            to_rows(measured[kept]),
            information[kept],
            np.isin(ids, held),
            text="\n".join(
                label(at, name, "" if placed[at] else OWN_FRAME if parts[at] >= 0 else "broken")
                for at, name in enumerate(self.names)
            ),
        )
