"""The options of each kind of job, and the values that they take. Defaults and ranges are the solver's."""

import reprlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpusolve.choices import LINEAR_SOLVERS, LOSSES, METHODS, PRECISIONS, check_choice

Check = Callable[[str, Any], Any]


def check_options(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options as the Python function takes them, with a `Path` for each that names a file."""
    checks = KEYWORDS[kind]
    return {
        name: checks[check_choice("option", name, checks)](name, value) for name, value in options.items()
    }


def check_path(name: str, value: Any) -> Path:
    """Either slash separates folders, so that a problem file opens on every system."""
    if not isinstance(value, str) or not value:
        raise _wrong_type(name, "a file's path in quotes", value)
    return Path(value.replace("\\", "/"))


def _wrong_type(name: str, expected: str, value: Any) -> ValueError:
    shown = str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
    return ValueError(f"{name} must be {expected}, not {shown}.")


def _of_type(types: Collection[type], expected: str, name: str, value: Any) -> Any:
    if type(value) not in types:
        raise _wrong_type(name, expected, value)
    return value


def _array_or_path(expected: str, shape: tuple[int | None, ...], name: str, value: Any) -> np.ndarray | Path:
    if isinstance(value, str):
        return check_path(name, value)
    entries = np.array(value, dtype=object)
    fits = entries.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, entries.shape, strict=True)
    )
    if not fits or any(type(entry) not in (int, float) for entry in entries.flat):
        raise _wrong_type(name, f"{expected}, or a file's path", value)
    return entries.astype(np.float64)


def _pose(name: str, value: Any) -> np.ndarray | Path:
    if value == "global":
        raise ValueError(f'{name} = "global" is reserved. For a file of that name, write "./global".')
    return _array_or_path("four rows of four numbers", (4, 4), name, value)


def _scale(name: str, value: Any) -> Any:
    if value == "jac" or all(
        type(each) in (int, float) for each in (value if type(value) is list else [value])
    ):
        return value
    raise _wrong_type(name, 'a number, a list of numbers or "jac"', value)


check_number = partial(_of_type, (int, float), "a number without quotes")
check_flag = partial(_of_type, (bool,), "true or false, without quotes")
check_text = partial(_of_type, (str,), "text in quotes")
_count = partial(_of_type, (int,), "a whole number without quotes")
_EVERY_KIND: dict[str, Check] = {
    "precision": partial(check_choice, valid=PRECISIONS),
    "device": partial(_of_type, (str,), 'a name such as "cpu" or "cuda"'),
}
_SOLVER: dict[str, Check] = {
    "loss": partial(check_choice, valid=LOSSES),
    "loss_scale": check_number,
    "max_iterations": _count,
    "linear_solver": partial(check_choice, valid=LINEAR_SOLVERS),
    **_EVERY_KIND,
}
KEYWORDS: dict[str, dict[str, Check]] = {
    "register": {
        "init": _pose,
        "method": partial(check_choice, valid=METHODS),
        "voxel_size": check_number,
        "max_distance": check_number,
        **_SOLVER,
    },
    "align": {"weights": partial(_array_or_path, "a list of numbers", (None,)), **_SOLVER},
    "curve_fit": {
        "absolute_sigma": check_flag,
        "nan_policy": partial(check_choice, valid=("omit", "raise")),
        "method": partial(check_choice, valid=("lm", "trf", "dogbox")),
        "jac": partial(check_choice, valid=("2-point", "3-point")),
        "loss": partial(check_choice, valid=("linear", "huber", "soft_l1", "cauchy", "arctan")),
        **dict.fromkeys(("f_scale", "ftol", "xtol", "gtol", "diff_step"), check_number),
        "x_scale": _scale,
        **dict.fromkeys(("max_nfev", "maxfev"), _count),
        **_EVERY_KIND,
    },
}
