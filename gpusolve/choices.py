"""The names that options accept, and the error for any other."""

from collections.abc import Collection
from difflib import get_close_matches

METHODS = ("gicp", "point_to_point", "point_to_plane", "symmetric")
LOSSES = ("linear", "huber", "soft_l1", "cauchy", "arctan", "tukey", "geman_mcclure")
MOTIONS = ("x", "y", "z", "roll", "pitch", "yaw")
PLANAR_MOTIONS = ("x", "y", "yaw")
LINEAR_SOLVERS = ("auto", "cholesky", "cg")
PROBLEM_SOLVERS = ("auto", "cholesky", "qr", "sparse", "schur", "schur_cg", "cg", "multilevel")
PRECISIONS = ("mixed", "double", "single")
TRAJECTORY_FORMATS = ("json", "tum", "kitti", "npy")

# What other tools call a choice. By spelling alone, the nearest to "gpu" is "cpu".
_MEANT = {"gpu": "cuda", "icp": "point_to_point", "float32": "single", "float64": "double"}


def motion_names(dimensions: int) -> tuple[str, ...]:
    return MOTIONS if dimensions == 3 else PLANAR_MOTIONS


def check_choice(name: str, value: object, valid: Collection[str]) -> str:
    """Return `value` if it is one of `valid`; otherwise raise a ValueError that suggests the nearest."""
    if isinstance(value, str) and value in valid:
        return value
    typed = str(value).lower()
    nearest = [_MEANT[typed]] if _MEANT.get(typed) in valid else get_close_matches(typed, valid, 1, 0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {', '.join(valid)}.")
