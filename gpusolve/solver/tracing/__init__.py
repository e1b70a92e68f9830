"""Turns a Python residual into C++ with exact derivatives.

The function runs on stand-ins (`values`), whose arithmetic builds a `graph` of scalar operations.
`derivatives` extends the graph with the Jacobian, and `source` writes it out.
"""

from gpusolve.solver.tracing import torch_functions  # noqa: F401  (it fills the tables of `values`)
from gpusolve.solver.tracing.numpy_functions import where
from gpusolve.solver.tracing.refusals import TraceError
from gpusolve.solver.tracing.tracer import Argument, Traced, plus_source, trace, unchanging

__all__ = ["Argument", "TraceError", "Traced", "plus_source", "trace", "unchanging", "where"]
