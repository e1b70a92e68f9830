"""A user's function with its data, and how it becomes kernels."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.optimize.fused import MOST_PARAMETERS, Samples
from gpusolve.optimize.fused.samples import MOST_INPUTS
from gpusolve.optimize.tracing import Data, trace_model
from gpusolve.optimize.tracing.unrolling import nested
from gpusolve.runtime import as_tensor
from gpusolve.solver import TraceError

_CONTAINERS = {list, tuple, dict}
_PLAIN = {np.ndarray, float, int, type(None)}  # these are quicker to tell than a tensor is


def with_spread_parameters(f: Callable[..., Any], parameters: Any, xdata: Any) -> Any:
    return f(xdata, *parameters)


def with_keywords(fun: Callable[..., Any], parameters: Any, args: Any, kwargs: Any) -> Any:
    return fun(parameters, *args, **kwargs)


def leaves(values: Iterable[Any]) -> list[Any]:
    """These values, with those within lists, tuples and dictionaries in their place."""
    found = []
    for value in values:
        if type(value) in _CONTAINERS:
            found += leaves(value.values() if type(value) is dict else value)
        else:
            found.append(value)
    return found


def home_among(*values: Any) -> torch.device | None:
    """Where the tensors lie, a GPU before the CPU; None if there are none."""
    homes = [
        each.device for each in leaves(values) if type(each) not in _PLAIN and isinstance(each, torch.Tensor)
    ]
    return max(homes, key=lambda home: home.type != "cpu") if homes else None


def has_tracked(*values: Any) -> bool:
    """Whether any tensor among them requires a gradient, in whatever mode autograd is."""
    return any(getattr(each, "requires_grad", False) for each in leaves(values))


def shared(value: Any) -> Any:
    """An array of real numbers as the Data of all items. Integers may be indices, and stay as they are."""
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return Data(value[None], is_tensor=True)
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return Data(as_tensor(value, "An argument")[None])
    return value


def are_matched(result: tuple[int, ...], observed: tuple[int, ...]) -> bool:
    """Whether a result of this shape predicts these observations, once both are flattened."""
    sizes = math.prod(result), math.prod(observed)
    return 1 in sizes or result == observed or (sizes[0] == sizes[1] and 1 in (len(result), len(observed)))


class Task(NamedTuple):
    """The residuals are (adapter(function, parameters, *arguments) - observed) / sigma, flattened."""

    adapter: Callable[..., Any]
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    home: torch.device | None  # of the results
    observed: Any = None
    sigma: Any = None
    whitening: Callable[[np.ndarray], np.ndarray] | None = None  # in sigma's place, for correlated errors

    @property
    def size(self) -> int:
        """A guess at the number of residuals, without a call."""
        if self.observed is not None:
            return math.prod(self.observed.shape)
        arrays = [each for each in leaves(self.arguments) if isinstance(each, np.ndarray | torch.Tensor)]
        return max([math.prod(each.shape) for each in arrays], default=0)

    def as_rows(self) -> tuple[Any, Any]:
        """A single fit's observed and sigma, as tensors of one row each."""
        observed, sigma = (
            None if part is None else as_tensor(part, "ydata").reshape(1, -1)
            for part in (self.observed, self.sigma)
        )
        return observed, sigma

    def traced(self, n: int, precision: str) -> Samples | None:
        """For a single fit; None if the function has to be called as it is."""
        if self.whitening:
            return None
        observed, sigma = self.as_rows()
        task = self._replace(arguments=nested(shared, self.arguments), observed=observed, sigma=sigma)
        samples = task.traced_for_items(n, precision)
        if samples and (
            len(samples.model.shape) < 2
            if observed is None
            else are_matched(samples.model.shape, self.observed.shape)
        ):
            return samples
        return None

    def traced_for_items(self, n: int, precision: str) -> Samples | None:
        """For a task whose arrays are Data, and whose observed and sigma have a row for each item, or one."""
        adapter, function, observed = self.adapter, self.function, self.observed
        if n > MOST_PARAMETERS:
            return None
        try:
            model = trace_model(lambda *arguments: adapter(function, *arguments), n, self.arguments)
        except TraceError:
            return None
        m = model.size * model.samples
        if observed is not None and m != observed.shape[1]:
            if m == 1:
                model = model._replace(samples=observed.shape[1], strides=(0, 1))
            elif observed.shape[1] == 1:
                observed = observed.expand(-1, m)
            else:
                return None  # the plain call names the mismatch
        return (
            Samples(model, n, observed, self.sigma, precision) if len(model.inputs) <= MOST_INPUTS else None
        )
