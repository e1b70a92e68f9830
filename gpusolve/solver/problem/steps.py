"""Levenberg-Marquardt steps for a Problem, on a block-sparse Jacobian."""

from collections.abc import Iterator, Sized
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from gpusolve.linear import LinearSolver
from gpusolve.runtime import Records, Replay, constant, in_order, load, record
from gpusolve.solver.manifolds import Manifold
from gpusolve.solver.problem.bounds import ActiveSet, Bounded
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.residuals import Residuals
from gpusolve.solver.problem.stored import Stored
from gpusolve.solver.tracing import plus_source

_PART, RESIDUAL_PARTS, _STEP_PARTS = (
    constant("solver/parts.h", k) for k in ("kPart", "kResidualParts", "kStepParts")
)
_PLAIN_RUNS = 6  # building a graph takes about as long as it saves in so many


@lru_cache(256)
def kernels_for(manifold: Manifold, device: torch.device) -> SimpleNamespace:
    flat = ", ".join(map(str, manifold.flat_components))
    return load("solver/parameters.h", device, MANIFOLD=plus_source(manifold), FLAT=flat)


class _From(NamedTuple):
    """A pointer into an FP64 tensor, which is several times quicker to make than a slice."""

    vector: torch.Tensor
    first: int

    def data_ptr(self) -> int:
        return self.vector.data_ptr() + 8 * self.first


def count_parts(blocks: Sized) -> int:
    return -(-len(blocks) // _PART)


class SparseSteps:
    """The launches of one solve, from the present values. Between steps, `trials` is the current point."""

    def __init__(self, plan: Plan, linear: LinearSolver) -> None:
        self.plan, self._linear, device = plan, linear, plan.device
        self._kinds = kinds = plan.layout.own_kinds()
        self.trials = {g: (g.stored.copy_on if g.free_count else g.stored.on)(device) for g in plan.groups}
        self._points = {group: torch.empty_like(self.trials[group]) for group in plan.layout.columns}
        self._moving = {group: self._parameter_record(group) for group in plan.layout.columns}
        bounded = [
            Bounded(kernels_for(group.manifold, device), blocks, plan.layout.among_all(group))
            for group, blocks in self._moving.items()
            if group.limits is not None
        ]
        self._active_set = ActiveSet(plan.normal, linear, bounded) if bounded else None
        self.stopwatch = Records("Stopwatch", device).clear()
        # One allocation holds the residual blocks' parts, the parameter blocks', and then the costs.
        residual_parts, step_parts = sum(map(count_parts, kinds)), sum(map(count_parts, self._points))
        self._first_step_part = residual_parts * RESIDUAL_PARTS
        self._first_cost = self._first_step_part + step_parts * _STEP_PARTS
        self._memory = plan.normal.residuals.new_empty(self._first_cost + 2 * sum(map(len, kinds)))
        # The ranks of a team add up their parts into one.
        self._totals = self._memory.new_empty(RESIDUAL_PARTS) if plan.team.is_distributed else None
        self._parts = record(
            "Parts",
            residual_count=residual_parts if self._totals is None else 1,
            step_count=step_parts,
            residuals=self._memory if self._totals is None else self._totals,
            steps=_From(self._memory, self._first_step_part),
            unbounded_slope=self._active_set and self._active_set.unbounded_slope,
            outcome=linear.outcomes,
        )
        self.linearize = Replay(device, self._launch_linearize, _PLAIN_RUNS)
        self.judge = Replay(device, self._launch_judge)
        self.reduce = Replay(device, self._launch_reduce, _PLAIN_RUNS)
        self._try = Replay(device, self._launch_try, _PLAIN_RUNS)

    def step(self, tolerance: float) -> None:
        """Solve for a step from the current point, evaluate it, and have it judged."""

        def solve() -> None:
            self._linear.prepare()
            self._linear.solve(tolerance)
            self.plan.normal.substitute_back(self._linear.solution)

        self.reduce()
        solve()
        if self._active_set:
            self._active_set.confine(solve)
        self._try()

    def go_back(self) -> None:
        """After a rejected step. The trial's Jacobian took the place of the point's, as most are accepted."""
        for group, point in self._points.items():
            self.trials[group].copy_(point)
        self.linearize()

    def publish(self, is_accepted: bool, is_final: bool = False) -> None:
        """Give the parameters the last accepted point."""
        for group, point in self._points.items():
            values = self.trials[group] if is_accepted else point
            group.stored = Stored(values if is_final else values.clone())

    def _launch_linearize(self) -> None:
        plan, normal, first_part, first_cost = self.plan, self.plan.normal, 0, self._first_cost
        for kind, rows in zip(self._kinds, normal.structure.kinds, strict=True):
            kind.kernels(plan.device).linearize(
                len(kind),
                kind.record(plan.device, self._operand_members(kind, rows)),
                plan.lm.states,
                _From(normal.rows, rows.first_row),
                _From(normal.residuals, rows.first_row),
                _From(self._memory, first_cost),
                _From(self._memory, first_part),
            )
            first_part += count_parts(kind) * RESIDUAL_PARTS
            first_cost += 2 * len(kind)

    def _launch_judge(self) -> None:
        lm = self.plan.lm
        self.linearize()
        if self._totals is not None:
            parts = self._memory[: self._first_step_part].view(-1, RESIDUAL_PARTS)
            in_order(partial(torch.sum, parts, 0, out=self._totals))
            self.plan.team.add_up(self._totals)
        load("solver/sparse_steps.h", lm.device).judge_trial(
            1, self._parts, lm.rules, lm.states, self.stopwatch
        )

    def _launch_reduce(self) -> None:
        self.plan.normal.gather()
        if self._active_set:
            self._active_set.hold()
        self.plan.normal.eliminate()

    def _launch_try(self) -> None:
        plan, first_part = self.plan, self._first_step_part
        for group, blocks in self._moving.items():
            parts = _From(self._memory, first_part)
            kernels_for(group.manifold, plan.device).advance(
                len(group), blocks, plan.lm.states, self.stopwatch, parts
            )
            first_part += count_parts(group) * _STEP_PARTS
        plan.normal.apply(self._linear.solution, plan.normal.eliminated_solution)
        self.judge()

    def _operand_members(self, kind: Residuals, rows: Any) -> Iterator[dict[str, Any]]:
        plan, row = self.plan, rows.first_jacobian_row
        for group, _ in kind.uses:
            members: dict[str, Any] = {"values": self.trials[group]}
            if columns := plan.layout.columns.get(group):
                if columns.is_eliminated:
                    memory, first, slots = plan.normal.eliminated, rows.first_row, 1
                else:
                    memory, first, slots = plan.normal.kept, row, rows.slots
                    row += columns.nodes_per_block * kind.size
                width = memory.shape[1]
                members |= {
                    "places": columns.places,
                    "held": group.held and group.held.on(plan.device),
                    "jacobian": _From(memory, first * width),
                    "width": width,
                    "jacobian_stride": slots * kind.size * width,
                }
            yield members

    def _parameter_record(self, group: Parameters) -> Any:
        normal, columns = self.plan.normal, self.plan.layout.columns[group]
        first, stride = self.plan.layout.unknowns(group)
        among_all = self.plan.layout.among_all(group)
        lower, upper = (None, None) if group.limits is None else group.limits.on(normal.device)
        reach = normal.residuals.new_empty((len(group), group.manifold.tangent_size))
        return record(
            "ParameterBlocks",
            count=len(group),
            places=columns.places,
            stride=stride,
            trial=self.trials[group],
            point=self._points[group],
            reach=reach,
            lower=lower,
            upper=upper,
            pins=None if lower is None else torch.empty_like(reach, dtype=torch.int32),
            scales=_From(normal.scales, among_all),
            gradient=_From(normal.gradient, among_all),
            right_side=None if columns.is_eliminated else _From(normal.right_side, first),
            solution=_From(
                normal.eliminated_solution if columns.is_eliminated else self._linear.solution, first
            ),
        )
