"""Errors and warnings that only a prepared cloud reveals."""

import math
import warnings
from typing import Any

import torch

from gpusolve.registration.points import LEAST_POINTS, RawCloud

_LEAST_VOXELS = 10


def check_surface(name: str, cloud: RawCloud, summary: Any) -> None:
    """Raise, or warn, if a SurfaceSummary shows that the cloud cannot give a good pose."""
    survey = summary.survey
    if survey.count < LEAST_POINTS:
        raise ValueError(
            f"{name} has {survey.count} usable points of {len(cloud.points)}; a pose needs at least "
            f"{LEAST_POINTS}. The others have NaN or infinite values, a zero normal or a zero weight."
        )
    if cloud.points.dtype == torch.float32:
        offset = max(map(abs, survey.centre[:3]))
        step = math.ldexp(1, math.frexp(offset)[1] - 24)
        if step > min(summary.pitch / 10, survey.spread / 1000) > 0:
            warnings.warn(
                f"{name} is float32 but lies {offset:.3g} from the origin, where float32 steps are "
                f"{step:.3g}. Its detail was lost before this call: load it as float64.",
                stacklevel=4,
            )
    if (
        summary.count < min(_LEAST_VOXELS, survey.distinct_count)
        and summary.voxel_size > summary.natural_voxel_size
    ):
        extent = max(high - low for low, high in zip(survey.low[:3], survey.high[:3], strict=True))
        raise ValueError(
            f"voxel_size {summary.voxel_size:g} is too large for {name}, which is {extent:.3g} across: "
            f"it leaves {summary.count} points. Leave it out, or try {summary.natural_voxel_size:.2g}."
        )
    if summary.count < LEAST_POINTS:
        raise ValueError(f"{name} has {summary.count} distinct points; a pose needs at least {LEAST_POINTS}.")
