"""Bundle adjustment with the camera of the BAL problems (Agarwal, Snavely, Seitz and Szeliski, 2010)."""

import math
from dataclasses import dataclass
from typing import Any

from gpusolve.bad_rows import refuse_rows
from gpusolve.models.inputs import as_indices, check_shape, placement
from gpusolve.models.solution import Solution, outcome
from gpusolve.runtime import Array, as_tensor, collective, if_out_of_memory, to_home
from gpusolve.solver import SO3, Loss, Problem, unchanging


@dataclass(frozen=True, eq=False)
class BundleSolution(Solution):
    cameras: Array
    points: Array
    rmse: float  # the distance in pixels between an observation and its projection, whatever the loss


@unchanging
def reprojection(camera: Any, point: Any, pixel: Any) -> Any:
    local = SO3().exp(camera[:3]) @ point + camera[3:6]
    plane = -local[:2] / local[2]
    squared = plane @ plane
    return camera[6] * (1 + squared * (camera[7] + squared * camera[8])) * plane - pixel


@collective
@if_out_of_memory("Use fewer observations, or linear_solver='schur_cg', which stores no factor.")
def bundle_adjust(
    cameras: Array,
    points: Array,
    camera_index: Array,
    point_index: Array,
    pixels: Array,
    *,
    loss: Loss | None = None,
    **solve_options: Any,
) -> BundleSolution:
    """Move the cameras and points so that each point projects onto the pixels at which it was seen.

    A camera is nine numbers: a rotation vector, t, f, k1 and k2. With P = R X + t and p = -P.xy / P.z, it
    sees X at f (1 + k1 |p|^2 + k2 |p|^4) p. In observation k, `cameras[camera_index[k]]` saw
    `points[point_index[k]]` at `pixels[k]`. Against false matches, give a `loss` with a scale in pixels.
    `solve_options` are those of `Problem.solve`.
    """
    home, options = placement(solve_options, cameras, points, camera_index, point_index, pixels)
    cameras, points = _rows(cameras, "cameras", 9), _rows(points, "points", 3)
    pixels = _rows(pixels, "pixels", 2)
    camera_index = as_indices(camera_index, "camera_index", (len(pixels),), len(cameras), "cameras")
    point_index = as_indices(point_index, "point_index", (len(pixels),), len(points), "points")

    problem = Problem()
    try:
        views, landmarks = problem.add_parameters(cameras), problem.add_parameters(points)
        errors = problem.add_residuals(
            reprojection, views[camera_index], landmarks[point_index], pixels, loss=loss
        )
        summary = problem.solve(**options)
    except ValueError:
        # Problem finds these too, but not by these names. Looking only now saves a pass over each array.
        for name, rows in {"cameras": cameras, "points": points, "pixels": pixels}.items():
            refuse_rows(name, ~rows.isfinite().numpy(force=True), "is not finite")
        raise
    squares = 2 * summary.cost if loss is None else float(errors.chi_squared(summary.device).sum())
    return BundleSolution(
        cameras=to_home(as_tensor(views.value, "cameras"), home),
        points=to_home(as_tensor(landmarks.value, "points"), home),
        rmse=math.sqrt(squares / len(pixels)),
        **outcome(summary),
    )


def _rows(value: Array, name: str, width: int) -> Array:
    rows = as_tensor(value, name)
    check_shape(rows, name, ("n", width))
    return rows
