"""Turns a vectorised function into a kernel for one sample, and the arrays that the kernel reads.

`effects` first reads the function's bytecode, to see that it may be given stand-ins. It then runs on
`stand_ins`, which record `expressions` of whole arrays. Nothing says which axes hold the samples until the
result is known: `lowering` then asks the result for the elements of one output, a question that passes down
to the arrays as strided `windows`. The answer is a scalar graph of `gpusolve.solver.tracing`.
"""

from gpusolve.optimize.tracing.model import Data, Model, trace_model

__all__ = ["Data", "Model", "trace_model"]
