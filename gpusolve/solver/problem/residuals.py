"""Arrays of residual blocks that share a function."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from gpusolve.runtime import Array, DeviceLike, choose_device, constant, home_of, load, record, to_home
from gpusolve.solver.manifolds import Element
from gpusolve.solver.problem.parameters import Parameters, Selection
from gpusolve.solver.problem.stored import Stored, snapshot
from gpusolve.solver.problem.weighting import Information, Losses
from gpusolve.solver.tracing import Argument, trace

LEAST_ROWS_FOR_THE_GPU = 6000
_MOST_ARGUMENTS = constant("solver/residuals.h", "kMostArguments")


class Operand(NamedTuple):
    """One argument: data with a row for each block or one for all, or else indices into `parameters`."""

    argument: Argument
    stored: Stored
    parameters: Parameters | None
    home: torch.device | None

    @property
    def rows(self) -> int:
        return self.stored.tensor.shape[0]


def _operand(value: Any, name: str) -> Operand:
    if isinstance(value, Parameters):
        value = value[:]
    if isinstance(value, Selection):
        group = value.parameters
        argument = Argument((group.manifold.stored_size,), group.manifold, True)
        return Operand(argument, Stored(np.atleast_1d(value.indices(name))), group, group.home)
    if isinstance(value, Element):
        rows, size = snapshot(value.values, name), value.manifold.stored_size
        if rows.ndim > 2:
            raise ValueError(
                f"{name} must have one element for each block, not the shape {tuple(rows.shape)}."
            )
        return Operand(
            Argument((size,), value.manifold, False), Stored(rows.view(-1, size)), None, value.home
        )
    rows = snapshot(value, name)
    rows = rows if rows.ndim else rows[None]
    return Operand(Argument(tuple(rows.shape[1:]), None, False), Stored(rows), None, home_of(value))


@lru_cache(256)
def _argument_types(arguments: tuple[Argument, ...]) -> str:
    types, inputs, columns = [], 0, 0
    for position, (shape, manifold, is_parameter) in enumerate(arguments):
        size, tangent = math.prod(shape), manifold.tangent_size if manifold and is_parameter else 0
        types.append(f"Argument<{position}, {inputs}, {size}, {columns}, {tangent}>")
        inputs, columns = inputs + size, columns + tangent
    return ", ".join(types)


class Residuals:
    """Blocks of one function, from `Problem.add_residuals`. Changing their data compiles nothing."""

    def __init__(
        self, function: Callable[..., Any], values: Sequence[Any], loss: Any, information: Any
    ) -> None:
        if not callable(function):
            raise ValueError(f"function must be callable, not {function!r}.")
        if len(values) > _MOST_ARGUMENTS:
            raise ValueError(
                f"A residual takes at most {_MOST_ARGUMENTS} arguments. Join some into one array."
            )
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)
        self.operands = [_operand(value, self.argument_name(at)) for at, value in enumerate(values)]
        if not self.uses:
            raise ValueError(f"{self.name} is given no parameter blocks, such as parameters[indices].")
        has_single_blocks = all(indices.tensor.shape == (1,) for _, indices in self.uses)
        self._count = next((operand.rows for operand in self.operands if operand.rows != 1), 1)
        for at, operand in enumerate(self.operands):
            self._check_rows(at, operand)
            if operand.parameters is not None and operand.rows != self._count:
                self.operands[at] = operand._replace(stored=Stored(operand.stored.tensor.repeat(self._count)))
        self.retrace()
        if has_single_blocks and self.size == len(self) > 1:
            self._refuse_a_vector_taken_for_blocks()
        self.loss, self.information = loss, information

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self)} residual blocks of {self.name}>"

    def argument_name(self, position: int) -> str:
        code = getattr(self.function, "__code__", None)
        names = code.co_varnames[inspect.ismethod(self.function) : code.co_argcount] if code else ()
        named = f" ({names[position]!r})" if position < len(names) else ""
        return f"argument {position}{named} of {self.name}"

    def _check_rows(self, position: int, operand: Operand) -> None:
        if operand.rows not in (1, len(self)):
            raise ValueError(
                f"{self.argument_name(position)} has {operand.rows} rows, but there are "
                f"{len(self)} residual blocks. Each argument has one row for each block, or one for all."
            )

    def _refuse_a_vector_taken_for_blocks(self) -> None:
        """A prior `x - goal` would broadcast, and quietly fit the mean of `goal`."""
        for position, operand in enumerate(self.operands):
            if operand.argument.shape == () and operand.rows > 1:
                raise ValueError(
                    f"{self.argument_name(position)} could be one vector or a number for each of {len(self)} "
                    "blocks. Pass it as values[None] for the first, or as values[:, None] for the second."
                )

    @property
    def uses(self) -> list[tuple[Parameters, Stored]]:
        """The parameters of each argument that has some, and the indices into them."""
        return [(o.parameters, o.stored) for o in self.operands if o.parameters is not None]

    @property
    def loss(self) -> Any:
        return self.losses.given

    @loss.setter
    def loss(self, loss: Any) -> None:
        self.losses = Losses(loss, len(self))

    @property
    def information(self) -> Array:
        return self.weighting.copy()

    @information.setter
    def information(self, information: Array) -> None:
        weighting = Information(information, len(self))
        weighting.check_size(self.size, self.name)
        self.weighting = weighting

    def set_argument(self, position: int, values: Any) -> None:
        """Replace the data of an argument, counted from 0, with new data of the same kind and shape."""
        if position not in range(len(self.operands)) or self.operands[position].parameters is not None:
            raise ValueError(f"position must be that of a data argument of {self.name}, not {position!r}.")
        name, (shape, manifold, _) = self.argument_name(position), self.operands[position].argument
        operand = _operand(manifold.wrap(values) if manifold else values, name)
        if operand.argument != self.operands[position].argument:
            raise ValueError(f"{name} must be data with rows of the shape {shape}, as before.")
        self._check_rows(position, operand)
        self.operands[position] = operand

    def take(self, blocks: np.ndarray) -> Self:
        """A copy with only these blocks."""
        part = copy(self)
        part.operands = [
            each._replace(stored=each.stored.take(blocks)) if each.rows == len(self) else each
            for each in self.operands
        ]
        part._count, part.weighting = len(blocks), self.weighting.take(blocks)
        part.losses = self.losses.take(blocks)
        return part

    def evaluate(self, device: DeviceLike = None) -> Array:
        """The plain residuals at the present values, (blocks, size)."""
        return to_home(self.table(device)[:, :-2], self._home())

    def chi_squared(self, device: DeviceLike = None) -> Array:
        """r^T W r of each block at the present values, before the loss."""
        return to_home(self.table(device)[:, -2], self._home())

    def cost(self, device: DeviceLike = None) -> float:
        """Of these blocks, at the present values."""
        costs = self.table(device)[:, -1]
        total = float(costs.sum())
        if not math.isfinite(total):
            self.weighting.check_values(costs.device, self.name)
        return total

    def _home(self) -> torch.device | None:
        return next((operand.home for operand in self.operands if operand.home is not None), None)

    def table(self, device: DeviceLike) -> torch.Tensor:
        """A row for each block: its plain residuals, its chi-squared and its cost."""
        self.retrace()
        homes = (operand.home for operand in self.operands)
        device = choose_device(device, homes, len(self) * self.size >= LEAST_ROWS_FOR_THE_GPU)
        table = torch.empty((len(self), self.size + 2), dtype=torch.float64, device=device)
        blocks = self.record(device, ({"values": group.stored.on(device)} for group, _ in self.uses))
        self.kernels(device).evaluate(len(self), blocks, table)
        return table

    def retrace(self) -> None:
        """Run the function again, since what it reads from outside may have changed."""
        self._arguments = tuple(operand.argument for operand in self.operands)
        traced = trace(self.function, self._arguments)
        if not any(reads for reads, a in zip(traced.depends, self._arguments, strict=True) if a.is_parameter):
            raise ValueError(
                f"The result of {self.name} does not depend on its parameters, so it cannot fit them."
            )
        self.size, self._source = traced.size, traced.source

    def contents(self) -> object:
        """Equal to an earlier result only if the function and all the data are still the same."""
        return self._source, [operand.stored for operand in self.operands], self.weighting, self.losses

    def kernels(self, device: torch.device) -> SimpleNamespace:
        return load(
            "solver/residuals.h", device, RESIDUAL=self._source, ARGUMENTS=_argument_types(self._arguments)
        )

    def record(
        self,
        device: torch.device,
        uses: Iterator[dict[str, Any]],
        is_weighted: bool = True,
    ) -> Any:
        """The record ResidualBlocks. `uses` completes the Operand of each use in turn."""
        operands = [
            record("Operand", values=operand.stored.on(device), stride=operand.rows > 1)
            if operand.parameters is None
            else record("Operand", **{"blocks": operand.stored.on(device), **next(uses)})
            for operand in self.operands
        ]
        self.weighting.check_size(self.size, self.name)
        weighting = {**self.weighting.members(device), **self.losses.members(device)} if is_weighted else {}
        return record("ResidualBlocks", count=len(self), operands=tuple(operands), **weighting)
