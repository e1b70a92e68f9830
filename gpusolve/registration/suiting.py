"""How two clouds must be prepared to suit each other."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

_MOST_VOXEL_RATIO = 2
_MOST_PITCHES_IN_FP32 = 2**18  # across a cloud; FP32 then resolves a thirtieth of one


class Preparation(NamedTuple):
    source_voxel_size: float | None  # None: from the data
    target_voxel_size: float | None
    dtype: torch.dtype


def check_dimensions(is_source_planar: bool, is_target_planar: bool) -> bool:
    """Whether the pair is 2D."""
    if is_source_planar != is_target_planar:
        sizes = [2 if is_planar else 3 for is_planar in (is_source_planar, is_target_planar)]
        raise ValueError("The source is {}D and the target {}D. Give both as many columns.".format(*sizes))
    return is_source_planar


def _is_too_coarse(own: Any, other: Any) -> Any:
    return (own.voxel_size > _MOST_VOXEL_RATIO * other.natural_voxel_size) & (other.natural_voxel_size > 0)


def _is_vast(summary: Any) -> Any:
    return summary.survey.radius > _MOST_PITCHES_IN_FP32 * summary.pitch


def may_need_another(own: Any, other: Any, has_own_size: Any) -> Any:
    """For arrays of SurfaceSummary records: whether `suited` could change the first one's preparation."""
    own, other = own.view(np.recarray), other.view(np.recarray)
    return (_is_too_coarse(own, other) & ~has_own_size) | _is_vast(own)


def _suited_size(asked: float | None, own: Any, other: Any) -> float | None:
    """With a voxel size from the data, a large scene is thinned no more than a small partner can bear."""
    if asked is not None or not _is_too_coarse(own, other):
        return asked
    # A power of two, so that a scene is not prepared again for each similar partner.
    return own.voxel_size / 2 ** math.floor(math.log2(own.voxel_size / other.natural_voxel_size))


def suited(used: Preparation, source: Any, target: Any, precision: str) -> Preparation:
    """What the summaries of the preparation that was `used` call for."""
    needs_fp64 = precision == "mixed" and (_is_vast(source) or _is_vast(target))
    better = (
        _suited_size(used.source_voxel_size, source, target),
        _suited_size(used.target_voxel_size, target, source),
        torch.float64 if needs_fp64 else used.dtype,
    )
    return used if better == used else Preparation(*better)
