"""Errors and warnings that only a prepared cloud reveals."""

import math
import warnings
from typing import Any

import numpy as np
import torch

from gpusolve.registration.points import LEAST_POINTS, RawCloud

_LEAST_VOXELS = 10


def warn_if_coarse(name: str, points: torch.Tensor, offset: float, detail: float, depth: int) -> None:
    """Warn if FP32 coordinates of size `offset` cannot hold `detail`. `depth` leads to the user's call."""
    step = math.ldexp(1, math.frexp(offset)[1] - 24)
    if points.dtype == torch.float32 and offset > 0 and step > detail > 0:
        warnings.warn(
            f"{name} is float32 but lies {offset:.3g} from the origin, where float32 steps are {step:.3g}. "
            "Its detail was lost before this call: load it as float64.",
            stacklevel=depth,
        )


def _details(pitch: Any, spread: Any) -> tuple[Any, Any]:
    """The lengths that a cloud's coordinates must resolve."""
    return pitch / 10, spread / 1000


def check_surface(name: str, cloud: RawCloud, summary: Any) -> None:
    """Raise, or warn, if a SurfaceSummary shows that the cloud cannot give a good pose."""
    survey = summary.survey
    if survey.count < LEAST_POINTS:
        raise ValueError(
            f"{name} has {survey.count} usable points of {len(cloud.points)}; a pose needs at least "
            f"{LEAST_POINTS}. The others have NaN or infinite values, a zero normal or a zero weight."
        )
    detail = min(_details(summary.pitch, survey.spread))
    warn_if_coarse(name, cloud.points, max(map(abs, survey.centre[:3])), detail, depth=7)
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


def may_be_faulty(summaries: Any) -> Any:
    """For an array of SurfaceSummary records: whether `check_surface` could have anything to say."""
    survey = summaries["survey"]
    detail = np.minimum(*_details(summaries["pitch"], survey["spread"]))
    return (summaries["count"] < _LEAST_VOXELS) | (abs(survey["centre"][:, :3]).max(axis=1) > 2**23 * detail)
