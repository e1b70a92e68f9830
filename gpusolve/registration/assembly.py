"""From the kernels' reports to a Registration."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.planar import in_plane
from gpusolve.registration.constraints import Constraints
from gpusolve.registration.result import Registration
from gpusolve.runtime import as_records, send_together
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


_NO_NOTE, _empty = Note(), partial(torch.empty, dtype=torch.float64)


def _blank_failures(reports: np.ndarray, starts: np.ndarray) -> None:
    outcomes, stops = reports["outcome"], reports["outcome"]["stop"]
    lost = _KEEPS_START[stops]
    starts = np.broadcast_to(starts, (len(reports), 4, 4))[lost]
    outcomes["pose"][lost], outcomes["rmse"][lost] = starts.reshape(-1, 16), np.nan
    reports["covariance"][_IS_UNFOUNDED[stops]] = np.nan


def _at_home(arrays: dict[str, np.ndarray], home: torch.device | None) -> dict[str, Any]:
    if home is None:
        return {name: array.copy() for name, array in arrays.items()}
    return dict(zip(arrays, send_together(list(arrays.values()), home), strict=True))


def _as_shown(poses: np.ndarray, covariances: np.ndarray, constraints: Constraints) -> dict[str, np.ndarray]:
    if constraints.is_planar:
        shown = constraints.shown
        return {"T_target_source": in_plane(poses), "covariance": covariances[..., shown, :][..., shown]}
    size = 6 + constraints.is_scaled
    return {"T_target_source": poses, "covariance": covariances[..., :size, :size]}


def _remarks(note: Note, constraints: Constraints, home: torch.device | None) -> tuple[Any, ...]:
    """The weak directions and the runners-up."""
    poses = in_plane(note.runners_up) if constraints.is_planar else note.runners_up
    arrays = note.weak_directions.take(constraints.shown, axis=1), poses.copy()
    if home is None:
        return arrays
    return tuple(torch.tensor(a, device=home) if len(a) else _empty(a.shape, device=home) for a in arrays)


def assemble_one(
    report: Any,
    note: Note | None,
    messages: np.ndarray,
    constraints: Constraints,
    errors: np.ndarray,
    home: torch.device | None,
    **others: Any,
) -> Registration:
    """From a Report record, which it may change. `others` are the fields that no report has."""
    outcome, note = report.outcome, note or _NO_NOTE
    stop, iterations = outcome.stop, outcome.iterations
    if stop != CONVERGED:
        _blank_failures(as_records(report), constraints.starts)
    pose, covariance = np.ndarray((4, 4), buffer=outcome.pose), np.ndarray((7, 7), buffer=report.covariance)
    weak_directions, runners_up = _remarks(note, constraints, home)
    return Registration(
        **_at_home(_as_shown(pose, covariance, constraints), home),
        success=stop == CONVERGED,
        status=STATUSES[stop],
        message=note.message or messages[stop],
        iterations=iterations,
        rmse=outcome.rmse,
        overlap=report.overlap,
        scale=outcome.scale,
        weak_directions=weak_directions,
        runners_up=runners_up,
        history=errors[: iterations + 1].copy(),
        **others,
    )


def assemble_batch(
    reports: np.ndarray,
    notes: dict[int, Note],
    messages: np.ndarray,
    constraints: Constraints,
    *,
    home: torch.device | None,
    residuals: Any,
    dropped: dict[str, Any],
    settings: dict[str, Any],
    device: torch.device,
) -> Registration:
    """Arrays in `dropped` and `settings` have an entry for each report."""
    outcomes = reports["outcome"]
    stops = outcomes["stop"]
    successes = stops == CONVERGED
    if np.count_nonzero(successes) < len(reports):
        _blank_failures(reports, constraints.starts)
    texts = messages[stops]
    weak_directions, runners_up = ([none] * len(reports) for none in _remarks(_NO_NOTE, constraints, home))
    for item, note in notes.items():
        texts[item] = note.message or texts[item]
        if len(note.weak_directions) or len(note.runners_up):
            weak_directions[item], runners_up[item] = _remarks(note, constraints, home)
    arrays = _as_shown(
        outcomes["pose"].reshape(-1, 4, 4), reports["covariance"].reshape(-1, 7, 7), constraints
    )
    arrays |= {"success": successes, "overlap": reports["overlap"]}
    arrays |= {name: outcomes[name] for name in ("iterations", "rmse", "scale")}
    arrays |= {name: value for name, value in (dropped | settings).items() if type(value) is np.ndarray}
    values = _at_home(arrays, home)
    dropped, settings = (
        {name: values.pop(name) if type(given) is np.ndarray else given for name, given in each.items()}
        for each in (dropped, settings)
    )
    return Registration(
        **values,
        status=STATUSES[stops],
        message=texts,
        weak_directions=weak_directions,
        runners_up=runners_up,
        dropped=dropped,
        settings=settings,
        device=str(device),
        _signed_residuals=residuals,
    )
