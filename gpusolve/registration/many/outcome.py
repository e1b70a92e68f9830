"""From the graph and the refined poses to a MultiRegistration, in the caller's numbers and coordinates."""

from typing import Any

import numpy as np
import torch

from gpusolve.feedback import MOST_LISTED, listed
from gpusolve.models.graph import SPATIAL
from gpusolve.planar import in_plane
from gpusolve.registration.many.edges import edges_of
from gpusolve.registration.many.graph import FAR_FROM_POSES, RIVAL, ScanGraph, ends_of
from gpusolve.registration.many.joint import Refinement
from gpusolve.registration.many.keywords import Hints
from gpusolve.registration.many.reading import ScanList
from gpusolve.registration.many.result import Edges, MultiRegistration
from gpusolve.registration.many.scans import Scans
from gpusolve.runtime import to_home
from gpusolve.status import Status


def _best_in_each(labels: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """For each label, the first of its members with the greatest merit."""
    order = np.lexsort((-merits.astype(np.int64), labels))
    return order[np.unique(labels[order], return_index=True)[1]]


def _anchor(parts: np.ndarray, hints: Hints) -> int:
    """The first preferred scan, or else the first; but one that connects to nothing fixes no frame."""
    if hints.anchor is not None:
        return hints.anchor
    sizes = np.bincount(parts)[parts]
    candidates = [*hints.frames.preferred, 0] if hints.frames else [int(hints.has_pose.argmax())]
    return next((scan for scan in candidates if sizes[scan] > 1), int((2 * sizes + hints.has_pose).argmax()))


def _in_parts(scans: Scans, hints: Hints, poses: np.ndarray, leaders: np.ndarray, anchor: int) -> np.ndarray:
    """4x4 poses, with each scan's leader at its rough pose."""
    own = hints.poses.copy()
    if hints.frames and not (hints.has_pose[anchor] or scans.is_planar):
        own[anchor] = hints.frames.poses.get(anchor, np.eye(4))
    relative = (SPATIAL.manifold.element(poses[leaders]).inverse() @ SPATIAL.manifold.element(poses)).matrix()
    rough = SPATIAL.manifold.wrap(own @ scans.offsets()).matrix()  # exactly rigid
    found, exact = rough[leaders] @ relative @ scans.offsets(-1), leaders[~hints.has_pose[leaders]]
    found[exact] = own[exact]
    return found


def _loose(graph: ScanGraph, parts: np.ndarray) -> np.ndarray:
    """The scans that no chain of firm ties joins to the largest rigid piece of their part."""
    pieces = graph.parts(firm=True)
    sizes = np.bincount(pieces)[pieces]
    largest = _best_in_each(parts, sizes)[parts]
    return (pieces != pieces[largest]) | ((sizes[largest] == 1) & (np.bincount(parts)[parts] > 1))


def _listed(names: list[str], numbers: Any) -> str:
    return listed([names[number] for number in numbers])


def _findings(
    given: ScanList, parts: np.ndarray, loose: np.ndarray, rivals: np.ndarray, vetoed: np.ndarray
) -> list[tuple[Status, str]]:
    """All that stands in the way of success, the gravest first."""
    names, found = given.names, []
    if len(rivals):
        text = (
            f"{' and '.join(names[end] for end in rivals[0])} fit each other, but not where the other pairs "
            "put them, and either may be right: some places look alike. Give rough poses, or the scans in "
            "the order in which they were taken."
        )
        found.append((Status.AMBIGUOUS, text))
    if (apart := parts.max()) > 0:
        groups = "; ".join(
            _listed(names, np.flatnonzero(parts == part)) for part in range(1, min(apart, MOST_LISTED) + 1)
        )
        more = f"; and {apart - MOST_LISTED} more parts" if apart > MOST_LISTED else ""
        text = (
            f"No trusted pair joins these parts to the placed scans, or to each other: {groups}{more}. "
            "Check that they show the same place in the same units, add scans between them, "
            "or give rough poses."
        )
        if len(vetoed := vetoed[parts[vetoed[:, 0]] != parts[vetoed[:, 1]]]):
            text += (
                f" {' and '.join(names[end] for end in vetoed[0])} do fit, but far from their rough poses. "
                "If those are wrong, correct them or leave them out. Each must take its scan to the world."
            )
        found.append((Status.DISCONNECTED, text))
    if given.faults:
        broken = sorted(given.faults)
        found.append((Status.DISCONNECTED, f"Broken: {_listed(names, broken)}. {given.faults[broken[0]]}"))
    if loose.any():
        text = (
            f"These can slide or turn, as in a bare corridor: {_listed(names, np.flatnonzero(loose))}. Their "
            "surfaces fit, but along those motions they follow their rough poses or their neighbours' steps. "
            "Add scans that show more of the scene."
        )
        found.append((Status.DEGENERATE, text))
    return found


def outcome(
    given: ScanList,
    scans: Scans,
    hints: Hints,
    graph: ScanGraph,
    kept: np.ndarray,
    refined: Refinement,
    settings: dict[str, Any],
    device: torch.device,
) -> MultiRegistration:
    labels, count, home = graph.parts(), len(given.names), given.clouds.home if given.clouds else None
    anchor = _anchor(labels, hints)
    leaders = _best_in_each(labels, hints.has_pose + 2 * (np.arange(graph.count) == anchor))[labels]
    poses, parts, loose = np.full((count, 4, 4), np.nan), np.full(count, -1), np.zeros(count, bool)
    poses[scans.numbers], loose[scans.numbers] = (
        _in_parts(scans, hints, refined.poses, leaders, anchor),
        _loose(graph, labels),
    )
    parts[scans.numbers] = np.where(labels == labels[anchor], 0, labels + (labels < labels[anchor]))
    poses, placed = in_plane(poses) if scans.is_planar else poses, parts == 0

    ties, ends = graph.ties, scans.numbers[ends_of(graph.ties)]
    findings = _findings(
        given, parts, loose, ends[ties["standing"] == RIVAL], ends[ties["stop"] == FAR_FROM_POSES]
    )
    if refined.status is not Status.CONVERGED:
        findings.append((refined.status, "The joint refinement was still moving. Raise max_iterations."))
    arrays = {
        "T_world_scan": np.where(placed[:, None, None], poses, np.nan),
        "placed": placed,
        "parts": parts,
        "T_part_scan": poses,
        "loose": loose,
    }
    columns = edges_of(scans, graph, kept, refined.misfits)
    reasons = columns.pop("reason")

    def at_home(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        return {name: to_home(torch.from_numpy(array.copy()), home) for name, array in arrays.items()}

    return MultiRegistration(
        **at_home(arrays),
        names=given.names,
        faults=dict(sorted(given.faults.items())),
        anchor=int(scans.numbers[anchor]),
        edges=Edges(**at_home(columns), reason=reasons),
        success=not findings,
        status=findings[0][0] if findings else Status.CONVERGED,
        message=" ".join([f"Placed {placed.sum()} of {count} scans.", *(text for _, text in findings)]),
        rmse=refined.history[-1],
        graph_rmse=refined.history[0],
        history=np.array(refined.history),
        iterations=refined.rounds,
        settings=settings,
        device=str(device),
    )
