"""The host's side of Levenberg-Marquardt on a Problem: it starts iterations, and watches them."""

import sys
import time
from typing import Any

from gpusolve.linear import LinearSolver
from gpusolve.runtime import clear, seconds_spent_building
from gpusolve.solver.lm import STATUS_OF_CODE
from gpusolve.solver.problem.diagnosis import refuse_start
from gpusolve.solver.problem.options import Options
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.steps import SparseSteps
from gpusolve.solver.problem.summary import HEADING, Iteration
from gpusolve.status import Status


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


class Descent:
    """The history and the times of one solve, which may take several runs."""

    def __init__(self, options: Options, clock: Clock) -> None:
        self.options, self.clock = options, clock
        self.history: list[Iteration] = []
        self.times = {"setup": 0.0, "residuals": 0.0, "linear solver": 0.0, "callback": 0.0}
        self.found_no_step = False  # the last one was exactly zero

    @property
    def iterations_left(self) -> int:
        return int(self.options.max_iterations) - max(len(self.history) - 1, 0)

    def run(self, plan: Plan, linear: LinearSolver, name: str, iterations: int) -> Status:
        """Iterate from the parameters' values, and give them the best point. `steps` is left there too."""
        options, times, steps = self.options, self.times, SparseSteps(plan, linear)
        self.steps = steps
        damping = self.history[-1].damping if self.history else options.initial_damping
        rules = options.rules(plan.unknowns, name, iterations, damping)
        state: Any = None
        halted: Status | None = None
        is_accepted, began = True, 0.0
        linear.restart()
        clear(plan.normal.largest)

        def advance() -> None:
            if state is None:
                steps.judge()
            else:
                steps.step(options.forcing(plan.unknowns, name, state["damping"] <= rules.least_damping))

        def should_stop(states: Any) -> bool:
            nonlocal state, halted, is_accepted, began
            last, state = state, states[0]
            if last is None:
                if STATUS_OF_CODE.get(state["stop"]) is Status.NUMERICAL_FAILURE:
                    refuse_start(plan.kinds, plan.device)
                began = self.clock.running() - times["callback"]
                if self.history:
                    return False
                times["setup"] = began
            is_accepted = last is None or bool(state["accepted"] > last["accepted"])
            if not (is_accepted or state["is_venturing"]):
                steps.go_back()
            own = self._note(float(state["cost"]), float(state["damping"]), is_accepted, steps)
            halted = next(filter(None, plan.team.collect(own)), None)  # clocks and callbacks differ by rank
            if is_accepted and 0 < options.gradient_tolerance >= _largest_gradient(plan, steps):
                halted = Status.CONVERGED
            return halted is not None

        plan.lm.solve(advance, rules, should_stop=should_stop)
        if state["is_venturing"]:
            steps.go_back()
        steps.publish(is_accepted, is_final=True)
        residuals = steps.stopwatch.read().total * 1e-9
        times["residuals"] += residuals
        times["linear solver"] += max(self.clock.running() - times["callback"] - began - residuals, 0)
        status, self.found_no_step = STATUS_OF_CODE.get(state["stop"]), state["predicted"] == 0
        return halted if halted and status is not Status.CONVERGED else STATUS_OF_CODE[state["stop"]]

    def _note(self, cost: float, damping: float, is_accepted: bool, steps: SparseSteps) -> Status | None:
        """Record and report an iteration, and return any reason of the user's to stop."""
        options, iteration = (
            self.options,
            Iteration(len(self.history), cost, damping, is_accepted, self.clock.total()),
        )
        self.history.append(iteration)
        if options.progress:
            print(*[HEADING][iteration.iteration :], iteration, sep="\n", file=sys.stderr, flush=True)
        if options.callback is not None:
            before = self.clock.running()
            steps.publish(is_accepted)
            asks_to_stop = options.callback(iteration)
            self.times["callback"] += self.clock.running() - before
            if asks_to_stop:
                return Status.STOPPED
        is_late = options.max_time is not None and self.clock.running() >= options.max_time
        return Status.MAX_TIME if is_late else None


def _largest_gradient(plan: Plan, steps: SparseSteps) -> float:
    """Of the components that are free to move."""
    steps.reduce()
    return float((plan.normal.gradient * (plan.normal.scales > 0)).abs().max()) if plan.unknowns else 0
