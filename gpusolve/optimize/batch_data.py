"""Tells the arrays that a batch shares from those with a part for each item, and flattens the items."""

import math
from typing import Any

import numpy as np
import torch

from gpusolve.optimize import checks
from gpusolve.optimize.task import leaves
from gpusolve.optimize.tracing import Data
from gpusolve.optimize.tracing.capture import numbers
from gpusolve.optimize.tracing.unrolling import nested
from gpusolve.runtime import as_tensor

Shape = tuple[int, ...]


def is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiub")


def _spans(shape: Shape, batch: Shape) -> bool:
    return len(shape) >= len(batch) and all(
        size in (1, whole) for size, whole in zip(shape, batch, strict=False)
    )


def by_item(tensor: torch.Tensor, batch: Shape) -> torch.Tensor:
    """(items or 1, ...) from a tensor whose leading axes broadcast to the batch."""
    own = tensor.shape[len(batch) :]
    for axis in range(len(batch)):
        if tensor.stride(axis) == 0 and tensor.shape[axis]:
            tensor = tensor.narrow(axis, 0, 1)
    if math.prod(tensor.shape[: len(batch)]) == 1:
        return tensor.reshape(1, *own)
    return tensor.expand(*batch, *own).reshape(math.prod(batch), *own)


def rows_by_item(values: Any, name: str, batch: Shape, length: int) -> torch.Tensor:
    """(items or 1, length or 1) from anything that broadcasts to (*batch, length)."""
    tensor, whole = numbers(values, name), (*batch, length)
    padded = tensor[(None,) * (len(whole) - tensor.ndim)]
    if padded.ndim > len(whole) or not _spans(padded.shape, whole):
        raise ValueError(f"{name} must broadcast to shape {whole}, but has shape {tuple(tensor.shape)}.")
    return by_item(padded, batch)


def limits_by_item(bounds: Any, batch: Shape, n: int, device: torch.device) -> tuple[Any, Any]:
    if bounds is checks.UNBOUNDED:
        return None, None
    lower, upper = (
        rows_by_item(side, "Each side of bounds", batch, n).to(device, torch.float64).expand(-1, n)
        for side in checks.sides_of(bounds)
    )
    checks.check_order(lower, upper)
    return lower, upper


def _data(value: Any, name: str, batch: Shape | None) -> Data:
    tensor = numbers(value, name)
    return Data(tensor[None] if batch is None else by_item(tensor, batch), isinstance(value, torch.Tensor))


def as_arrays(xdata: Any, ydata_shape: Shape) -> Any:
    """Lists of numbers or of the items' arrays, and tables that are shaped like the data, become arrays."""
    if type(xdata) in (list, tuple):
        is_by_item = type(xdata) is list and {np.shape(each) for each in xdata} == {ydata_shape[1:]} != {()}
        if is_by_item and isinstance(xdata[0], torch.Tensor):
            return torch.stack(xdata)
        if is_by_item or not any(hasattr(each, "shape") and each.shape for each in xdata):
            return checks.real_array(xdata, "xdata")
        return type(xdata)(as_arrays(each, ydata_shape) for each in xdata)
    is_table = not is_array(xdata) and getattr(xdata, "shape", None) in (ydata_shape, ydata_shape[-1:])
    return checks.real_array(xdata, "xdata") if is_table else xdata


def predictors(xdata: Any, batch: Shape, count: int, is_shared: bool = False) -> Any:
    """An array is the items' own if it starts with the batch's shape, and the rest can hold the samples."""

    def one(value: Any) -> Any:
        if not is_array(value):
            return value
        own = math.prod(value.shape[len(batch) :])
        is_per_item = value.ndim > len(batch) and _spans(value.shape, batch) and own % count == 0
        data = _data(value, "xdata", batch if is_per_item and not is_shared else None)
        is_plain = data.values.is_floating_point() and len(data.values) > 1
        return data if is_plain else data._replace(values=data.values.double())

    return nested(one, xdata)


def refuse_ambiguity(shape: Shape) -> ValueError:
    return ValueError(
        f"An array in args has shape {shape}, and {shape[0]} could be the number of items or a length within "
        "one. Write array[None] if the items share it, or array[:, None] if it has a row for each."
    )


def arguments(args: tuple[Any, ...], batch: Shape, is_shared: bool = False) -> tuple[Any, ...]:
    """An array belongs to the items if it starts with the batch's shape, or with ones in its place."""
    rank = len(batch)
    owns = [tuple(a.shape[rank:]) for a in leaves(args) if is_array(a) and tuple(a.shape[:rank]) == batch]

    def one(value: Any) -> Any:
        if not is_array(value):
            return value
        shape = tuple(value.shape)
        if is_shared:
            return _data(value, "args", None)
        is_per_item = shape[:rank] == batch or (len(shape) > rank and _spans(shape, batch))
        could_be_shared = rank == 1 and shape[:1] == batch != (1,) and shape[1:2] != (1,)
        if could_be_shared and batch[0] not in shape[1:] and any(batch[0] in own for own in owns):
            raise refuse_ambiguity(shape)
        data = _data(value, "args", batch if is_per_item else None)
        if data.values.is_floating_point() or len(data.values) > 1:
            return data
        return value[(0,) * rank] if is_per_item else value  # shared integers may be indices

    return nested(one, args)


def without_missing_x(observed: torch.Tensor, xdata: Any) -> torch.Tensor:
    """A sample with NaN in any predictor gets NaN for its observation."""
    count = observed.shape[1]
    for values in (each.values.detach() for each in leaves([xdata]) if isinstance(each, Data)):
        if values.is_floating_point() and values[0].numel() % count == 0 and values.sum().isnan():
            is_by_row = values.shape[-1] != count and values.shape[1] == count
            is_nan = (
                (values.movedim(1, -1) if is_by_row else values)
                .isnan()
                .reshape(len(values), -1, count)
                .any(1)
            )
            observed = torch.where(is_nan.to(observed.device), torch.nan, as_tensor(observed, "ydata"))
    return observed
