"""Scans whose poses, if they have any, are those in their files. Each file may have a frame of its own."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gpusolve._register_many.stored import Stored, pose_of, stored_poses
from gpusolve.feedback import listed
from gpusolve.registration.many import ManyKeywords, MultiRegistration


def register_stored(
    register: Callable[[ManyKeywords], MultiRegistration],
    keywords: ManyKeywords,
    scans: Mapping[int, Stored],
    count: int,
    uses_poses: bool,
) -> MultiRegistration:
    if uses_poses:
        keywords = keywords._replace(init=stored_poses(scans, count))
    result = register(keywords)
    if doubted := _in_other_frames(result, keywords.init, scans):
        poses = keywords.init.copy()
        poses[doubted] = np.nan
        again = register(keywords._replace(init=poses))
        if again.parts.max() < result.parts.max():
            result, keywords = again, keywords._replace(init=poses)
            warnings.warn(
                f"The stored poses of {listed([result.names[at] for at in doubted])} seem to be in another "
                f"frame than that of {result.names[result.anchor]}, and were not used to join the scans.",
                stacklevel=4,
            )
    anchor = _anchor(result, scans) if keywords.anchor is None else result.anchor
    if not result.placed[anchor]:
        result = register(keywords._replace(anchor=anchor))
    if anchor == result.anchor and keywords.init is not None and np.isfinite(keywords.init[anchor]).all():
        return result
    scan = scans.get(anchor)
    pose = pose_of(scan) if scan and (uses_poses or scan.crs) else None
    return _anchored(result, anchor, np.eye(4) if pose is None else pose)


def _in_other_frames(
    result: MultiRegistration, poses: np.ndarray | None, scans: Mapping[int, Stored]
) -> list[int]:
    """The posed scans of the files that did not wholly join, unless they share the anchor's file or CRS."""
    if poses is None:
        return []
    frames = {at: each.crs or getattr(each, "path", None) for at, each in scans.items()}
    apart = {frame for at, frame in frames.items() if result.parts[at] > 0} - {frames.get(result.anchor)}
    return [at for at, frame in frames.items() if frame in apart and np.isfinite(poses[at]).all()]


def _anchor(result: MultiRegistration, scans: Mapping[int, Stored]) -> int:
    """The first scan with a CRS, or else the first; but one that connects to nothing fixes no frame."""
    parts = result.parts
    candidates = [*(at for at, each in scans.items() if each.crs and parts[at] >= 0), (parts >= 0).argmax()]
    return int(next((at for at in candidates if (parts == parts[at]).sum() > 1), result.placed.argmax()))


def _anchored(result: MultiRegistration, anchor: int, pose: np.ndarray) -> MultiRegistration:
    """With the placed scans moved as one, so that this one has this pose."""
    size = result.T_world_scan.shape[-1]
    pose = pose if size == 4 else np.eye(size)
    world = pose @ np.linalg.inv(result.T_world_scan[anchor]) @ result.T_world_scan
    world[anchor] = pose
    in_parts = np.where(result.placed[:, None, None], world, result.T_part_scan)
    return replace(result, anchor=anchor, T_world_scan=world, T_part_scan=in_parts)
