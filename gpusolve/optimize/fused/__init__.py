"""Fits of a traced function, in kernels that evaluate, differentiate and step."""

from gpusolve.optimize.fused.samples import MOST_PARAMETERS, Samples
from gpusolve.optimize.fused.solve import solve

__all__ = ["MOST_PARAMETERS", "Samples", "solve"]
