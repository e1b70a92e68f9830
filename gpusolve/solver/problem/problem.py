"""The public face of a general problem."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from gpusolve.runtime import (
    Array,
    DeviceLike,
    Distributed,
    Team,
    choose_device,
    collective,
    if_out_of_memory,
    on_one_thread,
    to_home,
)
from gpusolve.solver.manifolds import Manifold
from gpusolve.solver.problem.covariance import RankWarning, Uncertainty
from gpusolve.solver.problem.descent import Clock
from gpusolve.solver.problem.diagnosis import DerivativeCheck, check_derivatives
from gpusolve.solver.problem.layout import Layout
from gpusolve.solver.problem.minimize import minimize
from gpusolve.solver.problem.options import Options
from gpusolve.solver.problem.parameters import Parameters, Selection
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.residuals import LEAST_ROWS_FOR_THE_GPU, Residuals
from gpusolve.solver.problem.steps import kernels_for
from gpusolve.solver.problem.summary import Iteration, Summary

_FACTOR_ADVICE = "This factors the whole problem: use fewer blocks, or make some constant."


class Problem:
    """Minimises half the sum, over residual blocks, of loss(r^T information r).

    `like` is a problem that has been solved. If the two link their blocks in the same way, whatever the
    blocks' sizes and functions, this one reuses its analysis.
    """

    def __init__(self, like: "Problem | None" = None) -> None:
        if not (like is None or isinstance(like, Problem)):
            raise ValueError(f"like must be a Problem, not {like!r}.")
        self._like = like
        self._groups: dict[Parameters, None] = {}  # an ordered set
        self._kinds: list[Residuals] = []
        self._plan: Plan | None = None
        self._plan_key: object = None
        self._uncertainty: tuple[object, Uncertainty] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the model and the values, and analyses afresh."""
        return vars(self) | {"_like": None, "_plan": None, "_plan_key": None, "_uncertainty": None}

    def add_parameters(
        self, initial: Array, manifold: Manifold | None = None, *, bounds: Any = None, constant: Any = False
    ) -> Parameters:
        """Add a block for each row of `initial`; with no manifold, plain vectors.

        `bounds` is (lower, upper). `constant` is a bool, a mask of blocks, or a mask of tangent components.
        """
        group = Parameters(initial, manifold, bounds, constant)
        self._groups[group] = None
        return group

    def add_residuals(
        self, function: Callable[..., Any], *arguments: Any, loss: Any = None, information: Array = None
    ) -> Residuals:
        """Add a block for each row of the arguments. `function` is written for one block.

        An argument is `parameters[indices]`, an array, or `manifold.wrap(rows)`; one with a single row serves
        every block. `loss` is one loss or one for each block. `information` is a weight or a matrix, or one
        for each block.
        """
        kind = Residuals(function, arguments, loss, information)
        for at, operand in enumerate(kind.operands):
            if operand.parameters is not None and operand.parameters not in self._groups:
                raise ValueError(f"{kind.argument_name(at)} belongs to another Problem.")
        if len(kind):
            self._kinds.append(kind)
        return kind

    @collective
    @if_out_of_memory("Use fewer residual blocks, or linear_solver='cg', which stores no factor.")
    def solve(
        self,
        linear_solver: str = "auto",
        precision: str = "mixed",
        *,
        device: DeviceLike = None,
        max_iterations: int = 200,
        max_time: float | None = None,
        function_tolerance: float | None = None,
        step_tolerance: float = 1e-14,
        gradient_tolerance: float = 0.0,
        linear_tolerance: float | None = None,
        initial_damping: float = 1e-4,
        callback: Callable[[Iteration], Any] | None = None,
        progress: bool = False,
        distributed: Distributed = False,
    ) -> Summary:
        """Move the parameters to a minimum by Levenberg-Marquardt. docs/problems.md explains the options.

        The parameters keep the best point that was found, whether or not the solve succeeds. `distributed`
        shares the residual blocks among the ranks of a process group: see docs/distributed.md.
        """
        clock, team = Clock(), Team.of(distributed)
        options = Options(
            linear_solver,
            precision,
            max_iterations,
            max_time,
            function_tolerance,
            step_tolerance,
            gradient_tolerance,
            linear_tolerance,
            initial_damping,
            callback,
            progress and not team.rank,
        )
        options.check()
        options = options._replace(callback=callback and self._guarded(callback))
        for group in self._groups:
            group.check_bounds("value")
        device = self._prepare(device)
        team.check_same("the kind of device", device.type)
        key = (linear_solver, precision, device, team.group, self._shape())
        # Making a plan is collective, so one rank that lacks it makes all start afresh.
        if any(team.collect(self._plan is None or key != self._plan_key)):
            self._plan = None  # its memory serves the next
            like, self._like = self._like._layout() if self._like else None, None
            self._plan = Plan([*self._groups], self._kinds, linear_solver, precision, device, team, like)
            self._plan_key = key
        assert self._plan
        with on_one_thread(self._plan.is_tiny and not callback):
            return minimize(self._plan, options, clock)

    @if_out_of_memory("Use fewer residual blocks.")
    def cost(self, device: DeviceLike = None) -> float:
        """At the present values."""
        return sum((kind.cost(device) for kind in self._kinds), 0.0)

    @if_out_of_memory(_FACTOR_ADVICE)
    def covariance(self, blocks: Parameters | Selection, *, device: DeviceLike = None) -> Array:
        """The marginal covariance of each chosen block, in its tangent space at the present values.

        It takes the information matrices at their word. A component that the residuals do not determine has
        an infinite variance, and a RankWarning gives the rank.
        """
        selection = blocks[:] if isinstance(blocks, Parameters) else blocks
        if not (isinstance(selection, Selection) and selection.parameters in self._groups):
            raise ValueError("blocks must be parameters of this Problem, such as parameters[7].")
        group, indices, uncertainty = selection.parameters, selection.indices("blocks"), self._inspect(device)
        if uncertainty.rank < uncertainty.free_count:
            message = f"J has the numerical rank {uncertainty.rank} for {uncertainty.free_count} unknowns."
            warnings.warn(
                f"{message} Those that it does not determine have infinite variance.", RankWarning, 3
            )
        matrices = torch.from_numpy(uncertainty.of(group, indices.ravel()))
        is_single = not indices.ndim or (blocks is group and group.is_single)
        return to_home(matrices[0] if is_single else matrices, group.home)

    @if_out_of_memory(_FACTOR_ADVICE)
    def rank(self, device: DeviceLike = None) -> int:
        """How many independent combinations of the free parameters the residuals determine here."""
        return self._inspect(device).rank

    @if_out_of_memory("Check a problem with fewer residual blocks.")
    def check_derivatives(self, tolerance: float = 1e-5, device: DeviceLike = None) -> DerivativeCheck:
        """Compare every derivative with central differences, at the present values."""
        return check_derivatives(self._kinds, self._prepare(device), tolerance)

    def essentials(self) -> object:
        """What the ranks of a team compare."""
        return self._contents()

    def _prepare(self, device: DeviceLike) -> torch.device:
        """Trace afresh, choose the device, and set the compilers going."""
        if not self._kinds:
            raise ValueError("The problem has no residual blocks. Add some with add_residuals.")
        for kind in self._kinds:
            kind.retrace()
        homes = (operand.home for kind in self._kinds for operand in kind.operands)
        rows = sum(len(kind) * kind.size for kind in self._kinds)
        chosen = choose_device(device, homes, rows >= LEAST_ROWS_FOR_THE_GPU)
        for kind in self._kinds:
            kind.kernels(chosen)
        for group in self._groups:
            kernels_for(group.manifold, chosen)
        return chosen

    def _layout(self) -> Layout | None:
        return self._plan.layout if self._plan else None

    def _shape(self) -> object:
        """All that a plan depends on."""
        return [group.places for group in self._groups], [kind.size for kind in self._kinds]

    def _contents(self) -> object:
        """Equal to an earlier result only if nothing has been changed."""
        values = [(group.stored, group.places, group.held, group.limits) for group in self._groups]
        return values, [kind.contents() for kind in self._kinds]

    def _guarded(self, callback: Callable[[Iteration], Any]) -> Callable[[Iteration], Any]:
        def call(iteration: Iteration) -> Any:
            before, result = self._contents(), callback(iteration)
            if self._contents() != before:
                raise ValueError("The callback changed the problem. Return True from it, and solve again.")
            return result

        return call

    def _inspect(self, device: DeviceLike) -> Uncertainty:
        device = self._prepare(device)
        key = (device, self._contents())
        if self._uncertainty is None or self._uncertainty[0] != key:
            plan = Plan([*self._groups], self._kinds, "sparse", "double", device, Team(), self._layout())
            self._uncertainty = key, Uncertainty(plan)
        return self._uncertainty[1]
