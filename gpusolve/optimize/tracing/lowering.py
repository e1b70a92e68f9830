"""From an expression to the scalar graph of one sample, with as few outputs as will do."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import torch

from gpusolve.optimize.tracing.evaluation import evaluated
from gpusolve.optimize.tracing.expressions import MOST_UNROLLED, Expression, Reader
from gpusolve.optimize.tracing.windows import Varies
from gpusolve.solver.tracing.graph import GraphTooLarge, Node, in_order, remembered


class Lowered(NamedTuple):
    outputs: tuple[Node, ...]
    order: tuple[int, ...]  # the leaf of each row of the inputs
    samples: int
    strides: tuple[int, int]  # between outputs and between samples, in the flattened result

    def evaluate(self, parameters: torch.Tensor, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """From parameters (items, count) to the flattened results (items, outputs * samples)."""
        tensors = [parameters[:, :, None], *inputs]
        rows = [row for tensor in tensors for row in tensor.to(parameters.device, torch.float64).unbind(1)]
        leaves = dict(zip((*range(parameters.shape[1]), *self.order), rows, strict=True))
        values = evaluated(self.outputs, leaves, parameters.device)
        values = [value.expand(len(parameters), self.samples) for value in values]
        if len(values) == 1:
            return values[0]
        return torch.stack(values, 2 if self.strides[0] == 1 else 1).flatten(1)


def lowered(expression: Expression, reader: Reader) -> tuple[Lowered, tuple[torch.Tensor, ...]]:
    """Also the inputs. Every element starts as a sample, and axes whose formula varies become outputs."""
    size, outputs_lead = 1, True
    while size <= MOST_UNROLLED:
        samples = reader.samples = expression.size // size
        strides = (samples, 1) if outputs_lead else (1, size)
        runs = ((samples, strides[1]),) if samples > 1 else ()
        try:
            outputs = tuple([reader.node(expression, (k * strides[0], runs)) for k in range(size)])
        except Varies as error:
            counts = [count for count, _ in error.runs]
            varying = [at for at, (_, stride) in enumerate(error.runs) if stride]
            leading, trailing = prod(counts[: varying[-1] + 1]), prod(counts[varying[0] :])
            if size == 1:
                outputs_lead = leading <= trailing
            size *= leading if outputs_lead else trailing
        else:
            order, inputs = reader.inputs.gathered(_rows_read(outputs, reader.inputs.count))
            return Lowered(outputs, order, samples, strides), inputs
        finally:
            reader.samples = 1
    raise GraphTooLarge


@remembered
def _rows_read(outputs: tuple[Node, ...], count: int) -> list[int]:
    return sorted(n.index for n in in_order(outputs) if n.operation == "input" and n.index >= count)


def computed(expression: Expression, reader: Reader) -> torch.Tensor:
    """The values (items or 1, *shape) of an expression that reads no parameter."""
    found, inputs = lowered(expression, reader)
    items = np.broadcast_shapes((1,), *(tensor.shape[:1] for tensor in inputs))
    device = next((tensor.device for tensor in inputs if not tensor.is_cpu), "cpu")
    return found.evaluate(torch.empty(*items, 0, device=device), inputs).reshape(*items, *expression.shape)
