"""Iterative closest points: any number of solves, each between its own two surfaces, as one batch."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.gradients.rests import keep_rests
from gpusolve.registration.pool import Lease
from gpusolve.registration.rigid_fit import MANY_ITEMS, MOST_PARTS, TILE, RigidFit, part_count
from gpusolve.registration.surface_jobs import threads_to_spare
from gpusolve.registration.task import Task
from gpusolve.runtime import Mail, Records, collect_mail, constant, copy_records, load, record, records_in

FACTORS = {
    "gicp": "Gicp",
    "point_to_point": "PointToPoint",
    "point_to_plane": "PointToPlane",
    "symmetric": "SymmetricPlane",
}
MOST_ITEMS = 4096  # of one workspace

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


class Icp(RigidFit):
    """Launches for `items` solves, which suit sources of about `capacity` surfels and serve any."""

    iterations_per_look = 15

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
        self._starting = load("registration/icp_start.h", device, **macros)
        self._evaluating, self._examining = (
            evaluation_kernels(name, method, dtype, is_scaled, device) for name in ("icp", "examine")
        )
        self._judging = load("registration/verdict.h", device, Factor=FACTORS[method], **macros)
        super().__init__(items, dtype, device, is_scaled, linear_solver, precision)
        self.inputs, self.evidence = Mail("IcpInput", device, items), Records("Evidence", device, items)
        self.constraints = self.inputs.array["constraints"]
        self.summaries = Mail("BothSummaries", device)  # of the first item
        self.outputs.append(self.summaries)
        self._blocks = part_count(capacity)
        self.record.linking_threads = threads_to_spare(capacity, items, device)

    def begin(self) -> None:
        collect_mail(self.inputs)
        state = self.solver.record, self.record
        self._starting.begin(1, self.inputs, *state, self.reports, self.summaries, items=self.items)

    def sum_terms(self) -> None:
        self._evaluating.link_by_warps(
            self.record.linking_threads, self.inputs, self.record, items=self.items
        )
        self._evaluating.evaluate.on_blocks(self._blocks, self.inputs, self.record, items=self.items)

    def report(self) -> None:
        operands, items = (self.inputs, self.solver.record, self.record, self.reports), self.items
        self._examining.examine.on_blocks(self._blocks, *operands, items=items)
        pronounce = self._judging.pronounce_many if items >= MANY_ITEMS else self._judging.pronounce
        pronounce(1, *operands, self.evidence, items=items)

    @classmethod
    def leased(cls, lease: Lease, task: Task, surfels: int, items: int, dtype: torch.dtype) -> "Icp":
        kind = task.method, task.constraints.is_scaled, task.options.linear_solver, task.options.precision
        return lease.take(cls, min(surfels, widest_part(items)), items, dtype, task.device, *kind)

    def solves(self, task: Task, inputs: np.ndarray, memory: torch.Tensor, needs_evidence: bool) -> "Solves":
        """A copy of what it has found for these inputs."""
        reports = self.reports.copied(count := len(inputs))
        rests = keep_rests(self, count) if task.options.has_gradients else None
        evidence = self.evidence.read_array() if needs_evidence or reports["is_doubtful"].any() else None
        return Solves(inputs, reports, evidence, memory, rests, self.errors[:count].copy())


class Solves(NamedTuple):
    """Finished solves, with an entry for each in the three arrays of records."""

    inputs: np.ndarray
    reports: np.ndarray
    evidence: Any  # None if no report is doubtful and it was not asked for
    memory: torch.Tensor  # the links and the residuals
    rests: Any  # for gradients
    histories: np.ndarray

    def residuals(self, item: int) -> torch.Tensor:
        given = self.inputs[item]
        first = int(given["residuals"]) - self.memory.data_ptr()
        return self.memory[first : first + 4 * int(given["rows"]["count"])].view(torch.float32)


def set_options(given: Any, task: Task) -> None:
    """Those of an IcpInput."""
    given.max_distance, given.settled = task.max_distance or 0, task.options.settled
    # A start that the caller did not give says nothing if it is this poor, and the search is quicker.
    given.most_steps = 0 if task.is_refinement else 1 if task.always_searches else _MOST_STEPS
    given.most_travel = 0 if task.is_refinement else _MOST_TRAVEL
    given.loss = task.loss_settings()


def new_inputs(task: Task, items: int, wants_residuals: bool) -> np.ndarray:
    """IcpInput records that still lack their surfaces, rows and `room`, and their constraints."""
    set_options(first := record("IcpInput", residuals=NEW_MEMORY * wants_residuals), task)
    return records_in(np.frombuffer(bytearray(first) * items, np.uint8), "IcpInput")


def bytes_to_solve(surfels: Any, residuals: Any) -> Any:
    """What one solve takes."""
    return 2 * _LINK_BYTES * surfels + _PART_BYTES * (surfels // TILE + 1) + (residuals + 3) // 4 * 16


def partials_after(links: Any, surfels: Any) -> Any:
    return links + 2 * _LINK_BYTES * surfels


def place(inputs: np.ndarray, device: torch.device) -> torch.Tensor:
    """Allocate each solve's links, partial sums and residuals, and point its input at them."""
    room, residuals = inputs["room"], inputs["residuals"].astype(np.int64)
    is_new = residuals == NEW_MEMORY
    sizes = bytes_to_solve(room, is_new * inputs["rows"]["count"])
    ends = sizes.cumsum()
    memory = torch.empty(ends[-1], dtype=torch.uint8, device=device)
    inputs["links"] = firsts = memory.data_ptr() + ends - sizes
    inputs["partials"] = partials_after(firsts, room)
    inputs["residuals"] = residuals + is_new * (firsts + bytes_to_solve(room, 0) - NEW_MEMORY)
    return memory


def solve_all(task: Task, inputs: np.ndarray, dtype: torch.dtype, needs_evidence: bool = False) -> Solves:
    """Solve up to MOST_ITEMS inputs."""
    count, memory = len(inputs), place(inputs, task.device)
    with Lease(task.device) as lease:
        icp = Icp.leased(lease, task, int(inputs["room"].max()), 1 << (count - 1).bit_length(), dtype)
        copy_records(icp.inputs.array, slice(count), inputs)
        icp.inputs.array["source"]["surfels"][count:] = 0
        icp.start(task.options.max_iterations, task.options.icp_tolerance)
        icp.finish()
        return icp.solves(task, inputs, memory, needs_evidence)
