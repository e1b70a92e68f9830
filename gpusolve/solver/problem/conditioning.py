"""Whether normal equations kept enough digits for their minimum to be the problem's."""

import math

from gpusolve.linear import SOLVED, DirectSolver, spectrum
from gpusolve.runtime import record
from gpusolve.solver.problem.plan import SMALL, Plan
from gpusolve.solver.problem.steps import SparseSteps

# The least curvature, on a unit diagonal, of which J^T J keeps a few digits.
_LEAST_CURVATURE = {"single": 1e-6, "mixed": 1e-13, "double": 1e-13}
_LARGEST_DENSE = 2000  # unknowns
_MOST_JACOBIAN_ENTRIES = 1 << 28


def set_damping(plan: Plan, damping: float) -> None:
    plan.lm.states.write(record("StepState", damping=damping))


def fits_densely(plan: Plan) -> bool:
    return 0 < plan.unknowns * plan.normal.structure.total_rows <= _MOST_JACOBIAN_ENTRIES


def hides_weak_directions(steps: SparseSteps) -> Plan | None:
    """If the residuals see directions that the plan's solver cannot, a plan on which QR can go on.

    Directions that the residuals do not see at all, such as a free gauge, do no harm. Telling the two
    apart takes a dense Jacobian, so large problems are not checked.
    """
    plan = steps.plan
    is_affordable = plan.unknowns <= (_LARGEST_DENSE if plan.name == "cholesky" else SMALL)
    is_exact = plan.name == "qr" and plan.precision != "single"
    if is_exact or not (is_affordable and fits_densely(plan)):
        return None
    least = _LEAST_CURVATURE[plan.precision]
    if plan.normal.structure.eliminated.number:
        plan = Plan(plan.groups, plan.kinds, "cholesky", "double", plan.device, plan.team)
        steps = SparseSteps(plan, plan.linear)
        steps.linearize()
    # The matrix less the least curvature is definite just if no direction is weaker than that.
    factor = plan.linear if isinstance(plan.linear, DirectSolver) else plan.solver("cholesky", "double")
    set_damping(plan, -least)
    steps.reduce()
    factor.prepare()
    factor.solve(0)
    if plan.team.agreed(factor.outcomes.item() == SOLVED and math.isfinite(factor.solution.sum())):
        return None
    return plan if (spectrum(plan.normal).values ** 2 < least).any() else None
