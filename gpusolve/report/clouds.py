"""Whatever `register` takes as a cloud, as points to draw."""

import os
from typing import Any

import numpy as np

from gpusolve.io import CloudFile, read_cloud
from gpusolve.io.mesh import triangles_of
from gpusolve.neighbors import Mesh
from gpusolve.registration import Cloud
from gpusolve.registration.points import check_columns
from gpusolve.report.values import sample
from gpusolve.runtime import as_tensor


def points_of(cloud: Any, name: str) -> np.ndarray:
    """Every row."""
    cloud = _loaded(cloud)
    if isinstance(cloud, CloudFile):
        cloud = cloud.points
    elif isinstance(cloud, Cloud):
        cloud = cloud.raw.points[:, : 2 if cloud.raw.is_planar else 3]
    points = as_tensor(cloud, name).numpy(force=True)
    check_columns(points.shape, name)
    return points


def target_points(target: Any, count: int, is_surface: bool) -> np.ndarray:
    """At most `count`. A target that was taken as a surface is covered with them."""
    target = _loaded(target)
    if is_surface and isinstance(target, CloudFile) and (triangles := triangles_of(target)) is not None:
        target = Mesh(target.points, sample(triangles, count))
    return target.sample(count)[0] if isinstance(target, Mesh) else sample(points_of(target, "target"), count)


def _loaded(cloud: Any) -> Any:
    return read_cloud(cloud) if isinstance(cloud, str | os.PathLike) else cloud
