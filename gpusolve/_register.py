"""`register`, which joins files to registration."""

import os
import warnings

import numpy as np
import torch

from gpusolve.io import CloudFile, check_same_units, read_cloud
from gpusolve.io.choosing import Condition, Where, chosen_rows, conditions, without_withheld
from gpusolve.io.files import named_errors
from gpusolve.io.mesh import triangles_of
from gpusolve.neighbors import Mesh
from gpusolve.registration import Cloud, Registration
from gpusolve.registration.constraints import Lock, PriorLike
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import register_pair
from gpusolve.registration.points import check_weights
from gpusolve.registration.sides import Side
from gpusolve.registration.task import Keywords
from gpusolve.registration.to_mesh import register_to_mesh
from gpusolve.runtime import Array, DeviceLike, if_out_of_memory
from gpusolve.solver import Loss

CloudLike = Array | Cloud | Mesh | CloudFile | str | os.PathLike[str]
_BARE = Cloud, np.ndarray, torch.Tensor  # with no fields or faces


class _Given:
    """The source or the target, once its file is read."""

    def __init__(self, role: str, cloud: CloudLike, weights: Array, where: Where) -> None:
        self.name, self.cloud, self.weights = role, cloud, weights
        self.role, self.wanted = role, conditions(f"{role}_where", where)
        if isinstance(cloud, str | os.PathLike):
            self.name, self.cloud = f"{role} ({os.fspath(cloud)})", read_cloud(cloud)

    def has_field(self, condition: Condition) -> bool:
        return isinstance(self.cloud, CloudFile) and condition.column(self.cloud) is not None

    def chosen_weights(self) -> Array:
        if not (wanted := without_withheld(self.cloud, self.wanted)):
            return self.weights
        if not isinstance(self.cloud, CloudFile):
            raise ValueError(f"{self.name} has no fields to choose points by. Give it weights of 0 and 1.")
        mask = torch.from_numpy(chosen_rows(self.name, self.cloud, wanted))
        if self.weights is None:
            return mask.float()
        weights = check_weights(self.weights, tuple(mask.shape), name=f"{self.role}_weights")
        return weights * mask.to(weights.device)

    def side(self) -> Side:
        if isinstance(self.cloud, Mesh):
            raise ValueError("Only the target can be a Mesh. Swap the two, and invert the pose.")
        if isinstance(self.cloud, CloudFile):
            return Side.of(self.name, self.cloud.points, self.cloud.normals, self.chosen_weights())
        return Side.of(self.name, self.cloud, None, self.chosen_weights())

    def mesh(self) -> Mesh | None:
        """A file is a mesh if its faces use most of its points."""
        if not isinstance(self.cloud, CloudFile):
            return self.cloud if isinstance(self.cloud, Mesh) else None
        with named_errors(self.name):
            points, triangles = self.cloud.points, triangles_of(self.cloud)
            if triangles is None or points.shape[1] == 2:
                return None
            return (
                Mesh(points, triangles)
                if 2 * np.count_nonzero(np.bincount(triangles.ravel())) > len(points)
                else None
            )


@if_out_of_memory("Pass a larger voxel_size, or crop or subsample the clouds.")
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
    where: Where = None,
    source_where: Where = None,
    target_where: Where = None,
    device: DeviceLike = None,
) -> Registration:
    """The pose that moves `source` onto `target`, and whether it can be used.

    Args:
        source, target: (N, 3) or (N, 2) arrays or tensors, paths of cloud files, or prepared `Cloud`s. A
            target that is a `Mesh`, or a file with faces, stands for its surface.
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
        where: conditions on a file's fields, such as "classification=2", that choose the points to register.
            Each applies to the clouds that have its field; `source_where` and `target_where` to one alone.
        device: None runs where tensors lie, and otherwise on the GPU if there is one and it pays.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    keywords = Keywords(init, method, voxel_size, max_distance, scale, lock, prior, seed, challenge)
    if (
        isinstance(source, _BARE)
        and isinstance(target, _BARE)
        and where is source_where is target_where is None
    ):
        own, other = (
            Side.of("source", source, None, source_weights),
            Side.of("target", target, None, target_weights),
        )
        return register_pair(own, other, keywords, options, device)
    shared = conditions("where", where)
    moving, fixed = (
        _Given("source", source, source_weights, source_where),
        _Given("target", target, target_weights, target_where),
    )
    if isinstance(moving.cloud, CloudFile) and isinstance(fixed.cloud, CloudFile):
        check_same_units(moving.cloud, fixed.cloud)
    for condition in shared:
        owners = [each for each in (moving, fixed) if each.has_field(condition)]
        for given in owners or [moving]:
            given.wanted.append(condition)
        if len(owners) == 1:
            role = owners[0].role
            warnings.warn(
                f"Only the {role} has the field {condition.field!r}, so all of the other cloud is used. "
                f"If that is meant, pass {role}_where (--{role}-where).",
                stacklevel=3,
            )
    if mesh := fixed.mesh():
        return register_to_mesh(moving.side(), mesh, fixed.chosen_weights(), keywords, options, device)
    return register_pair(moving.side(), fixed.side(), keywords, options, device)
