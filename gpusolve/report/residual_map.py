"""Residuals by colour. Each spot shows the largest under it, so that one in ten million is still seen."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from numpy.lib.stride_tricks import sliding_window_view

from gpusolve.report.charts import legend
from gpusolve.report.maps import Map
from gpusolve.report.page import Panel

_CELLS = 520  # across the map: fewer than it has pixels, so that none is lost
_CHUNK = 1 << 14
_UNMATCHED = "#4a4f57"
_DISTANCES = LinearSegmentedColormap.from_list(
    "distances", ["#bfdcec", "#74add1", "#fed976", "#fd8d3c", "#d7191c"]
)
_DEVIATIONS = LinearSegmentedColormap.from_list(
    "deviations", ["#1a3fbf", "#74add1", "#d5e3cf", "#fdae61", "#d7191c"]
)


def residual_map(
    view: Map, points: np.ndarray, pose: np.ndarray, values: np.ndarray, quantity: str, is_signed: bool
) -> Panel:
    """`values` are infinite for rows without a match, and NaN for those to leave out."""
    grids = _extremes(view, points, pose, values, is_signed)
    worst, unmatched = zip(*(_spread(*grid) for grid in grids), strict=True)
    sizes = np.abs(worst[0][np.isfinite(worst[0])])
    limit = (min(sizes.max(), 2.5 * np.quantile(sizes, 0.85) or np.inf) if len(sizes) else 0) or 1
    colours, lowest = (_DEVIATIONS, -limit) if is_signed else (_DISTANCES, 0)
    # Where many lack a match they are the part that does not overlap, and would hide the part that does.
    are_rare = np.count_nonzero(np.isinf(values)) < 0.01 * len(values)
    for (axes, plane), cells, lacking in zip(view.views(), worst, unmatched, strict=True):
        style: Any = {
            "extent": view.box[:, plane].T.ravel(),
            "origin": "lower",
            "aspect": "auto",
            "interpolation": "nearest",
        }
        image = axes.imshow(cells, colours, vmin=lowest, vmax=limit, **style)
        shown = lacking & (are_rare | np.isnan(cells))
        axes.imshow(np.where(shown, 1.0, np.nan), ListedColormap([_UNMATCHED]), **style)
        if lacking.any():
            axes.plot([], [], "s", color=_UNMATCHED, label="no match")
    view.figure.set_figheight(view.figure.get_figheight() + 0.6)
    legend(view.figure)
    bar = view.figure.colorbar(
        image,
        ax=view.figure.axes,
        location="bottom",
        extend="both" if is_signed else "max",
        aspect=35,
        pad=0.02,
        label=quantity,
    )
    bar.ax.locator_params(nbins=5)
    caption = (
        "Each spot has the colour of the largest residual under it, of all the source's points. "
        "Scattered colour is noise; a patch is a change, or a misfit."
    )
    return Panel("Deviations" if is_signed else "Residuals", view.figure, caption)


@np.errstate(invalid="ignore", over="ignore")
def _extremes(
    view: Map, points: np.ndarray, pose: np.ndarray, values: np.ndarray, is_signed: bool
) -> list[np.ndarray]:
    """For each view, three grids: the largest value, the largest negated one, and 1 where one is infinite.

    Points beyond the map count at its border.
    """
    spans = view.box[1] - view.box[0]
    counts = np.ceil(_CELLS * spans / spans[view.planes[0][0]]).astype(int)
    to_cells = pose.copy()
    to_cells[:-1, -1] -= view.box[0]
    to_cells[:-1] *= (counts / spans)[:, None]
    grids = [np.full((3, counts[up], counts[across]), -np.inf) for across, up in view.planes]
    for start in range(0, len(points), _CHUNK):
        chunk = values[start : start + _CHUNK].astype(np.float64)
        places = to_cells[:-1, :-1] @ points[start : start + _CHUNK].T
        places += to_cells[:-1, -1:]
        # fmax turns the NaN of a dropped row into 0, where its value then counts for nothing.
        cells = np.fmin(np.fmax(places, 0, out=places), counts[:, None] - 1.0, out=places).astype(np.intp)
        is_finite, lacking = np.isfinite(chunk), np.flatnonzero(np.isinf(chunk))
        layers = [np.where(is_finite, sign * chunk, -np.inf) for sign in (1, -1)[: 1 + is_signed]]
        for grid, (across, up) in zip(grids, view.planes, strict=True):
            flat, at = grid.reshape(3, -1), cells[up] * counts[across] + cells[across]
            for largest, layer in zip(flat, layers, strict=False):
                np.maximum.at(largest, at, layer)
            flat[2, at[lacking]] = 1
    return grids


def _grown(grid: np.ndarray, size: int) -> np.ndarray:
    """The largest value in the square about each cell. SciPy's filter is slow to import."""
    grid = np.pad(grid, (size // 2, (size - 1) // 2), constant_values=-np.inf)
    for _ in range(2):
        grid = sliding_window_view(grid, size, axis=0).max(axis=-1).T.copy()
    return grid


def _spread(highest: np.ndarray, negated: np.ndarray, lacking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells grown to spots that the eye finds: the value furthest from zero, and where matches lack."""
    filled = np.count_nonzero(np.maximum(highest, lacking) > -np.inf)
    size = int(np.clip(200 / np.sqrt(filled + 1), 3, 9))
    highest, negated, lacking = (_grown(grid, size) for grid in (highest, negated, lacking))
    return np.where(highest > -np.inf, np.where(negated > highest, -negated, highest), np.nan), lacking > 0
