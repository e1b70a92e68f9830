"""Batched solvers for the damped normal equations."""

from gpusolve.linear.cg import ConjugateGradients
from gpusolve.linear.cholesky import Cholesky
from gpusolve.linear.refinement import Refined, Rounded
from gpusolve.linear.system import DampedSystem, LinearSolver, SolverFactory

__all__ = ["DampedSystem", "LinearSolver", "make_solver"]

_FACTORIES: dict[str, SolverFactory] = {"auto": Cholesky, "cholesky": Cholesky, "cg": ConjugateGradients}


def make_solver(system: DampedSystem, name: str, precision: str) -> LinearSolver:
    """The named solver for an FP64 system, working in the given precision."""
    factory = _FACTORIES[name]
    if precision == "double":
        return factory(system)
    return Refined(system, factory) if precision == "mixed" else Rounded(system, factory)
