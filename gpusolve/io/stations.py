"""Files that hold several scans, each in its own frame and with its pose in the file's: E57 and PTX."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Layout
from gpusolve.io.merged.fields import Fields, is_blank
from gpusolve.io.merged.pieces import Piece
from gpusolve.io.trajectory.poses import in_space

_ROUNDING = 64 * np.finfo(np.float64).eps
_ROWS_AT_ONCE = 1 << 13  # stay in the processor's cache
_PRINTED = 1e-5  # how far from rigid a pose is that was printed with six digits


@dataclass(frozen=True, eq=False)
class Station:
    """One scan as the file stores it. Formats add their own records."""

    points: np.ndarray  # in the scan's own frame, with NaN for missing returns
    pose: np.ndarray  # from that frame to the cloud's
    types: dict[str, np.dtype]  # of its fields
    title: str | None = field(default=None, kw_only=True)  # for a format that names its scans
    reach: float = field(default=0.0, kw_only=True)  # the furthest that it has been, which sets the rounding

    def moved(self, pose: np.ndarray) -> Self:
        reach = max(self.reach, np.abs(self.pose[:3, 3]).max())
        return replace(self, pose=carried(pose, self.pose), reach=reach)

    def is_unchanged(self, points: np.ndarray) -> bool:
        """Whether these are the stored points, but for the rounding of moving them there and back."""
        reach = max(self.reach, np.abs(self.pose[:3, 3]).max())
        for start in range(0, len(points), _ROWS_AT_ONCE):
            now, stored = (each[start : start + _ROWS_AT_ONCE] for each in (points, self.points))
            tolerance = _ROUNDING * (reach + np.fmax.reduce(np.abs(stored), axis=None, initial=0))
            with np.errstate(invalid="ignore"):
                is_near = np.abs(now - stored) <= tolerance
            if not (is_near.all() or (is_near | (np.isnan(now) & np.isnan(stored))).all()):
                return False
        return True


@dataclass(frozen=True, eq=False)
class StationLayout(Layout):
    stations: tuple[Any, ...] = ()  # their rows follow each other

    def moved(self, pose: np.ndarray) -> Self:
        return replace(self, stations=tuple(each.moved(pose) for each in self.stations))


def carried(pose: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Where a pose takes a sensor's frame. A similarity moves its origin, and leaves its axes' length."""
    pose = in_space(pose[None])[0]
    moved = pose @ frame
    if abs((scale := np.linalg.norm(pose[0, :3])) - 1) > _PRINTED:
        moved[:3, :3] /= scale
    return moved


def placed(cloud: CloudFile, pose: np.ndarray) -> CloudFile:
    """As `moved`, without the work if the pose is the identity."""
    return cloud if np.array_equal(pose, np.eye(4)) else cloud.moved(pose)


def joined(scans: Sequence[CloudFile]) -> CloudFile:
    """Scans that are in one frame, as one cloud. A field that only some have is blank for the others."""
    if len(scans) == 1:
        return scans[0]
    pieces = [Piece({"x": each.points[:, 0]} | each.fields, []) for each in scans]
    fields = Fields(pieces)
    filled = list(map(fields.filled, pieces))
    stations = tuple(station for each in scans for station in each.layout.stations)  # type: ignore[attr-defined]
    return replace(
        scans[0],
        points=np.concatenate([each.points for each in scans]),
        fields={
            name: np.concatenate([each[name] for each in filled]) for name in fields.types if name != "x"
        },
        layout=replace(scans[0].layout, stations=stations),  # type: ignore[call-arg]
    )


def separated(
    cloud: CloudFile, held: Callable[[np.ndarray], np.ndarray] = lambda pose: pose
) -> Iterator[tuple[CloudFile, np.ndarray, Any]]:
    """Each scan in its own frame, its pose as the format has `held` it, and its station.

    A cloud from elsewhere, or one that has gained or lost rows, is one scan with no station.
    """
    if cloud.points.shape[1] != 3:
        raise ValueError("E57 and PTX hold only 3D points. Write .ply, .pcd, .npy or .csv.")
    stations = cloud.layout.stations if isinstance(cloud.layout, StationLayout) else ()
    if not stations or sum(len(each.points) for each in stations) != len(cloud.points):
        yield cloud, np.eye(4), None
        return
    stored, start = {name for each in stations for name in each.types}, 0
    for station in stations:
        rows = slice(start, start := start + len(station.points))
        fields = {
            name: _narrowed(column[rows], station.types.get(name))
            for name, column in cloud.fields.items()
            if name in station.types or name not in stored or not is_blank(column[rows])
        }
        pose = held(station.pose)
        # The translation comes off first, so that map coordinates are never multiplied.
        shifted = np.empty((len(station.points), 3), order="F")
        for axis, column in enumerate(cloud.points[rows].T):
            np.subtract(column, pose[axis, 3], out=shifted[:, axis], dtype=np.float64)
        turn = np.eye(4)
        turn[:3, :3] = np.linalg.inv(pose[:3, :3])
        yield placed(CloudFile(shifted, fields), turn), pose, station


def _narrowed(column: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    """In the scan's own type again, which `joined` may have widened, if that still holds it."""
    if dtype is None or dtype == column.dtype or column.dtype.kind not in "iuf":
        return column
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = column.astype(dtype)
    return narrow if np.array_equal(narrow, column, equal_nan=True) else column
