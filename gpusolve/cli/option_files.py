"""From the options that name files, or fields of a cloud, to the arrays that the Python functions take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpusolve.choices import motion_names
from gpusolve.cli.keywords import Prior
from gpusolve.io import CloudFile, read_covariance, read_deviations, read_pose, read_weights
from gpusolve.io.choosing import conditions
from gpusolve.io.cloud_file import is_numeric

# The clouds whose fields each option may name.
_WEIGHED = {"source_weights": ("source",), "target_weights": ("target",), "weights": ("source", "target")}


def named_paths(options: dict[str, Any]) -> list[Path]:
    """Every path among checked options, as it was given."""
    return [each for each in (*options.values(), *options.get("prior", ())) if isinstance(each, Path)]


def named_fields(options: dict[str, Any]) -> list[str]:
    """The fields of a cloud that checked options may need."""
    weights = [options[name].as_posix() for name in _WEIGHED if isinstance(options.get(name), Path)]
    wanted = (each for name in options if name.endswith("where") for each in conditions(name, options[name]))
    return [*weights, *(condition.field for condition in wanted)]


def read_options(
    options: dict[str, Any], folder: Path, clouds: dict[str, CloudFile], decimal: str | None
) -> dict[str, Any]:
    """Paths are taken from `folder`. `clouds` holds the source and the target."""

    def loaded(read: Callable[..., np.ndarray], value: Any) -> Any:
        return read(folder / value, decimal=decimal) if isinstance(value, Path) else value

    arrays = dict(options)
    for name, value in options.items():
        if isinstance(value, Prior):
            covariance = loaded(read_covariance, value.covariance)
            if covariance is None:
                covariance = _variances(loaded(read_deviations, value.deviations), clouds["source"])
            arrays[name] = loaded(read_pose, value.pose), covariance
        elif name in _WEIGHED and isinstance(value, Path):
            arrays[name] = _weights(
                name, value, folder, {side: clouds[side] for side in _WEIGHED[name]}, decimal
            )
        else:
            arrays[name] = loaded(read_pose, value)
    return arrays


def _variances(deviations: np.ndarray, source: CloudFile) -> np.ndarray:
    motions = motion_names(source.points.shape[1])
    if len(deviations) != len(motions):
        raise ValueError(
            f"The prior's deviations must be {len(motions)} numbers, for {', '.join(motions)}, "
            f"and are {deviations.tolist()}."
        )
    if not (deviations >= 0).all():  # the square would hide a sign
        raise ValueError(
            f"The prior's deviations must not be negative or missing, and are {deviations.tolist()}. "
            "Write inf for one that is not known."
        )
    with np.errstate(over="ignore"):  # as good as not known
        return deviations**2


def _weights(
    name: str, value: Path, folder: Path, clouds: dict[str, CloudFile], decimal: str | None
) -> np.ndarray:
    """Those in the file of this name or, if there is none, in the field."""
    path, field = folder / value, value.as_posix()
    if path.is_file():
        return read_weights(path, decimal=decimal)
    owners = [side for side, cloud in clouds.items() if field in cloud.fields]
    if not owners:
        known = ", ".join(dict.fromkeys(each for cloud in clouds.values() for each in cloud.fields))
        raise FileNotFoundError(
            f"{path}: no such file, and the {' or '.join(clouds)} has no field {field!r} to serve as {name}. "
            + (f"The fields are: {known}." if known else "There are only coordinates.")
        )
    column, *others = (clouds[side].fields[field] for side in owners)
    if not is_numeric(column):
        raise ValueError(f"{name}: the {owners[0]}'s field {field!r} must hold one number in each row.")
    if others and not (is_numeric(others[0]) and np.array_equal(column, others[0], equal_nan=True)):
        raise ValueError(f"{name}: the source and the target differ in their field {field!r}. Rename one.")
    return column.astype(np.float64)
