"""The workspace and the launches that prepare one cloud, or many of similar size at once."""

from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.arena import Arena, Sizes
from gpusolve.neighbors.ordering import OrderingLaunches, most_chunks, ordering_sizes
from gpusolve.runtime import Records, constant, load, size_of, target_for, zeroed_records

_TOTAL_SIZE = 64  # the bytes in the C++ struct Total, with its padding

MOST_WITNESSES = constant("registration/witnesses.h", "kMostWitnesses")
_CROWD_BLOCKS = 128
_THREADS_PER_MULTIPROCESSOR, _MOST_ITEMS_BY_WARPS = 1024, 32


def threads_to_spare(queries: int, items: int, device: torch.device) -> int:
    """For each item: so many that each query has a warp, or as many as the GPU runs at once. Or 0."""
    if device.type == "cpu" or items > _MOST_ITEMS_BY_WARPS:
        return 0
    return min(32 * queries, target_for(device).width() * _THREADS_PER_MULTIPROCESSOR // items)


def thinning_sizes(rows: Sizes, dtype: torch.dtype, has_normals: bool, has_weights: bool) -> dict[str, Sizes]:
    """The bytes in a ThinningSpace's arrays."""
    return {
        **({"usable": rows} if has_normals or has_weights else {}),
        **({"normals": 3 * dtype.itemsize * rows} if has_normals else {}),
        "points": 4 * dtype.itemsize * rows,
        "is_first": rows + 1,
        "counts": 4 * most_chunks(rows),
        "chunk_sums": 32 * most_chunks(rows),
        "starts": 4 * (rows + 1),
        "group_sums": rows // constant("registration/thin.h", "kGroup") * _TOTAL_SIZE,
    }


class SurfaceJobs:
    """SurfaceJob records for clouds of up to `rows` points. The caller sets their inputs and surfaces.

    Preparation has two stages, so that the surfels and the tree can be allocated once their number is known.
    A cloud's result does not depend on its room, or on the other clouds.
    """

    def __init__(
        self,
        rows: Sizes,
        dtype: torch.dtype,
        device: torch.device,
        has_normals: bool,
        has_weights: bool,
        jobs: Records | None = None,
    ) -> None:
        self._device, self._items = device, (items := np.size(rows))
        self._typical_rows = typical_rows = int(np.sum(rows)) // items + 1
        self._marks_rows = has_normals or has_weights
        self._jobs = jobs or Records("SurfaceJob", device, items)
        self._ordering = OrderingLaunches(self._jobs, size_of("SurfaceJob"), items, typical_rows, 3, device)
        macros: dict[str, Any] = {"Real": dtype, "kDimension": 3}
        self._thinning = load("registration/thin.h", device, **macros, kHasNormals=int(has_normals))
        self._joining = load("registration/surface_tree.h", device, **macros)
        self._estimating = None if has_normals else load("registration/normals.h", device, **macros)
        self._counting = load("registration/crowds.h", device, **macros)

        self.records = zeroed_records("SurfaceJob", items)
        ordering, space = self.records["ordering"], self.records["space"]
        self._memory = (
            Arena(ordering_sizes(rows, 3), device).fill(ordering),
            Arena(thinning_sizes(rows, dtype, has_normals, has_weights), device).fill(space),
        )
        ordering["capacity"], ordering["source"]["usable"] = rows, space["usable"]

    def completed(self) -> np.ndarray:
        """`records`, with each ordering pointed at the survey of its surface."""
        self.records["ordering"]["survey"] = self.records["surface"]["survey"]
        return self.records

    def send(self) -> None:
        """Copy them to the device, in stream order."""
        self._jobs.write_array(self.completed())

    def find_voxels(self) -> None:
        """Queue the first stage. It fills all of a surface but its surfels and its tree's arrays."""
        kernels, jobs, items, ordering = self._thinning, self._jobs, self._items, self._ordering
        if self._marks_rows:
            kernels.mark_usable(self._typical_rows, jobs, items=items)
        ordering.measure()
        kernels.choose_voxel(1, jobs, items=items)
        ordering.sort()
        kernels.mark_voxels.on_blocks(ordering.chunk_count, jobs, items=items)
        kernels.list_voxels.on_blocks(ordering.chunk_count, jobs, items=items)

    def summaries(self) -> np.ndarray:
        """Wait for the first stage, and return the SurfaceSummary records."""
        summaries = Records("SurfaceSummary", self._device, self._items)
        self._thinning.summarize(1, self._jobs, summaries, items=self._items)
        return summaries.read_array()

    def make_surfels(self, typical_count: int) -> None:
        """Queue the second stage, for about this many surfels in each surface."""
        jobs, items, work = self._jobs, self._items, typical_count + 1
        self._thinning.average_voxels(work, jobs, items=items)
        self._joining.find_surface_splits(work, jobs, items=items)
        self._joining.join_surface_leaves(work, jobs, items=items)
        if self._estimating:
            self._estimating.estimate_normals(
                max(work, threads_to_spare(work, items, self._device)), jobs, items=items
            )
        blocks = max(_CROWD_BLOCKS // items, 1)  # each reads all the witnesses
        self._counting.count_crowds.on_blocks(blocks, jobs, items=items)
