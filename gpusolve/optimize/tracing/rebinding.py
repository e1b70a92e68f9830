"""`y += traced`, where y is a real array, such as np.zeros(n).

The array cannot hold the result. But Python binds the name to whatever the operator returns, which comes to
the same if nothing else refers to the array or its memory.
"""

import dis
import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing.capture import current, refuse, with_items
from gpusolve.optimize.tracing.expressions import Expression
from gpusolve.optimize.tracing.shapes import broadcast_to
from gpusolve.solver.tracing import refusals

TORCH_UPDATES = {
    spelling: name for name in ("add", "sub", "mul", "div") for spelling in (f"{name}_", f"__i{name}__")
}


class _Probe:
    """Counts references at the same point of the call as a stand-in does."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> int:
        return sys.getrefcount(inputs[0])

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> int:
        return sys.getrefcount(arguments[0])


@cache
def _references_when_unshared(is_tensor: bool) -> int:
    target: Any = torch.zeros(1, device="cpu") if is_tensor else np.zeros(1)
    target += _Probe()
    return target


def _owns_memory(target: Any) -> bool:
    if type(target) is torch.Tensor:  # inference mode keeps no track of views, and NumPy pins a storage
        is_base = target._base is None and not target.is_inference()
        return is_base and target.is_floating_point() and target.untyped_storage().resizable()
    return type(target) is np.ndarray and target.base is None and target.dtype.kind in "fO"


def updated(operation: Callable[..., Expression], operands: Any, references: int, caller: FrameType) -> Any:
    """`references` are those to the first operand, the target."""
    target, is_tensor = operands[0], torch.is_tensor(operands[0])
    is_operator = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "BINARY_OP"
    if not (is_operator and _owns_memory(target) and references == _references_when_unshared(is_tensor)):
        raise refuse(refusals.STORE)
    if target.dtype == object:
        old = target
    elif (is_tensor and target.requires_grad) or target.any():
        old = current().stored(with_items(target))
    else:
        old = broadcast_to(0.0, target.shape)  # so the kernel need not read zeros
    return broadcast_to(operation(old, *operands[1:]), target.shape)
