"""One solve of a Problem: the host's side of the iterations, and the verdict."""

import sys
import time
from typing import Any

from gpusolve.linear import LinearSolver
from gpusolve.runtime import clear, seconds_spent_building
from gpusolve.solver.lm import STATUS_OF_CODE
from gpusolve.solver.problem.conditioning import hides_weak_directions
from gpusolve.solver.problem.diagnosis import refuse_start
from gpusolve.solver.problem.options import Options
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.steps import SparseSteps
from gpusolve.solver.problem.summary import HEADING, Iteration, Summary
from gpusolve.status import Status

_MESSAGES = {
    Status.CONVERGED: "The cost reached a minimum.",
    Status.MAX_ITERATIONS: "No minimum was reached yet. Raise max_iterations, or start closer.",
    Status.MAX_TIME: "No minimum was reached in time. Raise max_time.",
    Status.STOPPED: "The callback stopped the solve.",
}
_IGNORED = (
    "The residuals do not change with any parameter here, so nothing was fitted. "
    "Start elsewhere; if a loss cuts every residual off, widen its scale."
)
_WEAK = (
    "The problem is too ill-conditioned for {} in {} precision. Use linear_solver='qr' in mixed precision."
)
_STUCK = (
    "The way downhill leads to where the residuals are not finite, so this may be no minimum. "
    "Give the parameters bounds that keep them finite."
)


class Clock:
    """Wall-clock time, and the same without the waits for compilers."""

    def __init__(self) -> None:
        self._start, self._building = time.perf_counter(), seconds_spent_building()

    def total(self) -> float:
        return time.perf_counter() - self._start

    def running(self) -> float:
        return self.total() - self.compiling()

    def compiling(self) -> float:
        return seconds_spent_building() - self._building


class Minimization:
    def __init__(self, options: Options, clock: Clock) -> None:
        self._options, self._clock = options, clock
        self._history: list[Iteration] = []
        self._times = {"setup": 0.0, "residuals": 0.0, "linear solver": 0.0, "callback": 0.0}

    def run(self, plan: Plan) -> Summary:
        options, name = self._options, plan.name
        status, message = self._iterate(plan, plan.linear, name)
        if status is Status.CONVERGED and (whole := hides_weak_directions(plan)):
            if options.linear_solver == "auto":
                name = "qr"
                status, message = self._iterate(whole, whole.solver(name, "double"), name)
            else:
                status, message = Status.DEGENERATE, _WEAK.format(name, options.precision)
        total, times = self._clock.total(), {"compiling": self._clock.compiling(), **self._times}
        return Summary(
            success=status is Status.CONVERGED,
            status=status,
            message=message,
            initial_cost=self._history[0].cost,
            cost=self._history[-1].cost,
            iterations=len(self._history) - 1,
            linear_solver=name,
            precision=options.precision,
            device=str(plan.device),
            unknowns=plan.unknowns,
            residuals=plan.normal.structure.rows,
            times={**times, "checks": max(total - sum(times.values()), 0), "total": total},
            steps=tuple(self._history),
        )

    def _iterate(self, plan: Plan, linear: LinearSolver, name: str) -> tuple[Status, str]:
        options, steps, done = self._options, SparseSteps(plan, linear), max(len(self._history) - 1, 0)
        rules = options.rules(plan.unknowns, name, done)
        state: Any = None
        halted: Status | None = None
        began = callbacks = 0.0
        linear.restart()
        clear(plan.normal.largest)

        def advance() -> None:
            if state is None:
                steps.judge_start()
            else:
                steps.step(options.forcing(plan.unknowns, name, state["damping"] <= rules.least_damping))

        def should_stop(states: Any) -> bool:
            nonlocal state, halted, began, callbacks
            last, state = state, states[0]
            if last is None:
                if STATUS_OF_CODE.get(state["stop"]) is Status.NUMERICAL_FAILURE:
                    refuse_start(plan.kinds, plan.device)
                began = self._clock.running()
                if self._history:
                    return False
                self._times["setup"] = began
            is_accepted = last is None or bool(state["accepted"] > last["accepted"])
            if not (is_accepted or state["is_venturing"]):
                steps.go_back()
            cost, damping = float(state["cost"]), float(state["damping"])
            self._history.append(
                Iteration(len(self._history), cost, damping, is_accepted, self._clock.total())
            )
            before = time.perf_counter()
            halted = self._tell(steps)
            callbacks += time.perf_counter() - before
            if (
                is_accepted
                and options.gradient_tolerance
                and _largest_gradient(plan, steps) <= options.gradient_tolerance
            ):
                halted = Status.CONVERGED
            return halted is not None

        plan.lm.solve(advance, rules, should_stop=should_stop)
        steps.publish(self._history[-1].accepted or not state["iterations"])
        residuals = steps.stopwatch.read().total * 1e-9
        self._times["residuals"] += residuals
        self._times["callback"] += callbacks
        self._times["linear solver"] += max(self._clock.running() - began - residuals - callbacks, 0)
        status = STATUS_OF_CODE.get(state["stop"])
        return _verdict(plan, state, halted if halted and status is not Status.CONVERGED else status)

    def _tell(self, steps: SparseSteps) -> Status | None:
        """Report the last iteration, and return any reason of the user's to stop."""
        options, iteration = self._options, self._history[-1]
        if options.progress:
            print(*[HEADING][iteration.iteration :], iteration, sep="\n", file=sys.stderr, flush=True)
        if options.callback is not None:
            steps.publish(iteration.accepted)
            if options.callback(iteration):
                return Status.STOPPED
        is_late = options.max_time is not None and self._clock.running() >= options.max_time
        return Status.MAX_TIME if is_late else None


def _largest_gradient(plan: Plan, steps: SparseSteps) -> float:
    """Of the components that are free to move."""
    steps.reduce()
    return float((plan.normal.gradient * (plan.normal.scales > 0)).abs().max()) if plan.unknowns else 0


def _verdict(plan: Plan, state: Any, status: Status | None) -> tuple[Status, str]:
    assert status is not None
    normal = plan.normal
    if status is Status.CONVERGED and state["predicted"] == 0 and state["cost"] > 0 and plan.unknowns:
        normal.gather()
        if not normal.scales.any() and not all(group.constant.all() for group in plan.groups):
            return Status.DEGENERATE, _IGNORED
    if status is Status.NUMERICAL_FAILURE:
        return status, _STUCK
    return status, _MESSAGES[status]
