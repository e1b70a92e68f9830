"""The public call."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from gpusolve._register_many.frames import register_stored
from gpusolve._register_many.given import GivenScans
from gpusolve._register_many.result import PlacedScans
from gpusolve.feedback import Progress
from gpusolve.io import Trajectory
from gpusolve.io.choosing import Where
from gpusolve.io.files import PathLike
from gpusolve.registration.many import ManyKeywords, register_scans
from gpusolve.runtime import Array, DeviceLike, if_out_of_memory
from gpusolve.solver import Loss


@if_out_of_memory("Pass a larger voxel_size, or merge fewer scans at a time.")
def register_many(
    scans: Sequence[Any] | Array | PathLike,
    init: Array | Mapping[str, Array] | Trajectory | PathLike = None,
    *,
    anchor: int | PathLike | None = None,
    sequence: bool | None = None,
    pairs: Array = None,
    refine: bool = True,
    where: Where = None,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
    method: str = "gicp",
    voxel_size: float | None = None,
    max_distance: float | None = None,
    loss: Loss | str | None = "geman_mcclure",
    loss_scale: float | None = None,
    max_iterations: int = 200,
    linear_solver: str = "auto",
    precision: str = "mixed",
    seed: int = 0,
    progress: bool | Progress = False,
    distributed: Any = False,
    device: DeviceLike = None,
) -> PlacedScans:
    """The poses that bring many scans into one frame, and which of them can be used.

    Args:
        scans: a folder, or a pattern such as "scans/*.ply", taken in natural order; a list of arrays,
            tensors, `Cloud`s, `CloudFile`s and paths; (B, N, 3); or (points, offsets). Files are read a few
            at a time. One that cannot be read is named in `faults`, and the others are placed. Each scan of
            an E57 or PTX file is one, in its own frame, and named like "site.e57#2".
        init: each scan's rough `T_world_scan`: (n, 4, 4) or (n, 3, 3), with NaN for a scan that has none; a
            dict by the scans' names; or the path of a trajectory. None takes those in E57 and PTX files,
            and "global" ignores them.
        anchor: the index or name of the scan that fixes the frame. None is the first with a pose in `init`;
            without those, the first with a CRS, or else the first.
        sequence: whether each scan overlaps the next. None finds out.
        pairs: further pairs to try, (k, 2), by index or name.
        refine: whether to refine all poses jointly on the points, after the pose graph.
        where: conditions on fields, such as "classification=2", that choose the points to register. The
            merged cloud still has all points. A scan that has no such points is a fault.
        columns, decimal: for files of text, as in `io.read_cloud`.
        method, voxel_size, max_distance, loss, loss_scale, max_iterations, linear_solver, precision, seed:
            as in `register`.
        progress: True prints on standard error. A function is called with the stage, and how much of how
            much is done.
        distributed: whether the processes of `torch.distributed` share the work.
        device: None runs where tensors lie, and otherwise on the GPU if there is one and it pays.
    """
    given = GivenScans(scans, where, columns=columns, decimal=decimal)
    keywords = ManyKeywords(
        init=given.poses_of(init),
        anchor=given.index_of("anchor", anchor),
        sequence=sequence,
        pairs=given.pairs_of(pairs),
        refine=refine,
        method=method,
        voxel_size=voxel_size,
        max_distance=max_distance,
        loss=loss,
        loss_scale=loss_scale,
        max_iterations=max_iterations,
        linear_solver=linear_solver,
        precision=precision,
        seed=seed,
        progress=progress,
        distributed=distributed,
        device=device,
    )
    register = partial(register_scans, given.items)
    if given.stored and keywords.init is None:
        result = register_stored(register, keywords, given.stored, len(given.items), uses_poses=init is None)
    else:
        result = register(keywords)
    return PlacedScans(**{each.name: getattr(result, each.name) for each in fields(result)}, _scans=given)
