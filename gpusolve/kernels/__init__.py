"""Kernels that memory bandwidth bounds: vector updates, permutation and the quaternion transform."""

from gpusolve.kernels.permutation import permute
from gpusolve.kernels.transform import transform_points
from gpusolve.kernels.vector import dsxpy, dtdxpy, fp32_to_fp64, fp64_to_fp32, set_zero

__all__ = ["dsxpy", "dtdxpy", "fp32_to_fp64", "fp64_to_fp32", "permute", "set_zero", "transform_points"]
