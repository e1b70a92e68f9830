"""From the kernels' reports to a Registration."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.constraints import Constraints
from gpusolve.registration.poses import in_plane
from gpusolve.registration.result import Registration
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


def message_table(messages: dict[Status, str]) -> np.ndarray:
    """The messages by stop code."""
    return np.array([messages.get(status) for status in STATUSES], dtype=object)


def _blank_failures(reports: np.ndarray, starts: np.ndarray) -> None:
    outcomes, stops = reports["outcome"], reports["outcome"]["stop"]
    lost = _KEEPS_START[stops]
    starts = np.broadcast_to(starts, (len(reports), 4, 4))[lost]
    outcomes["pose"][lost], outcomes["rmse"][lost] = starts.reshape(-1, 16), np.nan
    reports["covariance"][_IS_UNFOUNDED[stops]] = np.nan


def assemble(
    reports: np.ndarray,
    notes: dict[int, Note],
    messages: np.ndarray,
    constraints: Constraints,
    *,
    is_batch: bool,
    home: torch.device | None,
    residuals: Any,
    dropped: dict[str, np.ndarray],
    settings: dict[str, Any],
    device: torch.device,
) -> Registration:
    """Arrays in `dropped` and `settings` have an entry for each report."""
    outcomes = reports["outcome"]
    stops = outcomes["stop"]
    successes = stops == CONVERGED
    if np.count_nonzero(successes) < len(reports):
        _blank_failures(reports, constraints.starts)
    shown = constraints.shown

    def sent(values: np.ndarray) -> Any:
        return values.copy() if home is None else torch.tensor(values, device=home)

    def column(values: np.ndarray) -> Any:
        if is_batch:
            return values if values.dtype == object else sent(values)
        return values.item() if values.ndim == 1 else sent(values[0])

    def posed(poses: np.ndarray) -> np.ndarray:
        return in_plane(poses) if constraints.is_planar else poses

    def listed(name: str, shaped: Any) -> Any:
        values = [sent(shaped(getattr(_PLAIN, name)))] * len(reports)
        for item, note in notes.items():
            if len(own := getattr(note, name)):
                values[item] = sent(shaped(own))
        return values if is_batch else values[0]

    texts = messages[stops]
    for item, note in notes.items():
        texts[item] = note.message or texts[item]
    covariances = reports["covariance"].reshape(-1, 7, 7)
    size = len(shown)
    return Registration(
        T_target_source=column(posed(outcomes["pose"].reshape(-1, 4, 4))),
        success=column(successes),
        status=column(STATUSES[stops]),
        message=column(texts),
        iterations=column(outcomes["iterations"]),
        rmse=column(outcomes["rmse"]),
        overlap=column(reports["overlap"]),
        scale=column(outcomes["scale"]),
        covariance=column(
            covariances[:, shown][:, :, shown] if constraints.is_planar else covariances[:, :size, :size]
        ),
        weak_directions=listed("weak_directions", lambda twists: twists.take(shown, axis=1)),
        runners_up=listed("runners_up", posed),
        dropped={name: column(counts) for name, counts in dropped.items()},
        settings={
            **{name: column(v) if type(v) is np.ndarray else v for name, v in settings.items()},
            **constraints.settings(),
        },
        device=str(device),
        _signed_residuals=residuals,
    )


_PLAIN = Note()
