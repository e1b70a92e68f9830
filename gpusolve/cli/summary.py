"""The lines that follow the verdict on the terminal."""

from collections import Counter
from typing import Any

import numpy as np

from gpusolve.choices import motion_names
from gpusolve.cli.motions import describe_deviations, describe_directions
from gpusolve.io import BundleFile, GraphFile

_LISTED = 20  # of a longer list, the rest is only in the JSON
_LISTED_PAIRS = 5


def summarize_registration(record: dict[str, Any], source: np.ndarray) -> list[tuple[str, str]]:
    """Labels and values for a `Registration`, given as its JSON record."""
    motions = (*motion_names(source.shape[1]), "scale")[: len(record["covariance"])]
    details = [("T_target_source", _matrix(record["T_target_source"]))]
    if "scale" in motions:
        details.append(("scale", str(record["scale"])))
    if record["success"]:  # the covariance of a wrong pose would only lend it credit
        details.append(("deviations", describe_deviations(record["covariance"], motions)))
    if weak := record["weak_directions"]:
        details.append(("weak directions", describe_directions(weak, motions, source)))
    for place, pose in enumerate(record["runners_up"], start=1):
        details.append((f"runner-up {place}", _matrix(pose)))
    details += [
        ("rmse", _value(record["rmse"])),
        ("overlap", "none" if record["overlap"] is None else f"{record['overlap']:.1%}"),
        ("inliers", f"{record['inlier_count']} of {len(source)} rows"),
        ("iterations", str(record["iterations"])),
        ("device", record["device"]),
        ("settings", _settings(record)),
    ]
    if percentiles := record.get("deviation_percentiles"):
        details.append(
            ("from the mesh", ", ".join(f"{_value(value)} at {at}%" for at, value in percentiles.items()))
        )
    if dropped := [f"{count} of the {cloud}" for cloud, count in record["dropped"].items() if count]:
        details.append(("unused rows", ", ".join(dropped)))
    return details


def summarize_merge(record: dict[str, Any]) -> list[tuple[str, str]]:
    """Labels and values for a `MultiRegistration`, with scans named as their files."""
    names, edges = record["names"], record["edges"]
    placed = f"{sum(record['placed'])} of {len(names)} scans, anchored at {names[record['anchor']]}"
    details = [("placed", placed)]
    sizes = Counter(record["parts"])
    left_out = [
        record["faults"].get(str(scan)) or f"{names[scan]}: {_why_apart(part, sizes[part])}"
        for scan, part in enumerate(record["parts"])
        if not record["placed"][scan]
    ]
    if left_out:
        details.append(("left out", _listing(f"{len(left_out)} of the scans", left_out)))
    if loose := [name for name, is_loose in zip(names, record["loose"], strict=True) if is_loose]:
        details.append(("loose", _listing(f"{len(loose)} of the scans can slide or turn", loose)))
    # Most pairs fail only because they do not overlap. Those that overlap most are the ones to look at.
    rejected = sorted((edge for edge in edges if not edge["kept"]), key=lambda edge: -(edge["overlap"] or 0))
    details.append(("edges", f"{len(edges) - len(rejected)} kept of the {len(edges)} pairs that were tried"))
    if rejected:
        named = [f"{names[edge['source']]} -> {names[edge['target']]}: {edge['reason']}" for edge in rejected]
        details.append(("rejected", _listing(f"{len(rejected)} of the pairs", named, _LISTED_PAIRS)))
    return [
        *details,
        *((name, _value(record[name])) for name in ("graph_rmse", "rmse", "iterations", "device")),
        ("settings", _settings(record)),
    ]


def summarize_graph(record: dict[str, Any], graph: GraphFile, robust: bool) -> list[tuple[str, str]]:
    """Labels and values for a solved pose graph, with poses named by the file's ids."""
    parts, rejected = record["connected_parts"], record["rejected_edges"]
    details = [
        ("graph", f"{len(graph.ids)} poses, {len(graph.edges)} edges"),
        ("start", record["start"]),
        *_summarize_solve(record),
    ]
    if len(parts) == 1:
        details.append(("anchors", _ids(parts[0]["anchors"])))
    else:
        heading = f"{len(parts)}, which no edge joins: each is in the frame of its own anchors"
        named = [f"{_ids(part['ids'])}, anchored at {_ids(part['anchors'])}" for part in parts]
        details.append(("parts", _listing(heading, named)))
    if robust:
        named = [f"line {edge['line']}: {edge['ids'][0]} -> {edge['ids'][1]}" for edge in rejected]
        details.append(("rejected", _listing(f"{len(rejected)} of the edges", named)))
    return details


def summarize_bundle(record: dict[str, Any], bundle: BundleFile) -> list[tuple[str, str]]:
    """Labels and values for a bundle adjustment."""
    size = f"{len(bundle.cameras)} cameras, {len(bundle.points)} points, {len(bundle.pixels)} observations"
    return [("bundle", size), ("rmse", f"{_value(record['rmse'])} pixels"), *_summarize_solve(record)]


def summarize_fit(record: dict[str, Any]) -> list[tuple[str, str]]:
    """Labels and values for a curve fit. Only a solved one has standard errors."""
    width = max(map(len, record["parameters"]))
    parameters = []
    for name, value in record["parameters"].items():
        line = f"{name:{width}} = {'nan' if value is None else format(value, '.10g')}"
        if name in record["fixed"]:
            line += " (fixed)"
        elif record["success"]:
            error = record["standard_errors"][name]
            line += " +/- inf (the data do not determine it)" if error is None else f" +/- {_value(error)}"
        parameters.append(line + " (at its bound)" * (name in record["at_bounds"]))
    details = [("formula", record["formula"]), ("parameters", "\n".join(parameters))]
    details += [(name, _value(record[name])) for name in ("samples", "rmse", "cost", "iterations", "device")]
    if skipped := record["skipped_lines"]:
        shown = _value(skipped[:_LISTED]) + ", ..." * (len(skipped) > _LISTED)
        details.append(("skipped", f"{len(skipped)} of the rows, for an empty cell: line {shown}"))
    return details


def _summarize_solve(record: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        *((name, _value(record[name])) for name in ("initial_cost", "cost", "iterations")),
        ("linear_solver", record["summary"]["linear_solver"]),
        ("device", record["device"]),
    ]


def _why_apart(part: int, size: int) -> str:
    return (
        "it connects to no other scan"
        if size == 1
        else f"in part {part}, whose {size} scans connect only to each other"
    )


def _settings(record: dict[str, Any]) -> str:
    return "\n".join(f"{name} = {_value(value)}" for name, value in record["settings"].items())


def _listing(heading: str, items: list[str], most: int = _LISTED) -> str:
    rest = [f"and {len(items) - most} more, which --json lists"] if len(items) > most else []
    return "\n".join([heading, *items[:most], *rest])


def _ids(ids: list[int]) -> str:
    """Ascending ids, with each run of them as a range."""
    members = set(ids)
    firsts, lasts = ([each for each in ids if each + step not in members] for step in (-1, 1))
    runs = [
        str(first) if first == last else f"{first}..{last}" for first, last in zip(firsts, lasts, strict=True)
    ]
    shown = " ".join(runs if len(runs) <= 5 else [*runs[:4], "...", runs[-1]])
    return f"id {shown}" if len(ids) == 1 else f"{len(ids)} ids ({shown})"


def _matrix(rows: list[list[float]]) -> str:
    """With every digit: in map coordinates, the seventh digit of a rotation is half a metre."""
    cells = [[f"{entry: }" if entry is not None else " nan" for entry in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(" ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value)) or "none"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "none" if value is None else str(value)
