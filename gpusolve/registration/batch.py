"""Registers many pairs at once."""

from typing import Any

import numpy as np

from gpusolve.registration.assembly import assemble_batch
from gpusolve.registration.chunks import ChunkedSolve
from gpusolve.registration.cloud import GPU_FROM_POINTS, working_type
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.constraints import Lock, PriorLike
from gpusolve.registration.gradients.tables import has_gradients
from gpusolve.registration.messages import PAIR_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.result import Registration
from gpusolve.registration.suiting import Preparation, check_dimensions
from gpusolve.registration.task import Keywords, Task
from gpusolve.runtime import (
    Array,
    DeviceLike,
    Distributed,
    Team,
    as_tensor,
    choose_device,
    collective,
    if_out_of_memory,
)
from gpusolve.solver import Loss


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


@collective
@if_out_of_memory("Pass a larger voxel_size, or register fewer pairs at a time.")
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
    distributed: Distributed = False,
) -> Registration:
    """`register` for many pairs. Each item gets the result that it would get alone, and its own status.

    Args:
        sources, targets: a list of clouds, (B, N, 3), (points, offsets) with B + 1 offsets into the rows, or
            one cloud that all items share. A cloud with too few points fails its item.
        init, prior: as for `register`, for all items; or with a leading B, for each.
        source_weights, target_weights: in the form of their clouds.
        residuals: whether the result has `residuals` and `inliers`, as a list of arrays.
        distributed: True or a process group, to share the items among its ranks. See docs/distributed.md.

    The other keywords are those of `register`.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    lists = CloudList.of("sources", sources, source_weights), CloudList.of("targets", targets, target_weights)
    options = options._replace(has_gradients=any(map(has_gradients, lists)))
    team, items = Team.of(distributed), _item_count(*lists, init, prior)
    if options.has_gradients:
        team.refuse_gradients()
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

    batch = ChunkedSolve(task, *lists, items, residuals)
    if len(own := team.share(items)):
        batch.run(own, Preparation(task.voxel_size, task.voxel_size, working_type(precision)))
    if team.is_distributed:
        batch.gather(team)
    fits = batch.reports["outcome"]["fit"]
    result = assemble_batch(
        batch.reports,
        batch.notes,
        PAIR_MESSAGES,
        task.constraints,
        home=batch.home,
        residuals=batch.residuals,
        dropped={name: rows[at] - batch.usable_rows[at] for at, name in enumerate(("source", "target"))},
        settings=task.settings(fits["gate"], fits["loss_scale"], *batch.voxel_sizes),
        device=chosen,
    )
    return batch.tape.attach(result) if batch.tape else result
