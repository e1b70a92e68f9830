"""Callers' poses: their checks, and the 4x4 form in which 2D ones are solved."""

import math

import numpy as np

from gpusolve.planar import lifted
from gpusolve.runtime import Array, as_doubles

_TOLERANCE = 2e-4  # accepts a rotation printed with four decimals


def _in_space(poses: np.ndarray) -> np.ndarray:
    """A planar similarity stretches z as it does the plane."""
    return lifted(poses, np.hypot(poses[..., 0, 0], poses[..., 0, 1]))


def _faults(entries: list[list[Array]], is_scaled: bool) -> tuple[Array, Array, Array]:
    """Whether the last row is wrong, the shape changes, and it is mirrored. Entries are numbers or arrays."""
    (a, b, c, _), (d, e, f, _), (g, h, i, _), (p, q, r, s) = entries
    square = a * a + b * b + c * c if is_scaled else 1
    limit = _TOLERANCE * square
    deforms = (
        (square == 0)
        | (abs(a * a + b * b + c * c - square) > limit)
        | (abs(d * d + e * e + f * f - square) > limit)
        | (abs(g * g + h * h + i * i - square) > limit)
        | (abs(a * d + b * e + c * f) > limit)
        | (abs(a * g + b * h + c * i) > limit)
        | (abs(d * g + e * h + f * i) > limit)
    )
    determinant = (b * f - c * e) * g + (c * d - a * f) * h + (a * e - b * d) * i
    return abs(p) + abs(q) + abs(r) + abs(s - 1) > 1e-9, deforms, determinant < 0


def _check_one(name: str, given: np.ndarray, pose: np.ndarray, is_scaled: bool) -> None:
    entries = pose.tolist()  # at this size, lists are faster than NumPy
    if not math.isfinite(sum(map(sum, entries))):
        raise ValueError(f"{name} holds NaN or infinity.")
    has_wrong_row, deforms, is_mirrored = _faults(entries, is_scaled)
    if has_wrong_row:
        hint = (
            "" if pose[:3, 3].any() else " It looks transposed: the translation belongs in the last column."
        )
        raise ValueError(
            f"The last row of {name} must be {'0 ' * (len(given) - 1)}1, not {given[-1].tolist()}.{hint}"
        )
    if deforms:
        stretches = np.linalg.svd(given[:-1, :-1], compute_uv=False)
        is_even = stretches[-1] > (1 - _TOLERANCE) * stretches[0]
        hint = " Pass scale=True to solve for a similarity." if is_even else ""
        raise ValueError(
            f"{name} is not {'a similarity' if is_scaled else 'rigid'}: it scales lengths by "
            f"{', '.join(f'{s:.6g}' for s in stretches)}.{hint}"
        )
    if is_mirrored:
        raise ValueError(f"{name} is mirrored: its determinant is negative. One frame may be left-handed.")


def check_poses(name: str, value: Array, is_planar: bool, is_scaled: bool, items: int | None) -> np.ndarray:
    """New (1, 4, 4) or (items, 4, 4) FP64 poses, from one pose or, in a batch, one for each item."""
    size = 3 if is_planar else 4
    given = as_doubles(value, name)
    if given.shape not in ((size, size), (items, size, size)):
        each = "" if items is None else f", or one for each of the {items} items"
        raise ValueError(
            f"{name} must be a {size}x{size} pose{' for 2D clouds' * is_planar}{each}, "
            f"not an array of shape {given.shape}."
        )
    poses = _in_space(given) if is_planar else given
    if given.ndim == 2:
        _check_one(name, given, poses, is_scaled)
        return poses[None]
    with np.errstate(all="ignore"):
        entries = np.ascontiguousarray(poses.transpose(1, 2, 0))
        is_bad = np.any([*_faults(list(entries), is_scaled), ~np.isfinite(entries.sum((0, 1)))], axis=0)
    for item in np.flatnonzero(is_bad)[:1]:
        _check_one(f"{name}[{item}]", given[item], poses[item], is_scaled)
    return poses
