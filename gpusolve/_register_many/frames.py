"""Scans whose poses, if they have any, are those in their files. Each file may have a frame of its own."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np

from gpusolve._register_many.stored import Stored, pose_of, stored_poses
from gpusolve.feedback import listed
from gpusolve.registration.many import Frames, ManyKeywords, MultiRegistration


def register_stored(
    register: Callable[[ManyKeywords], MultiRegistration],
    keywords: ManyKeywords,
    scans: Mapping[int, Stored],
    count: int,
    uses_poses: bool,
) -> MultiRegistration:
    poses = {at: pose_of(each) for at, each in scans.items() if uses_poses or each.crs}
    frames = Frames(
        [at for at, each in scans.items() if each.crs],
        {at: pose for at, pose in poses.items() if pose is not None},
    )
    keywords = keywords._replace(init=stored_poses(scans, count) if uses_poses else None, frames=frames)
    result = register(keywords)
    if keywords.init is None:
        return result
    reference, doubted = _in_other_frames(result, keywords, scans)
    if not doubted:
        return result
    fewer = keywords.init.copy()
    fewer[doubted] = np.nan
    again = register(keywords._replace(init=fewer))
    if again.parts.max() >= result.parts.max():
        return result
    warnings.warn(
        f"The stored poses of {listed([again.names[at] for at in doubted])} seem to be in another "
        f"frame than that of {again.names[reference]}, and were not used to join the scans.",
        stacklevel=4,
    )
    return again


def _in_other_frames(
    result: MultiRegistration, keywords: ManyKeywords, scans: Mapping[int, Stored]
) -> tuple[int, list[int]]:
    """A scan whose frame stands, and the posed scans of other files and CRSs that did not wholly join it."""
    parts, posed = result.parts, [at for at in scans if np.isfinite(keywords.init[at]).all()]
    joined = (at for at in posed if parts[at] >= 0 and (parts == parts[at]).sum() > 1)
    reference = next(joined, posed[0]) if keywords.anchor is None else result.anchor
    frames = {at: each.crs or getattr(each, "path", None) for at, each in scans.items()}
    apart = {frames[at] for at in scans if parts[at] not in (-1, parts[reference])} - {frames.get(reference)}
    return reference, [at for at in posed if frames[at] in apart]
