"""Iterative closest points: any number of solves, each between its own two surfaces, as one batch."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.gradients.rests import keep_rests
from gpusolve.registration.pool import Lease
from gpusolve.registration.rigid_fit import MOST_PARTS, TILE, RigidFit, part_count
from gpusolve.registration.task import Task
from gpusolve.runtime import Records, constant, load, zeroed_records

FACTORS = {
    "gicp": "Gicp",
    "point_to_point": "PointToPoint",
    "point_to_plane": "PointToPlane",
    "symmetric": "SymmetricPlane",
}
MOST_ITEMS = 4096  # of one workspace

_ITERATIONS_PER_LOOK = 28
_BLOCKS_IN_ALL, _LEAST_BLOCKS = 1 << 14, 4  # enough to fill a GPU, and few that find nothing to do
_LINK_BYTES, _PART_BYTES = 8, 8 * (constant("registration/evidence.h", "kEvidenceSums") + 1)
_MOST_STEPS, _MOST_TRAVEL = 55, 0.5  # of a solve from a start that the caller did not give
_NEW_MEMORY = 1  # as an input's `residuals`: wanted, and not yet placed


class Icp:
    """Launches for `items` solves, which suit sources of about `capacity` surfels and serve any."""

    def __init__(
        self,
        capacity: int,
        items: int,
        dtype: torch.dtype,
        device: torch.device,
        method: str,
        is_scaled: bool,
        linear_solver: str,
        precision: str,
    ) -> None:
        macros: dict[str, Any] = {"Real": dtype, "kScaled": int(is_scaled), "kDimension": 3}
        starting = load("registration/icp_start.h", device, **macros)
        kernels, verdict = (
            load(f"registration/{name}.h", device, Factor=FACTORS[method], **macros)
            for name in ("icp", "verdict")
        )
        self.fit = fit = RigidFit(items, dtype, device, is_scaled, linear_solver, precision)
        self.inputs, reports = Records("IcpInput", device, items), Records("Report", device, items)
        self.evidence, self.summaries = (
            Records("Evidence", device, items),
            Records("SurfaceSummary", device, 2),
        )
        state, blocks = (fit.solver.record, fit.record), part_count(capacity)

        def report() -> None:
            verdict.examine.on_blocks(blocks, self.inputs, *state, reports, items=items)
            verdict.pronounce(1, *state, reports, self.evidence, items=items)

        self.solve = fit.solving(
            partial(starting.begin, 1, self.inputs, *state, reports, self.summaries, items=items),
            partial(kernels.evaluate.on_blocks, blocks, self.inputs, fit.record, items=items),
            report,
            reports,
            _ITERATIONS_PER_LOOK,
        )


class Solves(NamedTuple):
    """Finished solves, with an entry for each in the three arrays of records."""

    inputs: np.ndarray
    reports: np.ndarray
    evidence: Any  # None if no report is doubtful and it was not asked for
    memory: torch.Tensor  # the links and the residuals
    rests: Any = None  # for gradients

    def residuals(self, item: int) -> torch.Tensor:
        given = self.inputs[item]
        first = int(given["residuals"]) - self.memory.data_ptr()
        return self.memory[first : first + 4 * int(given["rows"]["count"])].view(torch.float32)


def new_inputs(task: Task, items: int, wants_residuals: bool) -> np.ndarray:
    """IcpInput records that still lack their surfaces, rows and `room`, and their constraints."""
    inputs = zeroed_records("IcpInput", items)
    inputs["max_distance"], inputs["settled"] = task.max_distance or 0, task.options.settled
    if not task.is_refinement:  # a start that is this poor says nothing, and the search is quicker
        inputs["most_steps"], inputs["most_travel"] = (
            (1 if task.always_searches else _MOST_STEPS),
            _MOST_TRAVEL,
        )
    inputs["loss"], inputs["residuals"] = task.loss_settings(), _NEW_MEMORY * wants_residuals
    return inputs


def bytes_to_solve(rows: Any) -> Any:
    """A bound on what a source of this many rows takes, if its search ends in several finalists."""
    return 4 * (2 * _LINK_BYTES + _PART_BYTES // TILE + 5) * rows + (1 << 20)


def _place(inputs: np.ndarray, device: torch.device) -> torch.Tensor:
    """Allocate each solve's links, partial sums and residuals, and point its input at them."""
    # NumPy's calls would cost a single pair more than its kernels do.
    one = len(inputs) == 1
    room, has_residuals, rows = (
        column.item() if one else column
        for column in (inputs["room"], inputs["residuals"] != 0, inputs["rows"]["count"])
    )
    links, partials = 2 * _LINK_BYTES * room, _PART_BYTES * (room // TILE + 1)
    sizes = links + partials + has_residuals * (rows + 3) // 4 * 16
    ends = sizes if one else np.cumsum(sizes)
    memory = torch.empty(ends if one else ends[-1], dtype=torch.uint8, device=device)
    inputs["links"] = firsts = memory.data_ptr() + ends - sizes
    inputs["partials"], inputs["residuals"] = firsts + links, has_residuals * (firsts + links + partials)
    return memory


def solve_all(
    task: Task, inputs: np.ndarray, dtype: torch.dtype, needs_evidence: bool = False, summaries: Any = None
) -> Solves:
    """Solve up to MOST_ITEMS inputs. `summaries` is extended by those of the first one's two surfaces."""
    count, options = len(inputs), task.options
    items = 1 << (count - 1).bit_length()
    memory = _place(inputs, task.device)
    widest = TILE * min(max(_BLOCKS_IN_ALL // items, _LEAST_BLOCKS), MOST_PARTS)
    with Lease(task.device) as lease:
        icp = lease.take(
            Icp,
            min(max(inputs["room"].tolist()), widest),
            items,
            dtype,
            task.device,
            task.method,
            task.constraints.is_scaled,
            options.linear_solver,
            options.precision,
        )
        icp.inputs.write_array(
            inputs if count == items else np.append(inputs, np.zeros(items - count, inputs.dtype))
        )
        reports = icp.solve(options.max_iterations, options.icp_tolerance)[:count]
        if summaries is not None:
            summaries.extend(icp.summaries.read_array()[:, None])
        needs_evidence = needs_evidence or np.count_nonzero(reports["is_doubtful"]) > 0
        rests = keep_rests(icp.fit, count, task.device) if options.has_gradients else None
        return Solves(inputs, reports, icp.evidence.read_array() if needs_evidence else None, memory, rests)
