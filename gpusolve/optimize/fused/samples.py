"""A traced function with its data, as `csrc/optimize/samples.h` reads them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from gpusolve.optimize.settings import Settings, rules_for
from gpusolve.optimize.tracing import Model
from gpusolve.runtime import C_TYPES, FLOATS, DeviceLike, choose_device, constant, load, record, send
from gpusolve.runtime.pages import empty

MOST_PARAMETERS = 32  # beyond, a thread's matrices take too much memory
MOST_INPUTS = constant("optimize/samples.h", "kMostInputs")


def rows_of(tensor: Any, rows: slice | torch.Tensor) -> Any:
    """Of an array with one row for each item; one that is shared or absent stays as it is."""
    if tensor is None or len(tensor) == 1:
        return tensor
    return tensor[rows if isinstance(rows, slice) else rows.to(tensor.device)]


def _has_neighbours(tensor: torch.Tensor) -> bool:
    return tensor.stride(-1) == 1 or tensor.shape[-1] == 1


def is_placed(tensor: torch.Tensor, device: torch.device) -> bool:
    return tensor.device == device and tensor.dtype in FLOATS and _has_neighbours(tensor)


def placed(tensor: Any, device: torch.device) -> Any:
    """On the device, in FP32 or FP64, with neighbours along the last axis side by side."""
    if tensor is None:
        return None
    tensor = tensor.detach()
    if tensor.device != device:
        tensor = send(tensor if tensor.dtype != torch.bfloat16 else tensor.float(), device)
    if tensor.dtype not in FLOATS:
        tensor = tensor.to(torch.float32 if tensor.itemsize <= 2 else torch.float64)
    return tensor if _has_neighbours(tensor) else tensor.contiguous()


def source(tensor: torch.Tensor | None) -> tuple[int, ...]:
    """The members of the record Source."""
    if tensor is None:
        return ()
    return tensor.data_ptr(), tensor.stride(0) * (len(tensor) > 1), tensor.stride(1)


class Samples(NamedTuple):
    """The residuals are (model - observed) / sigma. Those two are (items or 1, m or 1), or None."""

    model: Model
    parameters: int
    observed: torch.Tensor | None
    sigma: torch.Tensor | None
    precision: str

    @property
    def residual_count(self) -> int:
        return self.model.size * self.model.samples

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [each for each in (*self.model.inputs, self.observed, self.sigma) if each is not None]

    def map(self, change: Callable[[Any], Any]) -> "Samples":
        model = self.model._replace(inputs=tuple(map(change, self.model.inputs)))
        return self._replace(model=model, observed=change(self.observed), sigma=change(self.sigma))

    def only(self, rows: slice | torch.Tensor) -> "Samples":
        return self.map(lambda tensor: rows_of(tensor, rows))

    def on(self, device: torch.device) -> "Samples":
        return self.map(lambda tensor: placed(tensor, device))

    def device_for(self, asked: DeviceLike, home: torch.device | None, gains_from_gpu: bool) -> torch.device:
        """A function's own tensors on a GPU take the fit there."""
        on_gpus = [each.device for each in self.tensors if not each.is_cpu]
        return choose_device(asked, on_gpus or [home], gains_from_gpu)

    def macros(self, settings: Settings) -> dict[str, Any]:
        """This and `record` need the samples to be `on` their device."""
        model, observed, sigma = self.model, self.observed, self.sigma
        inputs, first = [], self.parameters
        for index, tensor in enumerate(model.inputs):
            _, width, length = tensor.shape
            inputs.append(f"INPUT({index}, {first}, {width}, {C_TYPES[tensor.dtype]}, {int(length > 1)})")
            first += width
        return {
            "RESIDUAL": model.source,
            "Real": torch.float32 if self.precision == "single" else torch.float64,
            "INPUTS": " ".join(inputs),
            "Observed": torch.float64 if observed is None else observed.dtype,
            "Sigma": torch.float64 if sigma is None else sigma.dtype,
            "kHasObserved": int(observed is not None),
            "kSigmas": 0 if sigma is None else 1 + (sigma.shape[1] > 1),
            "kIsRobust": int(settings.loss != "linear"),
            "kSampleStride": model.strides[1] if model.samples > 1 else 1,
        }

    def record(self) -> Any:
        return record(
            "Samples",
            count=self.model.samples,
            output_stride=self.model.strides[0],
            observed=source(self.observed),
            sigma=source(self.sigma),
            inputs=tuple(map(source, self.model.inputs)),
        )

    def tabulate(self, x: torch.Tensor, settings: Settings, with_jacobian: bool) -> tuple[torch.Tensor, Any]:
        """At x (items, n): the residuals, and (items, n + 1, m) with [J r] as the loss weights it."""
        residuals = empty((len(x), self.residual_count), x.dtype, x.device)
        columns = (
            empty((len(x), self.parameters + 1, self.residual_count), x.dtype, x.device)
            if with_jacobian
            else 0
        )
        load("optimize/tables.h", x.device, **self.macros(settings)).tabulate(
            len(x) * self.model.samples,
            rules_for(settings, 0),
            self.record(),
            len(x),
            x.contiguous(),
            residuals,
            columns,
        )
        return residuals, columns
