"""Registers pairs of scans in batches, and gives each as a Tie record."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from gpusolve.feedback import Progress
from gpusolve.registration.assembly import CONVERGED, DEGENERATE, WITHOUT_POSE
from gpusolve.registration.case import Pairs
from gpusolve.registration.constraints import rows_of
from gpusolve.registration.decision import decisions
from gpusolve.registration.icp import MOST_ITEMS, bytes_to_solve, new_inputs, solve_all
from gpusolve.registration.many.graph import poses_of
from gpusolve.registration.many.scans import Scans
from gpusolve.registration.surface_jobs import MOST_WITNESSES
from gpusolve.registration.task import Task
from gpusolve.runtime import Records, Team, copy_records, joined, load, zeroed_records
from gpusolve.solver import stop_code
from gpusolve.status import Status

_MOST_BYTES = {"cuda": 1 << 30, "cpu": 1 << 27}  # of a batch's workspace
_MOST_SEARCHES = 64  # in a batch, so that progress shows
_WITHOUT_POSE = [stop_code(status) for status in WITHOUT_POSE]
# Any two scans can slide on a common floor. Two of one corridor also share what else they show.
_LEAST_SLIDING_OVERLAP, _LEAST_SLIDING_DETAIL = 0.3, 0.25
_MOSTLY = 0.6
UNPROVEN = [stop_code(Status.AMBIGUOUS), stop_code(Status.POOR_FIT)]
_LITTLE_TURN = np.radians(30)


def turns_little(ties: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Whether each tie's pose is turned by little from its 4x4 start."""
    traces = (poses_of(ties)[:, :3, :3] * starts[:, :3, :3]).sum(axis=(1, 2))
    return traces > 1 + 2 * np.cos(_LITTLE_TURN)


def batches(surfels: np.ndarray, device: torch.device, most: int = MOST_ITEMS) -> Iterator[slice]:
    """Runs of pairs, by their sources' sizes, whose workspace is of a bounded size."""
    labels = bytes_to_solve(surfels, 0).cumsum() // _MOST_BYTES[device.type] + np.arange(len(surfels)) // most
    firsts = np.unique(labels, return_index=True)[1].tolist()
    return map(slice, firsts, [*firsts[1:], len(surfels)])


def inputs_for(task: Task, scans: Scans, ends: np.ndarray) -> np.ndarray:
    """IcpInput records for rows of (target, source)."""
    inputs = new_inputs(task, len(ends), False)
    for name, numbers in zip(("target", "source"), ends.T, strict=True):
        copy_records(inputs[name], ..., scans.surfaces.take(numbers))
    inputs["room"] = scans.summaries["count"][ends[:, 1]]
    task.constraints.fill(inputs["constraints"], task.device)
    return inputs


class PairSolver:
    """Each method takes rows of (target, source), and 4x4 poses between the scans' own coordinates.

    The pairs are shared out among the team, and every member gets all the ties.
    """

    def __init__(self, task: Task, scans: Scans, team: Team, progress: Progress) -> None:
        self.task, self.scans, self.team, self.progress = task, scans, team, progress
        self._kernels = load(
            "registration/many/ties.h", task.device, Real=scans.dtype, kDimension=3, kScaled=0
        )

    def inspect(self, ends: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """How a sample of each source lies on its target, where it is."""
        return self._shared_out("finding overlaps", self._inspect, self.task, ends, poses, MOST_ITEMS)

    def glance(self, ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The solves from these starts. Those that are beyond doubt are trusted."""
        return self._shared_out("registering pairs", self._glance, self.task, ends, starts, MOST_ITEMS)

    def settle(self, ends: np.ndarray, starts: np.ndarray | None, stays_near: bool = False) -> np.ndarray:
        """The whole verdict, with its search. Without starts, no pose is preferred.

        If it `stays_near` its start, a pair that mostly overlaps there is a weak tie, even if it has rivals.
        """
        task = self.task._replace(always_searches=starts is None, is_refinement=stays_near)
        starts = np.broadcast_to(np.eye(4), (len(ends), 4, 4)) if starts is None else starts
        return self._shared_out("searching pairs", self._settle, task, ends, starts, _MOST_SEARCHES)

    def _shared_out(
        self,
        stage: str,
        solve: Callable[[Task, np.ndarray, np.ndarray], np.ndarray],
        task: Task,
        ends: np.ndarray,
        starts: np.ndarray,
        most: int,
    ) -> np.ndarray:
        own, found = self.team.share(len(ends)), [zeroed_records("Tie", 0)]
        for run in batches(self.scans.summaries["count"][ends[own, 1]], task.device, most):
            self.progress(stage, run.start, len(own))
            started = task._replace(constraints=task.constraints._replace(starts=starts[own[run]]))
            found.append(solve(started, ends[own[run]], inputs_for(started, self.scans, ends[own[run]])))
        return self.team.gather(joined(found), len(ends))

    def _inspect(self, task: Task, ends: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        inputs["guess"]["rows"], inputs["reach"] = rows_of(task.constraints.starts), np.finfo(float).tiny
        inputs["only_samples"], inputs["most_steps"] = True, 1
        inputs["room"] = np.minimum(inputs["room"], MOST_WITNESSES)
        solves = solve_all(task, inputs, self.scans.dtype, True)
        return self._ties(ends, solves.reports, solves.evidence)

    def _glance(self, task: Task, ends: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        solves = solve_all(task, inputs, self.scans.dtype, True)
        ties = self._ties(ends, solves.reports, solves.evidence)
        ties["is_trusted"] = solves.reports["is_doubtful"] == 0
        return ties

    def _settle(self, task: Task, ends: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        solves = solve_all(task, inputs, self.scans.dtype, True)
        reports, evidence = solves.reports.copy(), solves.evidence.copy()
        targets, sources = (self.scans.summaries.take(numbers) for numbers in ends.T)
        for case, (found, status, _) in decisions(Pairs(task, self.scans.dtype, sources, targets), solves):
            reports[case.item], evidence[case.item] = found.report, found.evidence
            reports["outcome"]["stop"][case.item] = stop_code(status)
        ties = self._ties(ends, reports, evidence)
        is_near = turns_little(ties, task.constraints.starts) & (ties["detail"] > _LEAST_SLIDING_DETAIL)
        slides = (ties["stop"] == DEGENERATE) & (ties["overlap"] > _LEAST_SLIDING_OVERLAP)
        is_plausible = np.isin(ties["stop"], UNPROVEN) & (ties["overlap"] > _MOSTLY) & task.is_refinement
        ties["weak_count"] = np.maximum(ties["weak_count"], is_plausible)  # so that it leaves its scans loose
        is_weak = is_near & (slides | is_plausible) & (not task.always_searches)
        ties["is_trusted"] = (ties["stop"] == CONVERGED) | is_weak
        return ties

    def _ties(self, ends: np.ndarray, reports: np.ndarray, evidence: Any) -> np.ndarray:
        ties, outcomes = zeroed_records("Tie", len(ends)), reports["outcome"]
        ties["target"], ties["source"] = ends.T
        ties["stop"], ties["overlap"], ties["noise"] = (
            outcomes["stop"],
            reports["overlap"],
            outcomes["fit"]["noise"],
        )
        ties["facets"], ties["detail"] = (
            evidence["matched_facets"][: len(ends)],
            evidence["matched_detail"][: len(ends)],
        )
        ties["found"]["rows"] = outcomes["pose"][:, :12]
        for name in ("surplus", "resistance"):
            ties[name] = evidence["firmness"][name][: len(ends)].reshape(-1, 7, 7)[:, :6, :6].reshape(-1, 36)
        is_lost = np.isin(ties["stop"], _WITHOUT_POSE)  # their evidence was never written
        for name in ("facets", "detail", "surplus", "resistance"):
            ties[name][is_lost] = 0
        records = Records("Tie", self.task.device, len(ties))
        records.write_array(ties)
        self._kernels.complete_ties(len(ties), self.scans.surfaces_on_device, records, len(ties))
        return records.read_array()
