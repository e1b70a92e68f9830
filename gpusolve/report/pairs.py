"""The report on one cloud registered to another."""

import os
from typing import Any

import numpy as np

from gpusolve.registration import Registration
from gpusolve.report.charts import histogram, history
from gpusolve.report.clouds import points_of, target_points
from gpusolve.report.maps import Map, bounds, planes_of
from gpusolve.report.overlays import overlay, section_through
from gpusolve.report.page import Report, Table
from gpusolve.report.residual_map import residual_map
from gpusolve.report.values import finite, floats, listing, moved, percent, sample, text, verdict_of
from gpusolve.report.weakness import Weakness
from gpusolve.runtime import as_array

_MOST_KEPT = 300_000  # points of each cloud: enough for a thin section


def registration(
    result: Registration, source: Any, target: Any, init: Any = None, names: tuple[Any, Any] | None = None
) -> Report:
    """The figures "before", "after", "residuals", "histogram", "weak_directions" and "history".

    Args:
        result: of `register` or `align`, for one pair.
        source, target: as they were given there.
        init: the pose at which "before" shows the source. None and "global" leave it where it was.
        names: of the source and the target. By default, their paths if they are files.
    """
    pose = floats(result.T_target_source)
    if pose.ndim != 2:
        raise ValueError("A report shows one pair, and this result is of a batch. Register that pair alone.")
    names = names or (_name("source", source), _name("target", target))
    is_surface = result.deviations is not None
    source, fixed = points_of(source, "source"), finite(target_points(target, _MOST_KEPT, is_surface))
    residuals = as_array(result.deviations if is_surface else result.residuals, "residuals")
    start = np.eye(len(pose)) if init is None or isinstance(init, str) else floats(init, "init")
    _check(pose, start, len(residuals), source, fixed)

    own, shown_pose = finite(sample(source, _MOST_KEPT)), pose if np.isfinite(pose).all() else start
    before, after = moved(own, start), moved(own, shown_pose)
    planes = planes_of(bounds(fixed))
    section = section_through(after, fixed, planes)
    weakness = Weakness(result, sample(after))
    outcome = "at the pose that was found" if result.success else "where the solve ended: not a pose to use"
    quantity = "deviation from the surface" if is_surface else "distance from the target"
    unmatched = int(np.count_nonzero(np.isinf(residuals)))
    panels = {
        "before": overlay("Before", before, fixed, planes, section, "The source at its start."),
        "after": overlay("After", after, fixed, planes, section, f"The source {outcome}."),
        "residuals": residual_map(
            Map(bounds(after), planes), source, shown_pose, residuals, quantity, is_surface
        ),
        "histogram": histogram(
            residuals, quantity, "matched points", f"Another {unmatched:,} have no match." * bool(unmatched)
        ),
        "weak_directions": weakness.panel(),
        "history": history(
            result.history,
            "robust rms distance",
            "The matches change as it goes, so it need not fall at every step.",
        ),
    }
    inliers = int(np.count_nonzero(as_array(result.inliers, "inliers")))
    sizes = np.abs(finite(sample(residuals, _MOST_KEPT)[:, None]))
    highlights = {
        "Median residual": text(np.median(sizes) if len(sizes) else None, 3),
        "Error (rmse)": text(result.rmse, 3),
        "Overlap": percent(result.overlap),
        "Inliers": percent(inliers / len(residuals)),
        "Median move": text(np.median(np.linalg.norm(after - before, axis=1)) if len(own) else None, 3),
        "Weak directions": text(len(weakness) or ("none" if result.success else "unknown")),
    }
    solve = {name: getattr(result, name) for name in ("iterations", "scale", "device")}
    solve["inliers"] = f"{inliers:,} of {len(residuals):,} rows"
    solve |= {f"invalid rows of the {role}": count for role, count in result.dropped.items() if count}
    tables = [
        _pose_table(
            "Pose", pose, "T_target_source, with every digit: p_target = T_target_source @ p_source."
        ),
        *weakness.tables(),
        *(
            _pose_table(f"Runner-up {place}", floats(other), "It fits about as well, or better.")
            for place, other in enumerate(result.runners_up, start=1)
        ),
        listing("Settings and solve", result.settings | solve),
    ]
    return Report(f"Registration of {names[0]} to {names[1]}", verdict_of(result), highlights, panels, tables)


def _name(role: str, cloud: Any) -> str:
    return os.fspath(cloud) if isinstance(cloud, str | os.PathLike) else f"the {role}"


def _check(pose: np.ndarray, start: np.ndarray, rows: int, source: np.ndarray, target: np.ndarray) -> None:
    size = len(pose) - 1
    if source.shape != (rows, size):
        raise ValueError(f"The result is for a source of shape {(rows, size)}, not {source.shape}.")
    if target.shape[1] != size:
        raise ValueError(f"The result is {size}D, and target is {target.shape[1]}D.")
    if start.shape != pose.shape:
        raise ValueError(f"init must have shape {pose.shape}, not {start.shape}.")


def _pose_table(heading: str, pose: np.ndarray, note: str) -> Table:
    return Table(heading, [list(map(repr, row)) for row in pose.tolist()], note=note)
