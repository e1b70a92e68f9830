"""What files say of their scans, and what registration reads of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusolve.io import CloudFile, StoredScan
from gpusolve.io.choosing import Condition, chosen_rows
from gpusolve.registration.points import RawCloud

Stored = StoredScan | CloudFile


def stored_poses(scans: Mapping[int, Stored], count: int, anchor: Any) -> np.ndarray | None:
    """The poses in the files, with NaN for other scans; None unless one is more than the identity.

    Scans that all stand above one spot were never placed against each other, so only the anchor has one.
    """
    known = {
        at: each.pose for at, each in scans.items() if isinstance(each, StoredScan) and each.pose is not None
    }
    if len({tuple(pose[:2, 3]) for pose in known.values()}) == 1:
        first = next(iter(known)) if anchor is None else anchor
        known = {at: pose for at, pose in known.items() if np.array_equal(at, first)}
    if all(np.array_equal(pose, np.eye(4)) for pose in known.values()):
        return None
    return np.stack([known.get(at, np.full((4, 4), np.nan)) for at in range(count)])


def read_chosen(name: str, scan: Stored, wanted: list[Condition]) -> RawCloud:
    """The points that meet the conditions."""
    cloud = scan if isinstance(scan, CloudFile) else scan.read([each.field for each in wanted])
    rows = chosen_rows(name, cloud, wanted) if wanted else slice(None)
    normals = cloud.normals
    return RawCloud.checked(name, cloud.points[rows], None if normals is None else normals[rows])
