"""Registers many pairs at once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.assembly import Note, assemble
from gpusolve.registration.case import Pairs
from gpusolve.registration.checks import check_surface, may_be_faulty
from gpusolve.registration.cloud import GPU_FROM_POINTS, working_type
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.constraints import Lock, PriorLike
from gpusolve.registration.decision import decide_all
from gpusolve.registration.gradients.tables import has_gradients
from gpusolve.registration.gradients.tape import Tape
from gpusolve.registration.icp import MOST_ITEMS, bytes_to_solve, new_inputs, solve_all
from gpusolve.registration.messages import PAIR_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.result import Registration
from gpusolve.registration.suiting import Preparation, check_dimensions, may_need_another, suited
from gpusolve.registration.surface_batch import SurfaceBatch, bytes_to_prepare, prepare_surfaces
from gpusolve.registration.task import Keywords, Task
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_record,
    as_tensor,
    choose_device,
    copy_records,
    free_bytes,
    to_home,
    zeroed_records,
)
from gpusolve.solver import Loss, stop_code
from gpusolve.status import Status

_SHARE_OF_FREE_MEMORY = 3
_MOST_BYTES = {"cuda": 1 << 33, "cpu": 1 << 29}  # of a chunk: enough to fill the device, and soon done
_NAMES = ("source", "target")


class _Side(NamedTuple):
    """The sources or the targets. A shared cloud is prepared once for all chunks."""

    clouds: CloudList
    shared: dict[tuple[float | None, torch.dtype], SurfaceBatch]

    def prepared(
        self, items: np.ndarray, size: float | None, dtype: torch.dtype, device: torch.device
    ) -> SurfaceBatch:
        """With one record for all items if the cloud is shared."""
        if not self.clouds.is_shared:
            return prepare_surfaces(self.clouds.take(items), size, dtype, device)
        if (size, dtype) not in self.shared:
            self.shared[size, dtype] = prepare_surfaces(self.clouds, size, dtype, device)
        return self.shared[size, dtype]

    def own_size(self, item: int, size: float | None) -> float | None:
        cloud = self.clouds.cloud(item)
        return size if size is not None or cloud is None else cloud.voxel_size


class _Batch:
    """The results so far, and what is needed to add a chunk of items to them."""

    def __init__(
        self, task: Task, sources: CloudList, targets: CloudList, items: int, wants_residuals: bool
    ) -> None:
        self._task, self._sides = task, (_Side(sources, {}), _Side(targets, {}))
        self.home = sources.home or targets.home
        self.reports, self.notes = zeroed_records("Report", items), dict[int, Note]()
        self.voxel_sizes, self.usable_rows = np.zeros((2, items)), np.zeros((2, items), np.int64)
        self.residuals: list[Any] | None = [None] * items if wants_residuals else None
        self.tape = Tape(task, sources, targets) if task.options.has_gradients else None

    def _fault(self, item: int, summaries: list[Any]) -> str | None:
        """Why the item cannot be solved, if so. A shared cloud's fault is the call's."""
        for name, side, summary in zip(_NAMES, self._sides, summaries, strict=True):
            try:
                check_surface(
                    name + "s" + f"[{item}]" * (not side.clouds.is_shared), side.clouds.raw(item), summary
                )
            except ValueError as error:
                if side.clouds.is_shared:
                    raise
                return str(error)
        return None

    def add(self, items: np.ndarray, used: Preparation, is_final: bool = False) -> None:
        task = self._task
        batches = [
            side.prepared(items, size, used.dtype, task.device)
            for side, size in zip(self._sides, used[:2], strict=True)
        ]
        summaries = [np.broadcast_to(batch.summaries, len(items)) for batch in batches]
        for at, own in enumerate(summaries):
            self.voxel_sizes[at, items], self.usable_rows[at, items] = (
                own["voxel_size"],
                own["survey"]["count"],
            )
        is_ready, others = np.ones(len(items), bool), dict[Preparation, list[int]]()
        is_odd = (
            may_need_another(*(batch.summaries for batch in batches))
            | may_be_faulty(batches[0].summaries)
            | may_be_faulty(batches[1].summaries)
        )
        for at in () if is_final else np.flatnonzero(np.broadcast_to(is_odd, len(items))).tolist():
            item, own = (
                int(items[at]),
                [as_record(each[at : at + 1].copy(), "SurfaceSummary") for each in summaries],
            )
            asked = Preparation(
                *(side.own_size(item, size) for side, size in zip(self._sides, used[:2], strict=True)),
                used.dtype,
            )
            if (fault := self._fault(item, own)) is not None:
                is_ready[at], self.notes[item] = False, Note(fault)
                self.reports["outcome"]["stop"][item] = stop_code(Status.NO_CORRESPONDENCES)
            elif (
                better := suited(asked, summaries[0][at], summaries[1][at], task.options.precision)
            ) != asked:
                is_ready[at] = False
                others.setdefault(better, []).append(item)
        if is_ready.any():
            self._solve(
                items[is_ready], [_chosen(batch, np.flatnonzero(is_ready)) for batch in batches], used.dtype
            )
        del batches
        for better, members in others.items():
            for chunk in self.chunks(np.array(members), better.dtype):
                self.add(chunk, better, is_final=True)

    def _solve(self, items: np.ndarray, batches: list[SurfaceBatch], dtype: torch.dtype) -> None:
        task = self._task._replace(constraints=self._task.constraints.take(items))
        inputs = new_inputs(task, len(items), self.residuals is not None)
        for name, batch in zip(_NAMES, batches, strict=True):
            copy_records(inputs[name], ..., batch.records)
        copy_records(inputs["rows"], ..., batches[0].points)
        inputs["room"] = batches[0].summaries["count"]
        priors = task.constraints.fill(inputs["constraints"], task.device)
        solves = solve_all(task, inputs, dtype, task.always_searches)
        sources, targets = (np.broadcast_to(batch.summaries, len(items)) for batch in batches)
        lists = [side.clouds for side in self._sides]
        pairs = Pairs(
            task, dtype, sources, targets, lambda at: (lists[0].raw(items[at]), lists[1].raw(items[at]))
        )
        notes, replaced = decide_all(pairs, solves)
        del priors
        if self.tape:
            self.tape.add(items, pairs, solves, replaced, [batch.memory for batch in batches])
        copy_records(self.reports, items, solves.reports)
        self.notes.update({int(items[at]): note for at, note in notes.items()})
        for at, item in enumerate(items.tolist() if self.residuals is not None else ()):
            rows = replaced[at].residuals() if at in replaced else solves.residuals(at)
            self.residuals[item] = to_home(rows.clone(), self.home)  # type: ignore[index]

    def chunks(self, items: np.ndarray, dtype: torch.dtype) -> Iterator[np.ndarray]:
        """Runs of items that fit in memory. One that is too large for that is tried alone."""
        device, costs = self._task.device, np.zeros(len(items), np.int64)
        for at, side in enumerate(self._sides):
            rows = side.clouds.rows if side.clouds.is_shared else side.clouds.rows[items]
            costs += 0 if side.clouds.is_shared else bytes_to_prepare(rows, dtype)
            costs += bytes_to_solve(rows) if at == 0 else 0
        ends, first = np.cumsum(costs), 0
        room = min(_MOST_BYTES[device.type], free_bytes(device) // _SHARE_OF_FREE_MEMORY)
        while first < len(items):
            fitting = int(np.searchsorted(ends, ends[first] - costs[first] + room, side="right"))
            last = min(max(fitting, first + 1), first + MOST_ITEMS)
            yield items[first:last]
            first = last


def _chosen(batch: SurfaceBatch, at: np.ndarray) -> SurfaceBatch:
    if len(batch.records) in (1, len(at)):
        return batch
    return SurfaceBatch(batch.records.take(at), batch.summaries.take(at), batch.points.take(at), batch.memory)


def _item_count(sources: CloudList, targets: CloudList, init: Array, prior: PriorLike) -> int:
    counts = {
        name: len(each) for name, each in (("sources", sources), ("targets", targets)) if not each.is_shared
    }
    if len(set(counts.values())) > 1:
        raise ValueError(
            "There are {sources} sources and {targets} targets. Give as many, or one shared cloud.".format(
                **counts
            )
        )
    if counts:
        return counts.popitem()[1]
    given = [init, *(prior if isinstance(prior, tuple | list) else ())]
    shapes = [as_tensor(each, "init or prior").shape for each in given if not isinstance(each, str | None)]
    return max([1, *(shape[0] for shape in shapes if len(shape) == 3)])


def register_batch(
    sources: Any,
    targets: Any,
    *,
    init: Array = None,
    method: str = "gicp",
    voxel_size: float | None = None,
    max_distance: float | None = None,
    loss: Loss | str | None = "geman_mcclure",
    loss_scale: float | None = None,
    max_iterations: int = 200,
    linear_solver: str = "auto",
    precision: str = "mixed",
    scale: bool = False,
    lock: Lock = (),
    prior: PriorLike = None,
    seed: int = 0,
    challenge: bool = True,
    source_weights: Any = None,
    target_weights: Any = None,
    residuals: bool = False,
    device: DeviceLike = None,
) -> Registration:
    """`register` for many pairs. Each item gets the result that it would get alone, and its own status.

    Args:
        sources, targets: a list of clouds, (B, N, 3), (points, offsets) with B + 1 offsets into the rows, or
            one cloud that all items share. A cloud with too few points fails its item.
        init, prior: as for `register`, for all items; or with a leading B, for each.
        source_weights, target_weights: in the form of their clouds.
        residuals: whether the result has `residuals` and `inliers`, as a list of arrays.

    The other keywords are those of `register`.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    lists = CloudList.of("sources", sources, source_weights), CloudList.of("targets", targets, target_weights)
    options = options._replace(has_gradients=any(map(has_gradients, lists)))
    items = _item_count(*lists, init, prior)
    rows = [np.broadcast_to(each.rows, items) for each in lists]
    places = [place for each in lists if each.home is not None for place in each.places]
    chosen = choose_device(
        device,
        places or [*lists[0].places, *lists[1].places],
        rows[0].sum() + rows[1].sum() >= 2 * GPU_FROM_POINTS,
    )
    keywords = Keywords(init, method, voxel_size, max_distance, scale, lock, prior, seed, challenge)
    task = Task.checked(
        keywords, options, check_dimensions(*(each.is_planar for each in lists)), items, chosen
    )

    batch, dtype = _Batch(task, *lists, items, residuals), working_type(precision)
    for chunk in batch.chunks(np.arange(items), dtype):
        batch.add(chunk, Preparation(task.voxel_size, task.voxel_size, dtype))
    for item in range(items if batch.residuals else 0):
        if batch.residuals and batch.residuals[item] is None:
            batch.residuals[item] = to_home(
                -torch.full((rows[0][item],), torch.nan, dtype=torch.float32), batch.home
            )
    result = assemble(
        batch.reports,
        batch.notes,
        PAIR_MESSAGES,
        task.constraints,
        is_batch=True,
        home=batch.home,
        residuals=batch.residuals,
        dropped={name: rows[at] - batch.usable_rows[at] for at, name in enumerate(_NAMES)},
        settings=task.settings(batch.reports, *batch.voxel_sizes),
        device=chosen,
    )
    return batch.tape.attach(result) if batch.tape else result
