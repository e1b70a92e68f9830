"""One descent for each item of a batch that lies on the device."""

from typing import Any

import torch

from gpusolve.optimize.fused.samples import Samples, source
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.settings import Box, Settings, rules_for
from gpusolve.runtime import clear, load, record
from gpusolve.solver import LEAST_DAMPING_OF_QR

_WARP, _LEAST_SHARE = 32, 48
_MOST_SAMPLES_FOR_ONE_CREW, _PART_SAMPLES, _MOST_PARTS = 1 << 14, 1 << 11, 1 << 12
# In FP64 and in FP32: the damping that keeps J^T J definite, and the share of the cost that is no gain.
_GRAM_DAMPINGS, _COST_TOLERANCES = (1e-14, 1e-6), (1e-14, 1e-11)


def _crew_size(samples: int) -> int:
    """Every member repeats the step, so it needs enough samples to outweigh that.

    The size does not depend on the batch, so neither do an item's bits.
    """
    return min(1 << max(samples // _LEAST_SHARE, 1).bit_length() - 1, _WARP)


def descend(samples: Samples, box: Box, settings: Settings, into: Outcome, is_careful: bool) -> None:
    """A careful descent factorises J itself. It is much slower, and can tell a lost rank."""
    (items, n), count, is_single = into.x.shape, samples.model.samples, samples.precision == "single"
    macros = {**samples.macros(settings), "kIsCareful": int(is_careful), "kUnknowns": n}
    macros["kHasBounds"] = int(box.lower is not None)
    least_damping = LEAST_DAMPING_OF_QR if is_careful else _GRAM_DAMPINGS[is_single]
    batch = record(
        "Batch",
        items=items,
        rules=rules_for(settings, least_damping, _COST_TOLERANCES[is_single]),
        **{name: source(part) for name, part in box._asdict().items()},
        **into._asdict(),
    )
    if count > _MOST_SAMPLES_FOR_ONE_CREW:
        _descend_in_parts(batch, samples.record(), macros, into.x)
    else:
        kernel, crew = load("optimize/whole.h", into.x.device, **macros).fit_whole, _crew_size(count)
        kernel(_work(kernel, items, crew, into.x), batch, samples.record(), crew)


def _descend_in_parts(batch: Any, samples: Any, macros: dict[str, Any], like: torch.Tensor) -> None:
    items, n = like.shape
    words, parts = n * (n + 7) + 64, min(-(-samples.count // _PART_SAMPLES), _MOST_PARTS)
    kernels = load("optimize/parts.h", like.device, **macros, kRoom=8 * words)
    fits, sums, is_running = (
        like.new_empty(items, words),
        like.new_empty(items, parts, words),
        like.new_empty(1, dtype=torch.int32),
    )
    kernels.begin_in_parts(items, batch, fits)
    while True:
        kernels.sum_parts(
            _work(kernels.sum_parts, items * parts, _WARP, like), batch, samples, fits, sums, parts, _WARP
        )
        kernels.step_in_parts(items * _WARP, batch, samples, fits, sums, parts, _WARP, clear(is_running))
        if not is_running.item():
            return


def _work(kernel: Any, tasks: int, crew: int, like: torch.Tensor) -> int:
    """On the CPU a single task is worth a thread."""
    return tasks * (kernel.block_size if like.is_cpu else crew)
