"""Iterative closest points: any number of solves, each between its own two surfaces, as one batch."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.gradients.rests import keep_rests
from gpusolve.registration.pool import Lease
from gpusolve.registration.rigid_fit import MOST_PARTS, TILE, RigidFit, part_count
from gpusolve.registration.task import Task
from gpusolve.runtime import Records, constant, joined, load, mailbox, size_of, zeroed_records

FACTORS = {
    "gicp": "Gicp",
    "point_to_point": "PointToPoint",
    "point_to_plane": "PointToPlane",
    "symmetric": "SymmetricPlane",
}
MOST_ITEMS = 4096  # of one workspace

_ITERATIONS_PER_LOOK = 15
_BLOCKS_IN_ALL, _LEAST_BLOCKS = 1 << 13, 4  # enough to fill a GPU, and few that find nothing to do
_BLOCKS_AT_ONCE = {torch.float32: 8, torch.float64: 4}  # the points' kernels mostly wait for memory
_LINK_BYTES, _PART_BYTES = 8, 8 * (constant("registration/evidence.h", "kEvidenceSums") + 1)
_MOST_STEPS, _MOST_TRAVEL = 20, 0.5  # of a solve from a start that the caller did not give
NEW_MEMORY = 1  # as an input's `residuals`: wanted, and not yet placed


def evaluation_kernels(
    name: str, method: str, dtype: torch.dtype, is_scaled: bool, device: torch.device
) -> Any:
    """Those of a header that goes through the matches."""
    macros = {"kScaled": int(is_scaled), "kDimension": 3, "kBlocksAtOnce": _BLOCKS_AT_ONCE[dtype]}
    return load(f"registration/{name}.h", device, Factor=FACTORS[method], Real=dtype, **macros)


def widest_part(items: int) -> int:
    """The most points of each item that its blocks take at one time."""
    return TILE * min(max(_BLOCKS_IN_ALL // items, _LEAST_BLOCKS), MOST_PARTS)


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
        starting = load("registration/icp_start.h", device, Real=dtype, kScaled=int(is_scaled), kDimension=3)
        kernels, verdict = (
            evaluation_kernels(name, method, dtype, is_scaled, device) for name in ("icp", "verdict")
        )
        self.fit = fit = RigidFit(items, dtype, device, is_scaled, linear_solver, precision)
        self.inputs, reports = Records("IcpInput", device, items), Records("Report", device, items)
        self.evidence = Records("Evidence", device, items)
        mail = mailbox(2 * size_of("SurfaceSummary"), torch.uint8, device)
        self.summaries = mail.numpy()
        state, blocks = (fit.solver.record, fit.record), part_count(capacity)

        def report() -> None:
            verdict.examine.on_blocks(blocks, self.inputs, *state, reports, items=items)
            verdict.pronounce(1, self.inputs, *state, reports, self.evidence, items=items)

        self.solve = fit.solving(
            partial(starting.begin, 1, self.inputs, *state, reports, mail, items=items),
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
    summaries: np.ndarray  # of the first one's two surfaces, as bytes
    rests: Any  # for gradients
    histories: np.ndarray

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
    inputs["loss"], inputs["residuals"] = task.loss_settings(), NEW_MEMORY * wants_residuals
    return inputs


def bytes_to_solve(surfels: Any, residuals: Any) -> Any:
    """What one solve takes."""
    return 2 * _LINK_BYTES * surfels + _PART_BYTES * (surfels // TILE + 1) + (residuals + 3) // 4 * 16


def place(inputs: np.ndarray, device: torch.device) -> torch.Tensor:
    """Allocate each solve's links, partial sums and residuals, and point its input at them."""
    # NumPy's calls would cost a single pair more than its kernels do.
    is_single = len(inputs) == 1
    room, residuals, rows = (
        column.item() if is_single else column.astype(np.int64)
        for column in (inputs["room"], inputs["residuals"], inputs["rows"]["count"])
    )
    is_new = residuals == NEW_MEMORY
    sizes = bytes_to_solve(room, is_new * rows)
    ends = sizes if is_single else sizes.cumsum()
    memory = torch.empty(ends if is_single else ends[-1], dtype=torch.uint8, device=device)
    inputs["links"] = firsts = memory.data_ptr() + ends - sizes
    inputs["partials"] = firsts + 2 * _LINK_BYTES * room
    inputs["residuals"] = residuals + is_new * (firsts + bytes_to_solve(room, 0) - NEW_MEMORY)
    return memory


def solve_all(task: Task, inputs: np.ndarray, dtype: torch.dtype, needs_evidence: bool = False) -> Solves:
    """Solve up to MOST_ITEMS inputs."""
    count, options, device = len(inputs), task.options, task.device
    items = 1 << (count - 1).bit_length()
    memory = place(inputs, device)
    kind = task.method, task.constraints.is_scaled, options.linear_solver, options.precision
    with Lease(device) as lease:
        icp = lease.take(
            Icp, min(max(inputs["room"].tolist()), widest_part(items)), items, dtype, device, *kind
        )
        icp.inputs.write_array(
            inputs if count == items else joined([inputs, zeroed_records("IcpInput", items - count)])
        )
        reports = icp.solve(options.max_iterations, options.icp_tolerance)[:count]
        needs_evidence = needs_evidence or any(reports["is_doubtful"].tolist())
        rests = keep_rests(icp.fit, count, device) if options.has_gradients else None
        evidence = icp.evidence.read_array() if needs_evidence else None
        return Solves(
            inputs, reports, evidence, memory, icp.summaries.copy(), rests, icp.fit.histories(reports)
        )
