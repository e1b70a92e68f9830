"""The options of each kind of job, and the values that they take. Defaults and ranges are the solver's."""

import reprlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpusolve.choices import LINEAR_SOLVERS, LOSSES, METHODS, MOTIONS, PRECISIONS, check_choice
from gpusolve.io.checks import has_shape
from gpusolve.io.choosing import conditions

Check = Callable[[str, Any], Any]


class Prior(NamedTuple):
    """A pose, with one of the other two."""

    pose: np.ndarray | Path
    covariance: np.ndarray | Path | None = None
    deviations: np.ndarray | Path | None = None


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


def _array_or_path(
    expected: str, shapes: list[tuple[int | None, ...]], name: str, value: Any
) -> np.ndarray | Path:
    if isinstance(value, str):
        return check_path(name, value)
    entries = np.array(value, dtype=object)
    fits = any(has_shape(entries, shape) for shape in shapes)
    if not fits or any(type(entry) not in (int, float) for entry in entries.flat):
        raise _wrong_type(name, f"{expected}, or a file's path", value)
    return entries.astype(np.float64)


_pose = partial(_array_or_path, "four rows of four numbers (three of three in 2D)", [(4, 4), (3, 3)])
_list = partial(_array_or_path, "a list of numbers", [(None,)])
_covariance = partial(_array_or_path, "rows of numbers, a list of variances", [(None, None), (None,)])


def _start(name: str, value: Any) -> np.ndarray | Path | str:
    return value if value == "global" else _pose(name, value)


def _motions(name: str, value: Any) -> tuple[str, ...]:
    """A list of names. A text, alone or in the list, may hold several between commas or spaces."""
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise _wrong_type(name, 'a list of names such as ["z", "roll"]', value)
    return tuple(check_choice(name, word, MOTIONS) for word in " ".join(texts).replace(",", " ").split())


def _prior(name: str, value: Any) -> Prior:
    """A table; the pair that Python takes; or the path of an earlier result, which holds both."""
    if isinstance(value, str):
        value = {"pose": value}
    elif isinstance(value, list) and len(value) == 2:
        value = {"pose": value[0], "covariance": value[1]}
    elif not isinstance(value, dict):
        raise _wrong_type(name, "a table with a pose and its deviations, or an earlier result's path", value)
    checks = {"pose": _pose, "covariance": _covariance, "deviations": _list}
    parts = {
        key: checks[check_choice(f"key of {name}", key, checks)](f"{name}.{key}", part)
        for key, part in value.items()
    }
    if "pose" not in parts:
        raise ValueError(f"{name} needs a pose (--prior), beside its covariance or deviations.")
    if len(parts) == 3:
        raise ValueError(f"{name} takes a covariance or deviations, not both.")
    if len(parts) == 1:
        if not (isinstance(parts["pose"], Path) and parts["pose"].suffix.lower() == ".json"):
            raise ValueError(
                f"{name} needs deviations (--prior-deviations) or a covariance (--prior-covariance) beside "
                "its pose. Only the .json file of an earlier result holds both."
            )
        parts["covariance"] = parts["pose"]
    return Prior(**parts)


def _poses(name: str, value: Any) -> Path | dict[str, Any] | np.ndarray:
    """A trajectory's path, a table of poses by the scans' names, or a list of poses."""
    if isinstance(value, dict) or value == "global":
        return value
    return _array_or_path("a pose for each scan", [(None, 4, 4), (None, 3, 3)], name, value)


def _pairs(name: str, value: Any) -> list[list[int | str]]:
    if type(value) is not list or any(type(pair) is not list or len(pair) != 2 for pair in value):
        raise _wrong_type(name, 'pairs of scans: [["a.ply", "b.ply"]], or --pairs a.ply,b.ply', value)
    return [[_scan(name, scan) for scan in pair] for pair in value]


def _where(name: str, value: Any) -> Any:
    conditions(name, value)
    return value


def _names(name: str, value: Any) -> Any:
    if all(type(each) is str for each in (value if type(value) is list else [value])):
        return value
    raise _wrong_type(name, 'the columns\' names: "id,x,y,z", or a list of them', value)


def _x_scale(name: str, value: Any) -> Any:
    if value == "jac" or all(
        type(each) in (int, float) for each in (value if type(value) is list else [value])
    ):
        return value
    raise _wrong_type(name, 'a number, a list of numbers or "jac"', value)


check_number = partial(_of_type, (int, float), "a number without quotes")
check_flag = partial(_of_type, (bool,), "true or false, without quotes")
check_text = partial(_of_type, (str,), "text in quotes")
_count = partial(_of_type, (int,), "a whole number without quotes")
_scan = partial(_of_type, (str, int), "a scan's name in quotes, or its index")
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
_CONSTRAINTS: dict[str, Check] = {"scale": check_flag, "lock": _motions, "prior": _prior}
_MATCHING: dict[str, Check] = {
    "method": partial(check_choice, valid=METHODS),
    "voxel_size": check_number,
    "max_distance": check_number,
    "seed": _count,
}
KEYWORDS: dict[str, dict[str, Check]] = {
    "register": {
        "init": _start,
        **_MATCHING,
        "challenge": check_flag,
        "source_weights": _list,
        "target_weights": _list,
        **dict.fromkeys(("where", "source_where", "target_where"), _where),
        **_CONSTRAINTS,
        **_SOLVER,
    },
    "align": {"weights": _list, "init": _pose, **_CONSTRAINTS, **_SOLVER},
    "register_many": {
        "init": _poses,
        "anchor": _scan,
        "pairs": _pairs,
        "where": _where,
        "columns": _names,
        "decimal": partial(check_choice, valid=(".", ",")),
        **dict.fromkeys(("sequence", "refine", "progress", "distributed"), check_flag),
        **_MATCHING,
        **_SOLVER,
    },
    "curve_fit": {
        "absolute_sigma": check_flag,
        "nan_policy": partial(check_choice, valid=("omit", "raise")),
        "method": partial(check_choice, valid=("lm", "trf", "dogbox")),
        "jac": partial(check_choice, valid=("2-point", "3-point")),
        "loss": partial(check_choice, valid=("linear", "huber", "soft_l1", "cauchy", "arctan")),
        **dict.fromkeys(("f_scale", "ftol", "xtol", "gtol", "diff_step"), check_number),
        "x_scale": _x_scale,
        **dict.fromkeys(("max_nfev", "maxfev"), _count),
        **_EVERY_KIND,
    },
}
