"""Levenberg-Marquardt steps for a Problem, on a block-sparse Jacobian."""

from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from gpusolve.linear import LinearSolver
from gpusolve.runtime import Records, Replay, constant, load, record
from gpusolve.solver.manifolds import Manifold
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.residuals import Residuals
from gpusolve.solver.problem.stored import Stored
from gpusolve.solver.tracing import plus_source

PART, RESIDUAL_PARTS, _STEP_PARTS = (
    constant("solver/parts.h", k) for k in ("kPart", "kResidualParts", "kStepParts")
)
_PLAIN_RUNS = 6  # building a graph takes about as long as it saves in so many


@cache
def kernels_for(manifold: Manifold, device: torch.device) -> SimpleNamespace:
    flat = ", ".join(map(str, manifold.flat_components))
    return load("solver/parameters.h", device, MANIFOLD=plus_source(manifold), FLAT=flat)


class _From(NamedTuple):
    """A pointer into an FP64 tensor, which is several times quicker to make than a slice."""

    vector: torch.Tensor
    first: int

    def data_ptr(self) -> int:
        return self.vector.data_ptr() + 8 * self.first


class SparseSteps:
    """The launches of one solve, from the present values. Between steps, `trials` is the current point."""

    def __init__(self, plan: Plan, linear: LinearSolver) -> None:
        self._plan, self._linear, device, normal = plan, linear, plan.device, plan.normal
        self.trials = {group: group.stored.on(device) for group in plan.groups}
        self.trials |= {group: self.trials[group].clone() for group in plan.layout.columns}
        self._points = {group: torch.empty_like(self.trials[group]) for group in plan.layout.columns}
        self.stopwatch = Records("Stopwatch", device).clear()
        residual_parts, step_parts = (
            sum(-(-len(x) // PART) for x in all) for all in (plan.kinds, self._points)
        )
        parts = normal.residuals.new_empty(residual_parts * RESIDUAL_PARTS + step_parts * _STEP_PARTS)
        first_step_part = residual_parts * RESIDUAL_PARTS
        judged = record(
            "Parts",
            residual_count=residual_parts,
            step_count=step_parts,
            residuals=parts,
            steps=_From(parts, first_step_part),
            outcome=linear.outcomes,
        )
        moving = {group: self._parameter_record(group) for group in plan.layout.columns}

        def linearize() -> None:
            first_part = 0
            for kind, rows in zip(plan.kinds, normal.structure.kinds, strict=True):
                members = self._operand_members(kind, rows)
                blocks = kind.record(device, lambda _: next(members))  # noqa: B023
                vectors = (_From(normal.rows, rows.first_row), _From(normal.residuals, rows.first_row))
                kind.kernels(device).linearize(len(kind), blocks, *vectors, _From(parts, first_part))
                first_part += -(-len(kind) // PART) * RESIDUAL_PARTS

        def judge() -> None:
            self.linearize()
            load("solver/sparse_steps.h", device).judge_trial(
                1, judged, plan.lm.rules, plan.lm.states, self.stopwatch
            )

        def reduce() -> None:
            normal.gather()
            for group, blocks in moving.items():
                if group.limits is not None:
                    kernels_for(group.manifold, device).hold_at_bounds(len(group), blocks)
            normal.eliminate()

        def try_solution() -> None:
            normal.substitute_back(linear.solution)
            first_part = first_step_part
            for group, blocks in moving.items():
                advance = kernels_for(group.manifold, device).advance
                advance(len(group), blocks, plan.lm.states, self.stopwatch, _From(parts, first_part))
                first_part += -(-len(group) // PART) * _STEP_PARTS
            normal.apply(linear.solution, normal.eliminated_solution)
            self.judge_start()

        self.linearize = Replay(device, linearize, _PLAIN_RUNS)
        self.judge_start = Replay(device, judge)
        self.reduce = Replay(device, reduce, _PLAIN_RUNS)
        self._try_solution = Replay(device, try_solution, _PLAIN_RUNS)

    def step(self, tolerance: float) -> None:
        """Solve for a step from the current point, evaluate it, and have it judged."""
        self.reduce()
        self._linear.prepare()
        self._linear.solve(tolerance)
        self._try_solution()

    def go_back(self) -> None:
        """After a rejected step. The trial's Jacobian took the place of the point's, as most are accepted."""
        for group, point in self._points.items():
            self.trials[group].copy_(point)
        self.linearize()

    def publish(self, is_accepted: bool) -> None:
        """Give the parameters the last accepted point."""
        for group, point in self._points.items():
            group.stored = Stored((self.trials[group] if is_accepted else point).clone())

    def _operand_members(self, kind: Residuals, rows: Any) -> Iterator[dict[str, Any]]:
        plan, row = self._plan, rows.first_jacobian_row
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
        normal, columns = self._plan.normal, self._plan.layout.columns[group]
        first, stride = self._plan.layout.unknowns(group)
        among_all = first + normal.size * columns.is_eliminated
        lower, upper = (None, None) if group.limits is None else group.limits.on(normal.device)
        return record(
            "ParameterBlocks",
            count=len(group),
            places=columns.places,
            stride=stride,
            trial=self.trials[group],
            point=self._points[group],
            reach=normal.residuals.new_empty((len(group), group.manifold.tangent_size)),
            lower=lower,
            upper=upper,
            scales=_From(normal.scales, among_all),
            gradient=_From(normal.gradient, among_all),
            right_side=None if columns.is_eliminated else _From(normal.right_side, first),
            solution=_From(
                normal.eliminated_solution if columns.is_eliminated else self._linear.solution, first
            ),
        )
