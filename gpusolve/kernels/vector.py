"""The element-wise kernels of the mixed-precision linear solvers.

Each takes NumPy arrays or tensors of one shape, in any stride. On contiguous tensors, each is a single
launch and so can be recorded in a `Replay`.
"""

import numpy as np
import torch

from gpusolve.kernels.operands import Operand, address_of, check_pair, dtype_of, readable, writable
from gpusolve.runtime import (
    CPU,
    FLOATS,
    Array,
    as_tensor,
    choose_device,
    constant,
    home_of,
    if_out_of_memory,
    load,
)
from gpusolve.runtime.pages import empty

_PER_THREAD = constant("runtime/streaming.h", "kStreamedPerThread")


def _run(kernel: str, **operands: Operand) -> None:
    """Launch a kernel that writes the first operand. One that is not contiguous goes through a copy."""
    (written_name, written), *others = operands.items()
    for name, read in others:
        check_pair(written, written_name, read, name)
    device = choose_device(None, [home_of(written)], gains_from_gpu=False)
    tensors = [as_tensor(x, name).to(device).resolve_neg().contiguous() for name, x in operands.items()]
    result, count = tensors[0], tensors[0].numel()
    launch = getattr(load("kernels/vector.h", device, Real=result.dtype), kernel)
    launch(-(-count // _PER_THREAD), count, *tensors)
    if isinstance(written, np.ndarray):
        if result.data_ptr() != address_of(written):
            np.copyto(written, result.cpu().numpy())
    elif result is written:
        torch.autograd.graph.increment_version(written)
    else:
        written.copy_(result)


def _convert(x: Array, out: Array, source: torch.dtype, target: torch.dtype) -> Array:
    x = readable(x, "x", source)
    if out is None:
        home = home_of(x)
        out = empty(x.shape, target, home or CPU)
        out = out if home else out.numpy()
    _run("convert", out=writable(out, "out", target), x=x)
    return out


@if_out_of_memory("Convert a part of x at a time, or pass out.")
def fp64_to_fp32(x: Array, out: Array = None) -> Array:
    """`x` rounded to the nearest FP32 numbers, in `out` if that is given."""
    return _convert(x, out, torch.float64, torch.float32)


@if_out_of_memory("Convert a part of x at a time, or pass out.")
def fp32_to_fp64(x: Array, out: Array = None) -> Array:
    """`x` as FP64, in `out` if that is given."""
    return _convert(x, out, torch.float32, torch.float64)


def set_zero(x: Array) -> None:
    """x = 0 in place, for FP32 or FP64."""
    _run("set_zero", x=writable(x, "x", *FLOATS))


def dsxpy(x: Array, y: Array) -> None:
    """x += y in place, for FP64 `x` and FP32 `y`: adds a correction to a refined solution."""
    _run("dsxpy", x=writable(x, "x", torch.float64), y=readable(y, "y", torch.float32))


def dtdxpy(y: Array, d: Array, x: Array) -> None:
    """y += d * d * x in place, all FP32 or all FP64: the damping term of the normal equations."""
    dtype = dtype_of(writable(y, "y", *FLOATS))
    _run("dtdxpy", y=y, d=readable(d, "d", dtype), x=readable(x, "x", dtype))
