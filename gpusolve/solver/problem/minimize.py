"""One solve of a Problem: the descent, the checks on where it ended, and the verdict."""

from contextlib import suppress

import numpy as np

from gpusolve.solver.problem.conditioning import hides_weak_directions
from gpusolve.solver.problem.descent import Clock, Descent
from gpusolve.solver.problem.options import Options
from gpusolve.solver.problem.plan import SMALL, Plan
from gpusolve.solver.problem.saddles import column_scales, nudged
from gpusolve.solver.problem.summary import Summary
from gpusolve.status import Status

# When the conditioning of a small problem is checked, if it is slow to converge.
_FIRST_CHECK, _CHECK_SPACING = 25, 4
_LEAST_GAIN = 1e-6  # of the cost, for a nudged start to count as better

_MESSAGES = {
    Status.CONVERGED: "The cost reached a minimum.",
    Status.MAX_ITERATIONS: "No minimum was reached yet. Raise max_iterations, or start closer.",
    Status.MAX_TIME: "No minimum was reached in time. Raise max_time.",
    Status.STOPPED: "The callback stopped the solve.",
    Status.DEGENERATE: "The problem is too ill-conditioned for this solver. Use 'qr' in mixed precision.",
    Status.NUMERICAL_FAILURE: (
        "No step lowers the cost, but this may be no minimum: the residuals stop being finite here, or a "
        "parameter has run off to where it has no effect. Give bounds, or start closer."
    ),
}
_IGNORED = (
    "The residuals do not change with any parameter here, so nothing was fitted. "
    "Start elsewhere; if a loss cuts every residual off, widen its scale."
)


def _converge(plan: Plan, descent: Descent) -> tuple[Status, str]:
    """Returns the status, and the linear solver that ran last."""
    is_automatic = descent.options.linear_solver == "auto"
    stretch = _FIRST_CHECK if is_automatic and plan.unknowns <= SMALL else descent.iterations_left
    while True:
        status = descent.run(plan, plan.linear, plan.name, min(stretch, descent.iterations_left))
        goes_on = status is Status.MAX_ITERATIONS and descent.iterations_left > 0
        if (goes_on or status is Status.CONVERGED) and (whole := hides_weak_directions(descent.steps)):
            if not is_automatic:
                return Status.DEGENERATE, plan.name
            return descent.run(whole, whole.solver("qr", "double"), "qr", descent.iterations_left), "qr"
        if not goes_on:
            return status, plan.last_used
        stretch *= _CHECK_SPACING


def _leave_saddle(plan: Plan, descent: Descent, scales: np.ndarray) -> tuple[Status, str] | None:
    """Nudge the parameters that have no effect here, solve again, and keep the result if it is better."""
    reached, starts = {group: group.stored for group in plan.groups}, nudged(descent.steps.plan, scales)
    if not starts:
        return None
    quiet = descent.options._replace(max_iterations=descent.iterations_left, callback=None, progress=False)
    retry, last = Descent(quiet, descent.clock), descent.history[-1]
    for group, start in starts.items():
        group.stored = start
    try:
        with suppress(ValueError):  # the nudged start need not be finite
            outcome = _converge(plan, retry)
            if retry.history[-1].cost < (1 - _LEAST_GAIN) * last.cost:
                reached.clear()
                descent.history += [
                    step._replace(iteration=last.iteration + step.iteration, cost=min(step.cost, last.cost))
                    for step in retry.history[1:]
                ]
                return outcome
        return None
    finally:
        for group, values in reached.items():
            group.stored = values


def minimize(plan: Plan, options: Options, clock: Clock) -> Summary:
    descent = Descent(options, clock)
    status, name = _converge(plan, descent)
    message = None
    may_nudge = plan.unknowns <= SMALL and descent.iterations_left
    is_at_rest = status is Status.CONVERGED and descent.history[-1].cost > 0 and plan.unknowns
    if is_at_rest and (may_nudge or descent.found_no_step):
        scales = column_scales(descent.steps.plan)
        if may_nudge and not scales.all() and (outcome := _leave_saddle(plan, descent, scales)):
            status, name = outcome
        elif descent.found_no_step and not scales.any():
            status, message = Status.DEGENERATE, _IGNORED
    total, times = clock.total(), {"compiling": clock.compiling(), **descent.times}
    return Summary(
        success=status is Status.CONVERGED,
        status=status,
        message=message or _MESSAGES[status],
        initial_cost=descent.history[0].cost,
        cost=descent.history[-1].cost,
        iterations=len(descent.history) - 1,
        linear_solver=name,
        precision=options.precision,
        device=str(plan.device),
        unknowns=plan.unknowns,
        residuals=plan.normal.structure.total_rows,
        times={**times, "checks": max(total - sum(times.values()), 0), "total": total},
        steps=tuple(descent.history),
    )
