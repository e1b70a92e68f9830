"""`register`, which joins files to registration."""

import os

from gpusolve.io import CloudFile, read_cloud
from gpusolve.registration import Cloud, Registration
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import Side, register_pair
from gpusolve.runtime import Array, DeviceLike
from gpusolve.solver import Loss

CloudLike = Array | Cloud | CloudFile | str | os.PathLike[str]


def _side(name: str, cloud: CloudLike) -> Side:
    if isinstance(cloud, str | os.PathLike):
        name, cloud = f"{name} ({os.fspath(cloud)})", read_cloud(cloud)
    return (
        Side.of(name, cloud.points, cloud.normals) if isinstance(cloud, CloudFile) else Side.of(name, cloud)
    )


def register(
    source: CloudLike,
    target: CloudLike,
    *,
    init: Array = None,
    method: str = "gicp",
    voxel_size: float | None = None,
    max_distance: float | None = None,
    loss: Loss | str | None = "geman_mcclure",
    loss_scale: float | None = None,
    max_iterations: int = 200,
    linear_solver: str = "auto",
    precision: str = "mixed",
    device: DeviceLike = None,
) -> Registration:
    """The rigid pose that moves `source` onto `target`, refined from `init`.

    Args:
        source, target: (N, 3) arrays or tensors, paths of cloud files, or prepared `Cloud`s.
        init: a 4x4 pose near the answer. None is the identity.
        method: "gicp" weighs each match by both surfaces, and suits most scans. "point_to_plane" and
            "symmetric" measure along the target's normal and the mean normal. "point_to_point" needs no
            surfaces, so it suits sparse landmarks, but converges slowly on scans.
        voxel_size: points in one voxel are averaged. None takes it from the data; 0 keeps every point.
        max_distance: the gate, past which points do not match. None starts wide and closes in.
        loss: a robust loss or its name; "linear" is plain least squares.
        loss_scale: the residual at which the loss bends. None takes it from the noise.
        max_iterations: the most steps to try.
        linear_solver: "cholesky" or "cg". "auto" is Cholesky.
        precision: "mixed" and "single" evaluate centred points in FP32, "double" in FP64.
        device: None runs where tensors lie, and otherwise on the GPU if there is one and it pays.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    sides = _side("source", source), _side("target", target)
    return register_pair(*sides, init, method, voxel_size, max_distance, options, device)
