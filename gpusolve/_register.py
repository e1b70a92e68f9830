"""`register`, which joins files to registration."""

import os

from gpusolve.io import CloudFile, read_cloud
from gpusolve.registration import Cloud, Registration
from gpusolve.registration.constraints import Lock, PriorLike
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import Side, register_pair
from gpusolve.registration.task import Keywords
from gpusolve.runtime import Array, DeviceLike
from gpusolve.solver import Loss

CloudLike = Array | Cloud | CloudFile | str | os.PathLike[str]


def _side(name: str, cloud: CloudLike, weights: Array) -> Side:
    if isinstance(cloud, str | os.PathLike):
        name, cloud = f"{name} ({os.fspath(cloud)})", read_cloud(cloud)
    if isinstance(cloud, CloudFile):
        return Side.of(name, cloud.points, cloud.normals, weights)
    return Side.of(name, cloud, None, weights)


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
    scale: bool = False,
    lock: Lock = (),
    prior: PriorLike = None,
    seed: int = 0,
    challenge: bool = True,
    source_weights: Array = None,
    target_weights: Array = None,
    device: DeviceLike = None,
) -> Registration:
    """The pose that moves `source` onto `target`, and whether it can be used.

    Args:
        source, target: (N, 3) or (N, 2) arrays or tensors, paths of cloud files, or prepared `Cloud`s.
        init: a pose near the answer, which is refined; or "global", to search from any start. None refines
            the identity, or the prior's pose, and searches unless that is beyond doubt.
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
        scale: whether to solve for a scale too. `init` may then be a similarity.
        lock: the motions that keep their starting value, of "x", "y", "z", "roll", "pitch" and "yaw". They
            are in the target's axes, about the moved source's centroid.
        prior: a pose and the covariance of those six motions about it, or its diagonal.
        seed: of the search.
        challenge: whether a pose refined from `init` is compared with those of a search, unless it is beyond
            doubt. False is quicker on partial overlaps, and trusts that `init` is near the right pose.
        source_weights, target_weights: one for each point. A match counts as the product of its two.
        device: None runs where tensors lie, and otherwise on the GPU if there is one and it pays.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    keywords = Keywords(init, method, voxel_size, max_distance, scale, lock, prior, seed, challenge)
    sides = _side("source", source, source_weights), _side("target", target, target_weights)
    return register_pair(*sides, keywords, options, device)
