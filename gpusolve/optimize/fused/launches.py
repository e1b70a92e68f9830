"""One descent for each item of a batch that lies on the device."""

import os

import torch

from gpusolve.optimize.fused.samples import Samples, source
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.settings import Box, Settings, rules_for
from gpusolve.runtime import clear, load, record

_WARP = 32
_MOST_SAMPLES_FOR_ONE_CREW, _PART_SAMPLES, _MOST_PARTS = 1 << 14, 1 << 11, 1 << 12
# By the precision's name: the damping that keeps J^T J definite, and the gain that counts as none.
_LEAST_DAMPING = {"single": 1e-6, "mixed": 1e-14, "double": 1e-14}
_COST_TOLERANCE = {"single": 1e-8, "mixed": 1e-14, "double": 1e-14}
_LEAST_CAREFUL_DAMPING = 1e-32


def _crew_size(samples: int) -> int:
    """Every member repeats the step, so it needs enough samples to outweigh that.

    The size does not depend on the batch, so neither do an item's bits.
    """
    share = int(os.environ.get("SHARE", 16))
    return min(1 << max(samples // share, 1).bit_length() - 1, _WARP)


def descend(samples: Samples, box: Box, settings: Settings, into: Outcome, is_careful: bool) -> Outcome:
    """A careful descent factorises J itself. It is several times slower, and can tell a lost rank."""
    (items, n), device, count = into.x.shape, into.x.device, samples.model.samples
    room = 8 * ((n + 2) * n + 5 * n + 64)
    kernels = load(
        "optimize/fused.h",
        device,
        **samples.macros(settings),
        kIsCareful=int(is_careful),
        kUnknowns=n,
        kRoom=room,
    )
    least_damping = _LEAST_CAREFUL_DAMPING if is_careful else _LEAST_DAMPING[samples.precision]
    batch = record(
        "Batch",
        items=items,
        rules=rules_for(settings, least_damping, _COST_TOLERANCE[samples.precision]),
        **{name: source(part) for name, part in box._asdict().items()},
        **into._asdict(),
    )
    data, crew = samples.record(), _crew_size(count)
    if count <= _MOST_SAMPLES_FOR_ONE_CREW:
        kernels.fit_whole(items * _work(kernels.fit_whole.block_size, crew, device), batch, data, crew)
        return into

    parts = min(-(-count // _PART_SAMPLES), _MOST_PARTS)
    fits, sums = (into.x.new_empty(rooms * room // 8) for rooms in (items, items * parts))
    is_running = into.stop.new_ones(1)
    kernels.begin_in_parts(items, batch, fits)
    while is_running.item():
        work = _work(kernels.sum_parts.block_size, crew, device)
        kernels.sum_parts(items * parts * work, batch, data, fits, sums, parts, crew)
        kernels.step_in_parts(items * crew, batch, data, fits, sums, parts, crew, clear(is_running))
    return into


def _work(block_size: int, crew: int, device: torch.device) -> int:
    """Of one task. On the CPU a single task is worth a thread."""
    return block_size if device.type == "cpu" else crew
