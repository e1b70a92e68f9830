"""Works through a batch of pairs in chunks that fit in memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.assembly import Note
from gpusolve.registration.case import Found, Pairs
from gpusolve.registration.checks import check_surface, may_be_faulty
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.decision import decide_all
from gpusolve.registration.gradients.tape import Tape
from gpusolve.registration.icp import MOST_ITEMS, bytes_to_solve, new_inputs, solve_all
from gpusolve.registration.points import RawCloud
from gpusolve.registration.sharing import gather_notes, gather_ragged
from gpusolve.registration.suiting import Preparation, may_need_another, suited
from gpusolve.registration.surface_batch import (
    SurfaceBatch,
    bytes_to_prepare,
    prepare_shared,
    prepare_surfaces,
)
from gpusolve.registration.task import Task
from gpusolve.runtime import (
    Team,
    as_record,
    copy_records,
    free_bytes,
    to_home,
    zeroed_records,
)
from gpusolve.solver import stop_code
from gpusolve.status import Status

_SHARE_OF_FREE_MEMORY = 4  # doubtful items take more, for their further solves
_MOST_BYTES = {"cuda": 1 << 33, "cpu": 1 << 29}  # of a chunk: enough to fill the device, and soon done
_SURELY_FREE = 1 << 28  # asking the driver takes longer than a chunk of this size does
_STATE_BYTES = 1 << 13  # of the solver, for each item


class _Side(NamedTuple):
    """The sources or the targets. A shared cloud is prepared once for all chunks."""

    name: str
    clouds: CloudList
    device: torch.device
    shared: dict[tuple[float | None, torch.dtype], SurfaceBatch]

    def prepared(self, items: np.ndarray, size: float | None, dtype: torch.dtype) -> SurfaceBatch:
        """With one record for all items if the cloud is shared."""
        if not self.clouds.is_shared:
            return prepare_surfaces(self.clouds.take(items), size, dtype, self.device)
        if (size, dtype) not in self.shared:
            self.shared[size, dtype] = prepare_shared(self.clouds, size, dtype, self.device)
        return self.shared[size, dtype]

    def asked_size(self, item: int, size: float | None) -> float | None:
        cloud = self.clouds.cloud(item)
        return size if size is not None or cloud is None else cloud.voxel_size

    def has_asked_size(self, items: np.ndarray, size: float | None) -> np.ndarray:
        is_alike = size is not None or self.clouds.is_shared or not self.clouds.clouds
        return np.array(
            [self.asked_size(item, size) is not None for item in items[: 1 if is_alike else None]]
        )

    def fault(self, item: int, summary: Any) -> str | None:
        """Why the item cannot be solved, if so. A shared cloud's fault is the call's."""
        name = self.name if self.clouds.is_shared else f"{self.name}[{item}]"
        try:
            check_surface(name, self.clouds.raw(item), summary)
        except ValueError as error:
            if self.clouds.is_shared:
                raise
            return str(error)
        return None


def _chosen(batch: SurfaceBatch, at: np.ndarray) -> SurfaceBatch:
    if len(batch.records) in (1, len(at)):
        return batch
    return SurfaceBatch(batch.records.take(at), batch.summaries.take(at), batch.points.take(at), batch.memory)


class ChunkedSolve:
    """The results of a batch, which `run` fills in."""

    def __init__(
        self, task: Task, sources: CloudList, targets: CloudList, items: int, wants_residuals: bool
    ) -> None:
        self._task = task
        self._source, self._target = (
            _Side("sources", sources, task.device, {}),
            _Side("targets", targets, task.device, {}),
        )
        self.home = sources.home or targets.home
        self.reports, self.notes = zeroed_records("Report", items), dict[int, Note]()
        self.voxel_sizes, self.usable_rows = np.zeros((2, items)), np.zeros((2, items), np.int64)
        self.residuals: list[Any] | None = [None] * items if wants_residuals else None
        self.tape = Tape(task, sources, targets) if task.options.has_gradients else None

    def run(self, items: np.ndarray, used: Preparation, is_final: bool = False) -> None:
        for chunk in self._chunks(items, used):
            for better, members in self._run_chunk(chunk, used, is_final).items():
                self.run(np.array(members), better, is_final=True)

    def gather(self, team: Team) -> None:
        """Fill in the items that the other ranks have run."""
        items = len(self.reports)
        self.reports, self.notes = team.gather(self.reports[team.own], items), gather_notes(team, self.notes)
        self.voxel_sizes, self.usable_rows = (
            team.gather(each.T[team.own], items).T for each in (self.voxel_sizes, self.usable_rows)
        )
        if self.residuals is not None:
            self.residuals = gather_ragged(team, self.residuals, self.home)

    def _chunks(self, items: np.ndarray, used: Preparation) -> Iterator[np.ndarray]:
        """An item that is too large to fit is tried alone."""
        surfels = rows = self._source.clouds.take(items).rows
        if self._source.clouds.is_shared:
            surfels = self._source.prepared(items, used.source_voxel_size, used.dtype).summaries["count"]
        costs = np.full(len(items), _STATE_BYTES) + bytes_to_solve(
            surfels, rows * (self.residuals is not None)
        )
        for side in (self._source, self._target):
            costs += 0 if side.clouds.is_shared else bytes_to_prepare(side.clouds.rows[items], used.dtype)
        ends, first, device = np.cumsum(costs), 0, self._task.device
        room = _MOST_BYTES[device.type]
        if ends[-1] > _SURELY_FREE:
            room = min(room, free_bytes(device) // _SHARE_OF_FREE_MEMORY)
        while first < len(items):
            fitting = int(np.searchsorted(ends, ends[first] - costs[first] + room, side="right"))
            last = min(max(fitting, first + 1), first + MOST_ITEMS)
            yield items[first:last]
            first = last

    def _run_chunk(
        self, items: np.ndarray, used: Preparation, is_final: bool
    ) -> dict[Preparation, list[int]]:
        """Returns the items that need another preparation."""
        sources = self._source.prepared(items, used.source_voxel_size, used.dtype)
        targets = self._target.prepared(items, used.target_voxel_size, used.dtype)
        for at, own in enumerate((sources.summaries, targets.summaries)):
            self.voxel_sizes[at, items], self.usable_rows[at, items] = (
                own["voxel_size"],
                own["survey"]["count"],
            )
        others = {} if is_final else self._set_aside(items, used, sources.summaries, targets.summaries)
        is_ready = np.ones(len(items), bool)
        for members in others.values():
            is_ready[np.searchsorted(items, members)] = False
        if len(ready := np.flatnonzero(is_ready)):
            self._solve(items[ready], _chosen(sources, ready), _chosen(targets, ready), used.dtype)
        return {better: members for better, members in others.items() if better is not None}

    def _set_aside(
        self, items: np.ndarray, used: Preparation, sources: Any, targets: Any
    ) -> dict[Preparation | None, list[int]]:
        """The items that cannot be solved yet, by the preparation that they need; None if faulty."""
        source, target, others = self._source, self._target, dict[Preparation | None, list[int]]()
        is_odd = np.ones(1, bool)  # one pair is quicker to check than to screen
        if len(sources) + len(targets) > 2:
            is_odd = may_be_faulty(sources) | may_be_faulty(targets)
            is_odd |= may_need_another(sources, targets, source.has_asked_size(items, used.source_voxel_size))
            is_odd |= may_need_another(targets, sources, target.has_asked_size(items, used.target_voxel_size))
        for at in np.flatnonzero(is_odd).tolist():
            item = int(items[at])
            own, other = (as_record(each[at % len(each)], "SurfaceSummary") for each in (sources, targets))
            sizes = (
                source.asked_size(item, used.source_voxel_size),
                target.asked_size(item, used.target_voxel_size),
            )
            asked = Preparation(*sizes, used.dtype)
            if fault := source.fault(item, own) or target.fault(item, other):
                self._refuse(item, fault)
                others.setdefault(None, []).append(item)
            elif (better := suited(asked, own, other, self._task.options.precision)) != asked:
                others.setdefault(better, []).extend(items.tolist() if len(is_odd) == 1 else [item])
        return others

    def _refuse(self, item: int, fault: str) -> None:
        self.notes[item], self.reports["outcome"]["stop"][item] = (
            Note(fault),
            stop_code(Status.NO_CORRESPONDENCES),
        )
        self.reports["outcome"]["scale"][item] = 1
        if self.residuals is not None:
            rows = self._source.clouds.raw(item).points[:, 0]
            self.residuals[item] = to_home(
                torch.full_like(rows, torch.nan, dtype=torch.float32).copysign(-1), self.home
            )

    def _solve(
        self, items: np.ndarray, sources: SurfaceBatch, targets: SurfaceBatch, dtype: torch.dtype
    ) -> None:
        task = self._task._replace(constraints=self._task.constraints.take(items))
        inputs = new_inputs(task, len(items), self.residuals is not None)
        for name, records in (
            ("source", sources.records),
            ("target", targets.records),
            ("rows", sources.points),
        ):
            copy_records(inputs[name], ..., records)
        inputs["room"] = sources.summaries["count"]
        priors = task.constraints.fill(inputs["constraints"], task.device)
        solves = solve_all(task, inputs, dtype, task.always_searches)

        def clouds(at: int) -> tuple[RawCloud, RawCloud]:
            return self._source.clouds.raw(items[at]), self._target.clouds.raw(items[at])

        own, other = (np.broadcast_to(batch.summaries, len(items)) for batch in (sources, targets))
        pairs = Pairs(task, dtype, own, other, clouds)
        notes, replaced = decide_all(pairs, solves)
        del priors  # kernels have read them until now
        if self.tape:
            self.tape.add(items, pairs, solves, replaced, [sources.memory, targets.memory])
        if len(items) == len(self.reports):
            self.reports = solves.reports
        else:
            copy_records(self.reports, items, solves.reports)
        self.notes.update({int(items[at]): note for at, note in notes.items()})
        if self.residuals is not None:
            for at, item in enumerate(items.tolist()):
                self.residuals[item] = to_home(
                    replaced.get(at, Found(solves, at)).residuals().clone(), self.home
                )
