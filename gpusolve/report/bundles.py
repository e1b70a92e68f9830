"""The report on a bundle adjustment."""

from typing import Any

import numpy as np

from gpusolve.models import BundleSolution
from gpusolve.models.bundle import reprojection
from gpusolve.models.inputs import as_indices
from gpusolve.report.charts import BLUE, ORANGE, chart, dots, histogram, history, legend, whole_ticks
from gpusolve.report.maps import Map, bounds
from gpusolve.report.page import Panel, Report, Table
from gpusolve.report.values import floats, sample, solve_table, text, verdict_of
from gpusolve.runtime import as_array
from gpusolve.solver import SO3, Problem

_LISTED = 10


def bundle(
    solution: BundleSolution, camera_index: Any, point_index: Any, pixels: Any, *, name: Any = None
) -> Report:
    """The figures "scene", "histogram", "cameras" and "history".

    `solution` is of `bundle_adjust`, and the observations are as they were given there.
    """
    cameras, points, pixels = floats(solution.cameras), floats(solution.points), floats(pixels, "pixels")
    camera_of, point_of = (
        as_array(as_indices(index, f"{what}_index", (len(pixels),), len(rows), f"{what}s"), what)
        for index, what, rows in ((camera_index, "camera", cameras), (point_index, "point", points))
    )
    problem = Problem()
    views, landmarks = problem.add_parameters(cameras), problem.add_parameters(points)
    errors = problem.add_residuals(reprojection, views[camera_of], landmarks[point_of], pixels)
    distances = np.sqrt(floats(errors.chi_squared(solution.device)))

    panels = {
        "scene": _scene(cameras, points),
        "histogram": histogram(distances, "reprojection error, in pixels", "observations"),
        "cameras": _by_camera(camera_of, distances, len(cameras)),
        "history": history(solution.summary.history),
    }
    highlights = {
        "Error (rmse)": f"{text(solution.rmse)} px",
        "Median error": f"{text(np.median(distances))} px",
        "Cameras": text(len(cameras)),
        "Points": text(len(points)),
    }
    worst = np.argsort(-distances)[:_LISTED]
    rows = [(str(at), str(camera_of[at]), str(point_of[at]), text(distances[at])) for at in worst]
    tables = [
        Table("Largest errors", rows, ("observation", "camera", "point", "pixels")),
        solve_table(solution),
    ]
    title = "Bundle adjustment" if name is None else f"Bundle adjustment of {name}"
    return Report(title, verdict_of(solution), highlights, panels, tables)


def _scene(cameras: np.ndarray, points: np.ndarray) -> Panel:
    centres = -floats(SO3().exp(-cameras[:, :3]) @ cameras[:, 3:6])
    # Points seen with little parallax lie very far off.
    view = Map(bounds(bounds(points, strays=0.04), bounds(centres), strays=0))
    view.dots(sample(points), BLUE, label="points")
    view.dots(sample(centres), ORANGE, marker="^", markersize=6, label="cameras")
    legend(view.figure)
    return Panel("Scene", view.figure, "The cameras and the points, but for the furthest.")


def _by_camera(camera_of: np.ndarray, distances: np.ndarray, count: int) -> Panel:
    figure, axes = chart("camera", "rmse, in pixels")
    seen = np.bincount(camera_of, minlength=count)
    used = np.flatnonzero(seen)
    dots(axes, used, np.sqrt(np.bincount(camera_of, distances**2)[used] / seen[used]), BLUE)
    axes.update_datalim([(0, 0)])
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(whole_ticks())
    return Panel("Error by camera", figure, "One that stands out has false matches, or a wrong pose.")
