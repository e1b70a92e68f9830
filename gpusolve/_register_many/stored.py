"""What files say of their scans, and what registration reads of them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gpusolve.io import CloudFile, StoredScan
from gpusolve.io.choosing import Condition, chosen_rows, without_withheld
from gpusolve.registration.points import RawCloud

Stored = StoredScan | CloudFile


def pose_of(scan: Stored) -> np.ndarray | None:
    return scan.pose if isinstance(scan, StoredScan) else None


def stored_poses(scans: Mapping[int, Stored], count: int) -> np.ndarray | None:
    """The poses in the files, with NaN for other scans; None unless one is more than the identity.

    Scans that all stand above one spot were never placed against each other, so only the first has one.
    """
    files: dict[Path, dict[int, np.ndarray]] = {}
    for at, each in scans.items():
        if isinstance(each, StoredScan) and each.pose is not None:
            files.setdefault(each.path, {})[at] = each.pose
    known = _placed({at: pose for poses in files.values() for at, pose in _placed(poses).items()})
    if all(np.array_equal(pose, np.eye(4)) for pose in known.values()):
        return None
    return np.stack([known.get(at, np.full((4, 4), np.nan)) for at in range(count)])


def _placed(poses: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    on_one_spot = len({tuple(pose[:2, 3]) for pose in poses.values()}) == 1
    return {min(poses): poses[min(poses)]} if on_one_spot else poses


def read_chosen(name: str, scan: Stored, wanted: list[Condition]) -> RawCloud:
    """The points that meet the conditions."""
    cloud = scan if isinstance(scan, CloudFile) else scan.read([each.field for each in wanted])
    wanted = without_withheld(cloud, wanted)
    rows = chosen_rows(name, cloud, wanted) if wanted else slice(None)
    normals = cloud.normals
    return RawCloud.checked(name, cloud.points[rows], None if normals is None else normals[rows])
