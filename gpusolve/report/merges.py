"""The report on many scans placed in one frame."""

import numpy as np
from matplotlib import colormaps
from matplotlib.patheffects import withStroke

from gpusolve._register_many import PlacedScans
from gpusolve.io.merged.pieces import read_pieces
from gpusolve.report.charts import GREEN, GREY, RED, chart, dots, history, legend, say
from gpusolve.report.maps import Map, bounds, planes_of
from gpusolve.report.page import Panel, Report, Table
from gpusolve.report.parts import drawn_parts, parts_note
from gpusolve.report.values import MOST_DRAWN, finite, floats, listing, percent, sample, text, verdict_of
from gpusolve.runtime import as_array

_MOST_NUMBERED = 40
_LAYERS = 3


def merge(result: PlacedScans) -> Report:
    """The figures "scans", "trajectory", "pairs" and "history", for a result of `register_many`.

    Scans that connect only to each other are in "scans_part_1", "trajectory_part_1" and so on. Files are
    read again, a few at a time.
    """
    poses, parts = floats(result.T_part_scan), as_array(result.parts, "parts")
    edges = result.edges
    pairs = np.column_stack([as_array(each, "the edges") for each in (edges.source, edges.target)])
    kept, overlap, rmse = as_array(edges.kept, "kept").astype(bool), floats(edges.overlap), floats(edges.rmse)
    count = len(np.unique(parts[parts >= 0]))

    panels, drawn = {}, drawn_parts(parts, "scans", first=0)
    for part in drawn:
        scans = np.flatnonzero(part.members)
        clouds = _samples(
            result, np.where(part.members[:, None, None], poses, np.nan), len(scans) * len(drawn)
        )
        box = bounds(np.concatenate(clouds))
        frame = " This part has a frame of its own." * bool(part.number)
        panels[f"scans{part.suffix}"] = Panel(
            f"Scans{part.aside}",
            _scans(Map(box), scans, clouds).figure,
            f"Each scan in a colour. A surface that shows twice is a misfit.{frame}",
        )
        within, places = part.members[pairs].all(axis=1), poses[:, :-1, -1]
        caption = "Each scan's origin, by its number in the table of scans."
        if not _tell_apart(places[scans], box):
            places = places.copy()
            places[scans] = [np.median(cloud, axis=0) if len(cloud) else box.mean(0) for cloud in clouds]
            caption = "Each scan's centre, by its number. Their origins coincide, or lie far off."
        view = Map(bounds(places[scans], box, strays=0), planes_of(box)[:1])
        view.dots(sample(np.concatenate(clouds)), GREY, alpha=0.2, zorder=0)
        view.lines(
            places[sample(pairs[within & ~kept], 3000)], RED, "rejected", linewidths=0.9, linestyles="--"
        )
        view.lines(places[sample(pairs[within & kept])], GREEN, "kept", linewidths=1.4)
        _stations(view, scans, places)
        panels[f"trajectory{part.suffix}"] = Panel(f"Trajectory{part.aside}", view.figure, caption + frame)
    panels["pairs"] = _pairs(overlap, rmse, kept)
    panels["history"] = history(result.history, "robust rms distance", "Of the joint refinement.", "round")

    names, loose = result.names, as_array(result.loose, "loose")
    by_overlap = np.flatnonzero(~kept)[np.argsort(-overlap[~kept], kind="stable")]
    rejected = [
        (*(f"{scan}: {names[scan]}" for scan in pairs[at]), percent(overlap[at]), str(edges.reason[at]))
        for at in by_overlap
    ]
    troubled_first = np.argsort((parts == 0) & ~loose, kind="stable")
    states = [(str(at), names[at], _state(result, int(at), parts[at], loose[at])) for at in troubled_first]
    highlights = {
        "Scans placed": f"{np.count_nonzero(parts == 0):,} of {len(names):,}",
        "Error (rmse)": text(result.rmse),
        "Pairs kept": f"{kept.sum():,} of {len(kept):,}",
        "Parts": text(count),
    }
    solve = {name: getattr(result, name) for name in ("graph_rmse", "iterations", "device")}
    tables = [
        Table("Scans", states, ("number", "name", "state"), parts_note(count, len(drawn))),
        Table(
            "Rejected pairs",
            rejected,
            ("source", "target", "overlap", "reason"),
            "Most pairs fail only because they do not overlap. Those that overlap most come first.",
        ),
        listing("Settings and solve", result.settings | solve),
    ]
    return Report(f"Merge of {len(names):,} scans", verdict_of(result), highlights, panels, tables)


def _samples(result: PlacedScans, poses: np.ndarray, count: int) -> list[np.ndarray]:
    """Of each scan that has a pose, moved by it. `count` scans share the page."""
    most = max(3 * MOST_DRAWN // count, 100)
    pieces = read_pieces(result._scans.sources, poses, None)
    return [finite(np.column_stack([sample(axis, most) for axis in each.coordinates])) for each in pieces]


def _tell_apart(origins: np.ndarray, box: np.ndarray) -> bool:
    """They do not for scans that came in map coordinates, or from a turntable."""
    size, some = np.ptp(box, axis=0).max(), sample(origins, _MOST_NUMBERED)
    crowded = (np.linalg.norm(some - some[:, None], axis=2) < 0.005 * size).sum(axis=1) > 1
    return bool(crowded.mean() < 0.25 and np.abs(origins - box.mean(axis=0)).max() < 3 * size)


def _colour(scan: int) -> tuple[float, ...]:
    return colormaps["tab10"](scan % 10)


def _scans(view: Map, scans: np.ndarray, clouds: list[np.ndarray]) -> Map:
    size = float(np.clip(130 / np.sqrt(sum(map(len, clouds)) + 1), 0.9, 5))
    for layer in range(_LAYERS):  # so that the last scan does not cover the rest
        for hue in np.unique(scans % 10):
            alike = np.flatnonzero(scans % 10 == hue)
            name = str(scans[alike[0]]) if not layer and len(np.unique(scans % 10)) == len(scans) else None
            points = np.concatenate([clouds[at][layer::_LAYERS] for at in alike])
            view.dots(points, _colour(hue), markersize=size, label=name)
    legend(view.figure, columns=10)
    return view


def _stations(view: Map, scans: np.ndarray, places: np.ndarray) -> None:
    for axes, plane in view.views():
        colours, size = [_colour(scan) for scan in scans], 45 if len(scans) <= _MOST_NUMBERED else 10
        axes.scatter(places[scans, plane[0]], places[scans, plane[1]], size, colours, zorder=4)
        for scan in scans[:: -(-len(scans) // _MOST_NUMBERED)]:
            halo = [withStroke(linewidth=3, foreground="white")]
            at = tuple(places[scan, plane])
            axes.annotate(str(scan), at, (4, 4), textcoords="offset points", path_effects=halo, zorder=5)
    legend(view.figure)


def _pairs(overlap: np.ndarray, rmse: np.ndarray, kept: np.ndarray) -> Panel:
    figure, axes = chart("overlap, in percent", "rmse")
    has_pose = np.isfinite(rmse)
    for name, colour, chosen in (("kept", GREEN, kept & has_pose), ("rejected", RED, ~kept & has_pose)):
        if chosen.any():
            dots(
                axes,
                100 * overlap[chosen],
                rmse[chosen],
                colour,
                label=name,
                marker="o" if name == "kept" else "X",
                markersize=7,
            )
    if has_pose.any():
        axes.set(xlim=(0, 102), ylim=(0, 1.1 * rmse[has_pose].max() or 1))
    else:
        say(axes, "No pair has a pose")
    legend(figure)
    without = f" Another {np.count_nonzero(~has_pose):,} gave no pose." * (not has_pose.all())
    return Panel("Pairs", figure, f"Each pair as it fitted alone.{without}")


def _state(result: PlacedScans, scan: int, part: int, is_loose: bool) -> str:
    if part < 0:
        return f"broken: {result.faults.get(scan, '')}"
    state = f"not placed: in part {part}" if part else "the anchor" if scan == result.anchor else "placed"
    return state + ", and can slide or turn" * bool(is_loose)
