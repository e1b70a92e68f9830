"""Solvers for damped normal equations: batches of small dense ones, and large block-sparse ones."""

from gpusolve.linear.dense import DampedSystem, make_dense_solver
from gpusolve.linear.direct import DirectSolver
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.probation import Probation
from gpusolve.linear.qr import spectrum
from gpusolve.linear.selection import is_cheap_to_factor, make_solver, ordering_for
from gpusolve.linear.shared_normal import SharedNormalEquations
from gpusolve.linear.structure import Columns, Nodes, Rows, Structure
from gpusolve.linear.system import SOLVED, LinearSolver

__all__ = [
    "SOLVED",
    "Columns",
    "DampedSystem",
    "DirectSolver",
    "LinearSolver",
    "Nodes",
    "NormalEquations",
    "Probation",
    "Rows",
    "SharedNormalEquations",
    "Structure",
    "is_cheap_to_factor",
    "make_dense_solver",
    "make_solver",
    "ordering_for",
    "spectrum",
]
