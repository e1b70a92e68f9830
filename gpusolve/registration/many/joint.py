"""Minimises the point residuals of all overlapping pairs, over all poses at once.

While its matches and their weights are held, a pair's cost is a quadratic in its relative pose. So a kernel
condenses its points to one edge of a pose graph, without loss. The graph is solved, and the matches renewed.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np
import torch

from gpusolve.models.graph import SPATIAL, Graph
from gpusolve.models.inputs import Where
from gpusolve.models.optimizer import GraphProblem
from gpusolve.registration.icp import bytes_to_solve, evaluation_kernels, place, widest_part
from gpusolve.registration.many.cycles import graph_device
from gpusolve.registration.many.graph import arrays_of, ends_of
from gpusolve.registration.many.pairs import PairSolver, batches, inputs_for
from gpusolve.registration.rigid_fit import new_aims, part_count
from gpusolve.runtime import Records, free_bytes, joined, load, on_device, record, send, zeroed_records
from gpusolve.status import Status

_SHARE_OF_FREE_MEMORY = 2  # that the links of all pairs may take between rounds
_TOLERANCE = 1e-5  # of the cost of one pair for each scan, as for a single pair
_GRAPH_TOLERANCE = 1e-4  # the next round makes up for it
_PATIENCE = 4  # rounds in which new matches undo every gain, as when loose scans creep along a corridor
_LEAST_REACH_IN_NOISES, _SHRINK = 4, 1 / 3
_SOLVERS = {"auto": "multilevel", "cg": "multilevel", "cholesky": "sparse"}


class Refinement(NamedTuple):
    poses: np.ndarray
    misfits: np.ndarray  # a Misfit for each pair
    history: list[float]  # the rmse after the pose graph, and at each later matching
    rounds: int
    status: Status


class _Batch:
    """Some pairs. One that keeps its links searches again only where a point has moved enough."""

    def __init__(self, solver: PairSolver, ties: np.ndarray, keeps_links: bool) -> None:
        task, dtype, self._count = solver.task, solver.scans.dtype, len(ties)
        self._device, self._keeps_links = task.device, keeps_links
        self._evaluate = evaluation_kernels("icp", task.method, dtype, False, task.device).evaluate
        self._kernels = load("registration/many/joint.h", task.device, Real=dtype, kDimension=3, kScaled=0)
        overlaps = zeroed_records("Overlap", len(ties))
        for name in overlaps.dtype.names or ():
            overlaps[name] = ties[name]
        self._overlaps, self._inputs = (
            on_device(overlaps, task.device),
            inputs_for(task, solver.scans, ends_of(ties)),
        )
        self._blocks = part_count(min(int(self._inputs["room"].max()), widest_part(len(ties))))
        self._aims, self.misfits = (
            new_aims(len(ties), dtype, task.device),
            Records("Misfit", task.device, len(ties)),
        )
        self._placed: tuple[torch.Tensor, torch.Tensor] | None = None

    def launch(self, poses: torch.Tensor, reach: float) -> None:
        count, has_links = self._count, self._placed is not None
        placed = self._placed or (place(self._inputs, self._device), on_device(self._inputs, self._device))
        inputs, self._placed = placed[1], placed if self._keeps_links else None
        self._kernels.aim_overlaps(count, inputs, self._overlaps, count, poses, reach, has_links, self._aims)
        self._evaluate.on_blocks(self._blocks, inputs, record("Pairs", aims=self._aims), items=count)
        self._kernels.condense(1, inputs, self._overlaps, poses, self.misfits, items=count)


class _PointResiduals:
    """This rank's share of the pairs."""

    def __init__(self, solver: PairSolver, ties: np.ndarray) -> None:
        self._solver, self._count, device = solver, len(ties), solver.task.device
        own = ties.take(solver.team.share(len(ties)))
        surfels = solver.scans.summaries["count"][own["source"]]
        fits = bytes_to_solve(surfels, 0).sum() < free_bytes(device) / _SHARE_OF_FREE_MEMORY
        self._batches = [_Batch(solver, own[run], fits) for run in batches(surfels, device)]

    def misfits(self, poses: np.ndarray, reach: float = 0.0) -> np.ndarray:
        sent = send(torch.from_numpy(poses), self._solver.task.device)
        for batch in self._batches:
            batch.launch(sent, reach)
        own = [zeroed_records("Misfit", 0), *(batch.misfits.read_array() for batch in self._batches)]
        return self._solver.team.gather(joined(own), self._count)


def _rmse(misfits: np.ndarray, noises: np.ndarray) -> float:
    """It rises and falls with the cost that is minimised, in which each pair is relative to its noise."""
    return float(np.sqrt((misfits["cost"] / noises**2).sum() / misfits["weight"].sum() * (noises**2).mean()))


def _reaches(strain: float, noises: np.ndarray) -> Iterator[float]:
    """Falling to zero. A tie that pulled against the others has left scans too far off for a narrow loss."""
    while strain > _LEAST_REACH_IN_NOISES * np.median(noises):
        yield strain
        strain *= _SHRINK
    yield from repeat(0.0)


def refine(
    solver: PairSolver,
    ties: np.ndarray,
    poses: np.ndarray,
    strain: float,
    most_rounds: int,
    linear_solver: str,
) -> Refinement:
    """From the pose graph's poses, which may be off by `strain`. Each part is held at its first scan."""
    if not len(ties):
        return Refinement(poses, zeroed_records("Misfit", 0), [np.nan], 0, Status.CONVERGED)
    residuals, noises, count = _PointResiduals(solver, ties), ties["noise"], len(poses)
    misfits, device = residuals.misfits(poses), graph_device(len(ties), solver.task.device)
    history, known, fixed = [_rmse(misfits, noises)], np.ones(count, bool), np.zeros(count, bool)
    graph = Graph(SPATIAL, poses, known, fixed, ends_of(ties), *arrays_of(misfits["edge"]))
    model = GraphProblem(graph, Where(device=device, distributed=False))
    solve = partial(
        model.problem.solve, _SOLVERS[linear_solver], solver.task.options.precision, device=device
    )
    status, rounds = Status.MAX_ITERATIONS if most_rounds else Status.CONVERGED, 0
    errors: list[float] = []
    for rounds, reach in enumerate(islice(_reaches(strain, noises), most_rounds), 1):
        solver.progress("refining jointly", rounds - 1, most_rounds)
        if reach or rounds > 1:
            misfits = residuals.misfits(poses, reach)
            history.append(_rmse(misfits, noises))
            measured, model.errors.information = arrays_of(misfits["edge"])
            model.errors.set_argument(2, measured)
        summary = solve(function_tolerance=_GRAPH_TOLERANCE, initial_damping=0)
        poses, gain = solver.team.agreed((model.poses.value, summary.initial_cost - summary.cost))
        if reach:
            continue
        errors.append(history[-1])
        has_stalled = np.argmin(errors) < len(errors) - _PATIENCE
        if has_stalled or gain <= _TOLERANCE * count * (misfits["cost"] / noises**2).mean() / 2:
            status = Status.CONVERGED
            break
    if status is Status.MAX_ITERATIONS:
        history.append(_rmse(misfits := residuals.misfits(poses), noises))
    return Refinement(poses, misfits, history, rounds, status)
