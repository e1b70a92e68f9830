"""A pose graph as a file holds it, and how g2o lays out its records."""

from dataclasses import dataclass, field

import numpy as np

FIX = "FIX"


@dataclass(frozen=True, eq=False)
class GraphFile:
    """Edge k measures `inv(T_i) @ T_j`, where `i, j = edges[k]` are rows of `poses`.

    A pose is `x y heading` or `x y z qw qx qy qz`. Change members with `dataclasses.replace`.
    """

    ids: np.ndarray  # (n,) int64, ascending when read
    poses: np.ndarray  # (n, 3) or (n, 7); a row of NaN where there is no VERTEX line
    edges: np.ndarray  # (m, 2)
    measurements: np.ndarray  # (m, 3) or (m, 7)
    information: np.ndarray  # (m, 3, 3) or (m, 6, 6)
    fixed: np.ndarray  # (n,) bool
    edge_lines: np.ndarray | None = field(default=None, repr=False)  # (m,) line numbers, when read
    text: str = field(default="", repr=False)  # as read, so that writing keeps whatever has not changed


@dataclass(frozen=True)
class Space:
    """The records of 2D or of 3D graphs."""

    name: str
    vertex_tag: str
    edge_tag: str
    columns: tuple[int, ...]  # for each number of a pose in the file, its place in gpusolve's row
    tangent_size: int
    pose_names: str

    @property
    def triangle(self) -> tuple[np.ndarray, ...]:
        """The entries of an information matrix that the file holds, row by row."""
        return np.triu_indices(self.tangent_size)


SPACES = (
    Space("2D", "VERTEX_SE2", "EDGE_SE2", (0, 1, 2), 3, "x y heading"),
    Space("3D", "VERTEX_SE3:QUAT", "EDGE_SE3:QUAT", (0, 1, 2, 4, 5, 6, 3), 6, "x y z qx qy qz qw"),
)
