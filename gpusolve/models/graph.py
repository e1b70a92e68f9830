"""A pose graph's checked arrays, and g2o's error."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpusolve.bad_rows import refuse_rows
from gpusolve.models.inputs import as_indices, as_mask, check_shape, on_host
from gpusolve.runtime import Array
from gpusolve.solver import SE2, SE3, unchanging


@unchanging
def planar_error(first: Any, second: Any, measured: Any) -> Any:
    return (measured.inverse() @ (first.inverse() @ second)).values


@unchanging
def spatial_error(first: Any, second: Any, measured: Any) -> Any:
    gap = (measured.inverse() @ (first.inverse() @ second)).values
    return gap[:3], np.copysign(1.0, gap[3]) * gap[4:]


@dataclass(frozen=True)
class Space:
    """What differs between 2D and 3D."""

    manifold: Any
    error: Any
    dimension: int  # of a position, which leads both a pose's row and an error
    freedom: int  # the size of an error
    identity: tuple[float, ...]


PLANAR = Space(SE2(), planar_error, 2, 3, (0.0, 0.0, 0.0))
SPATIAL = Space(SE3(), spatial_error, 3, 6, (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0))
_SPACE_OF_SHAPE = {(3,): PLANAR, (3, 3): PLANAR, (7,): SPATIAL, (4, 4): SPATIAL}


@dataclass(frozen=True, eq=False)
class Graph:
    space: Space
    poses: np.ndarray  # the identity where none was given
    known: np.ndarray  # the poses that were given
    fixed: np.ndarray
    edges: np.ndarray
    measurements: np.ndarray
    information: np.ndarray  # one matrix for each edge, or one for all

    @property
    def matrices(self) -> np.ndarray:
        """The information of each edge."""
        return np.broadcast_to(self.information, (len(self.edges), *self.information.shape[-2:]))

    @property
    def measured(self) -> Any:
        """The measurements as elements, without a second check."""
        return self.space.manifold.element(self.measurements)

    def with_edges(self, kept: np.ndarray) -> Self:
        return replace(
            self,
            edges=self.edges[kept],
            measurements=self.measurements[kept],
            information=self.matrices[kept],
        )


def read_graph(poses: Array, edges: Array, measurements: Array, information: Array, fixed: Array) -> Graph:
    """Check the arguments of `solve_pose_graph`. `Problem` checks the information's values."""
    measurements = on_host(measurements, "measurements")
    space = _SPACE_OF_SHAPE.get(measurements.shape[1:])
    if space is None or not len(measurements):
        raise ValueError(
            "measurements must have a row for each edge, x y heading or x y z qw qx qy qz, or a homogeneous "
            f"matrix for each, but has shape {measurements.shape}."
        )
    if measurements.shape == (3, 3):  # three rows, which SE2 could take for one matrix
        measurements = np.array([space.manifold.rows(row, "measurements") for row in measurements])
    else:
        measurements = space.manifold.rows(measurements, "measurements")
    if poses is None:
        most = 2 * len(measurements)  # ids that are passed for rows must not allocate a pose each
        edges = as_indices(
            edges, "edges", (len(measurements), 2), most, "the largest graph with that many edges"
        )
        poses, known = _unknown_poses(edges.max() + 1, space)
    else:
        poses, known = _given_poses(on_host(poses, "poses"), space)
        edges = as_indices(edges, "edges", (len(measurements), 2), len(poses), "poses")
    refuse_rows("edges", edges[:, 0] == edges[:, 1], "joins a pose to itself")
    square = (space.freedom, space.freedom)
    information = np.eye(space.freedom) if information is None else on_host(information, "information")
    check_shape(information, "information", square if information.ndim == 2 else (len(edges), *square))
    fixed = as_mask([] if fixed is None else fixed, "fixed", len(poses), "poses")
    return Graph(space, poses, known, fixed, edges, measurements, information)


def _unknown_poses(count: int, space: Space) -> tuple[np.ndarray, np.ndarray]:
    return np.tile(space.identity, (count, 1)), np.zeros(count, bool)


def _given_poses(poses: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    if _SPACE_OF_SHAPE.get(poses.shape[1:]) is not space or not len(poses):
        raise ValueError(
            f"poses must have shape (n, {len(space.identity)}), or hold homogeneous matrices, to suit the "
            f"{space.dimension}D measurements, but has shape {poses.shape}."
        )
    known, gaps = np.ones(len(poses), bool), np.isnan(poses)
    if gaps.all():
        return _unknown_poses(len(poses), space)
    if gaps.any():
        known = ~gaps.reshape(len(poses), -1).all(axis=1)
        poses = poses.copy()
        poses[~known] = space.identity if poses.ndim == 2 else np.eye(space.dimension + 1)
    return space.manifold.rows(poses, "poses"), known
