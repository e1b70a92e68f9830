"""From the kernels' reports to a Registration."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.planar import in_plane
from gpusolve.registration.constraints import Constraints
from gpusolve.registration.result import Registration
from gpusolve.runtime import send_together, to_home
from gpusolve.solver import STATUSES, stop_code
from gpusolve.status import Status

CONVERGED, MAX_ITERATIONS, DEGENERATE = map(
    stop_code, (Status.CONVERGED, Status.MAX_ITERATIONS, Status.DEGENERATE)
)
WITHOUT_POSE = (Status.NO_CORRESPONDENCES, Status.NUMERICAL_FAILURE)  # these results keep the start

_KEEPS_START = np.array([status in WITHOUT_POSE for status in STATUSES])
_IS_UNFOUNDED = _KEEPS_START | np.array([status is Status.POOR_FIT for status in STATUSES])
_NO_DIRECTIONS, _NO_POSES = np.empty((0, 7)), np.empty((0, 4, 4))


class Note(NamedTuple):
    """What an item has to say beyond its Report."""

    message: str | None = None
    weak_directions: np.ndarray = _NO_DIRECTIONS
    runners_up: np.ndarray = _NO_POSES


def _blank_failures(reports: np.ndarray, starts: np.ndarray) -> None:
    outcomes, stops = reports["outcome"], reports["outcome"]["stop"]
    lost = _KEEPS_START[stops]
    starts = np.broadcast_to(starts, (len(reports), 4, 4))[lost]
    outcomes["pose"][lost], outcomes["rmse"][lost] = starts.reshape(-1, 16), np.nan
    reports["covariance"][_IS_UNFOUNDED[stops]] = np.nan


def _at_home(arrays: dict[str, np.ndarray], home: torch.device | None) -> dict[str, Any]:
    values = list(arrays.values())
    return dict(
        zip(arrays, map(np.copy, values) if home is None else send_together(values, home), strict=True)
    )


def _remarks(
    notes: dict[int, Note], items: int, constraints: Constraints, home: torch.device | None
) -> dict[str, list[Any]]:
    """Each item's weak directions and runners-up. Those that have none share one empty array."""
    shown, size = constraints.shown, 3 if constraints.is_planar else 4
    empty: Any = np.empty if home is None else partial(torch.empty, dtype=torch.float64, device=home)
    remarks: dict[str, list[Any]] = {
        "weak_directions": [empty((0, len(shown)))] * items,
        "runners_up": [empty((0, size, size))] * items,
    }
    for item, note in notes.items():
        poses = in_plane(note.runners_up) if constraints.is_planar else note.runners_up
        own = {"weak_directions": note.weak_directions[:, shown], "runners_up": poses}
        for name, values in own.items():
            if len(values):
                remarks[name][item] = to_home(torch.from_numpy(np.ascontiguousarray(values)), home)
    return remarks


def assemble(
    reports: np.ndarray,
    notes: dict[int, Note],
    messages: np.ndarray,
    constraints: Constraints,
    *,
    is_batch: bool,
    home: torch.device | None,
    residuals: Any,
    dropped: dict[str, Any],
    settings: dict[str, Any],
    device: torch.device,
    history: np.ndarray | None = None,
) -> Registration:
    """Arrays in `dropped` and `settings` have an entry for each report."""
    outcomes = reports["outcome"]
    stops = outcomes["stop"]
    successes = stops == CONVERGED
    if np.count_nonzero(successes) < len(reports):
        _blank_failures(reports, constraints.starts)
    texts = messages[stops]
    for item, note in notes.items():
        texts[item] = note.message or texts[item]
    poses, covariances, shown = (
        outcomes["pose"].reshape(-1, 4, 4),
        reports["covariance"].reshape(-1, 7, 7),
        constraints.shown,
    )
    if constraints.is_planar:
        poses, covariances = in_plane(poses), covariances[:, shown][:, :, shown]
    matrices = {"T_target_source": poses, "covariance": covariances[:, : len(shown), : len(shown)]}
    numbers = {"success": successes, "overlap": reports["overlap"]}
    numbers |= {name: outcomes[name] for name in ("iterations", "rmse", "scale")}
    numbers |= {name: value for name, value in (dropped | settings).items() if type(value) is np.ndarray}
    others = {"status": STATUSES[stops], "message": texts, **_remarks(notes, len(reports), constraints, home)}
    if is_batch:
        values = _at_home(matrices | numbers, home) | others
    else:
        values = _at_home({name: matrix[0] for name, matrix in matrices.items()}, home)
        values |= {name: column.item() for name, column in numbers.items()}
        values |= {name: column[0] for name, column in others.items()}
    dropped, settings = (
        {name: values.pop(name, given) for name, given in each.items()} for each in (dropped, settings)
    )
    return Registration(
        **values,
        dropped=dropped,
        settings=settings | constraints.settings(),
        device=str(device),
        history=None if history is None else history[: values["iterations"] + 1].astype(float),
        _signed_residuals=residuals,
    )
