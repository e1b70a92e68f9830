"""Fits that call the user's function as it is, from a loop on the host."""

from gpusolve.optimize.called.derivatives import ComplexStep, Differences, Given
from gpusolve.optimize.called.descent import Descent, Watcher
from gpusolve.optimize.called.function import OUT_OF_DOMAIN, Function, Spread
from gpusolve.optimize.called.solve import solve
from gpusolve.optimize.called.sparsity import Sparsity

__all__ = [
    "OUT_OF_DOMAIN",
    "ComplexStep",
    "Descent",
    "Differences",
    "Function",
    "Given",
    "Sparsity",
    "Spread",
    "Watcher",
    "solve",
]
