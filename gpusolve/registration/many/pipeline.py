"""From scans to poses: prepare, find the graph, refine jointly, and say what happened."""

import numpy as np

from gpusolve.registration.cloud import GPU_FROM_POINTS, working_type
from gpusolve.registration.many.cycles import strains
from gpusolve.registration.many.graph import ends_of
from gpusolve.registration.many.joint import refine
from gpusolve.registration.many.keywords import Hints, ManyKeywords, as_progress
from gpusolve.registration.many.linking import Linker
from gpusolve.registration.many.nearby import leading
from gpusolve.registration.many.outcome import outcome
from gpusolve.registration.many.pairs import PairSolver
from gpusolve.registration.many.reading import ScanList
from gpusolve.registration.many.result import MultiRegistration
from gpusolve.registration.many.scans import prepare_scans
from gpusolve.registration.suiting import Preparation
from gpusolve.runtime import CPU, Array, Team, choose_device, joined

_MOST_PARTNERS = 24  # of each scan, so that a thousand views of one object do not make half a million pairs
_LEAST_OVERLAP = 0.03


def _overlapping(linker: Linker, solver: PairSolver, held: np.ndarray) -> np.ndarray:
    """The ties of the graph, and the other pairs that lie on each other at its poses."""
    graph, near = linker.graph, linker.nearby.pairs
    near = near[leading(near, _MOST_PARTNERS)]
    ends = graph.oriented(near[~np.isin(graph.keys(near), graph.keys(ends_of(held)))])
    others = solver.inspect(ends, solver.scans.starts(ends, linker.poses))
    others = others.take(np.flatnonzero((others["overlap"] > _LEAST_OVERLAP) & (others["weak_count"] < 6)))
    # They were not solved, so their noise is that of their scans' other pairs.
    numbers = ends_of(held).ravel()
    noises = np.bincount(numbers, held["noise"].repeat(2)) / np.bincount(numbers).clip(1)
    others["noise"] = noises[ends_of(others)].mean(axis=1)
    return joined([held, others])


def register_scans(scans: Array, keywords: ManyKeywords) -> MultiRegistration:
    """`scans` is a list of `Scan`s or of clouds, (B, N, 3) or (points, offsets)."""
    with Team.of(keywords.distributed, keywords.device) as team:
        given = ScanList(scans)
        hints, clouds = Hints.checked(keywords, len(given.names)), given.clouds
        is_large = clouds is None or clouds.rows.sum() >= 2 * GPU_FROM_POINTS
        device = choose_device(keywords.device, clouds.places if clouds else [], is_large)
        task, progress = keywords.task(False, device), as_progress(not team.rank and keywords.progress)
        team.check_same(
            "the keywords", (hints, task._replace(device=CPU), keywords.refine, keywords.linear_solver)
        )

        asked = Preparation(task.voxel_size, task.voxel_size, working_type(keywords.precision))
        prepared = prepare_scans(given, asked, keywords.precision, device, progress)
        team.check_same(
            "scans",
            (
                prepared.numbers,
                prepared.summaries["survey"]["count"],
                prepared.summaries["centroid"].astype(np.float32),
            ),
        )
        solver = PairSolver(keywords.task(prepared.is_planar, device), prepared, team, progress)
        hints = hints.among(prepared.numbers, prepared.is_planar, given.faults)
        linker = Linker(solver, hints)
        linker.run()
        held = linker.graph.ties.take(np.flatnonzero(linker.graph.is_held))
        strain = float((strains(held, linker.poses) * held["grain"]).max(initial=0))
        ties, most_rounds = (
            _overlapping(linker, solver, held),
            task.options.max_iterations * bool(keywords.refine),
        )
        refined = refine(solver, ties, linker.poses, strain, most_rounds, keywords.linear_solver)
        settings = {
            "method": task.method,
            "voxel_size": float(np.median(prepared.summaries["voxel_size"])),
            "max_distance": task.max_distance,
            **task.options.settings(task.options.loss.scale),
            "linear_solver": keywords.linear_solver,
            "sequence": linker.is_sequence,
            "refine": bool(keywords.refine),
            "seed": task.seed,
        }
        return outcome(given, prepared, hints, linker.graph, ties, refined, settings, device)
