"""The information matrices and the losses of residual blocks."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import torch

from gpusolve.runtime import Array, home_of, load, send, to_home
from gpusolve.solver.losses import Loss, as_loss
from gpusolve.solver.problem.stored import Stored, first_true, snapshot


class Information:
    """None, weights, or matrices: one for each block, or one for all."""

    def __init__(self, given: Array, count: int) -> None:
        self._home = home_of(given)
        self._roots: torch.Tensor | None = None
        self._stored = None if given is None else Stored(snapshot(given, "information"))
        self._count = count

    def copy(self) -> Array:
        return None if self._stored is None else to_home(self._stored.tensor.clone(), self._home)

    def take(self, blocks: np.ndarray) -> Self:
        part = copy(self)
        part._count, part._roots = len(blocks), None
        if self._stored and self._stored.tensor.ndim in (1, 3) and len(self._stored.tensor) == self._count:
            part._stored = self._stored.take(blocks)
        return part

    def essentials(self) -> object:
        return self._stored

    def check_size(self, size: int, function: str) -> None:
        if self._stored is None:
            return
        shape, count = tuple(self._stored.tensor.shape), self._count
        if shape not in ((), (count,), (size, size), (1, size, size), (count, size, size)):
            raise ValueError(
                f"information has the shape {shape}, but {function} has {count} blocks of {size} residuals. "
                f"Give a number, weights ({count},), a matrix ({size}, {size}), "
                f"or matrices ({count}, {size}, {size})."
            )

    def members(self, device: torch.device) -> dict[str, Any]:
        """Of the record ResidualBlocks."""
        if self._stored is None:
            return {}
        if self._stored.tensor.ndim < 2:
            weights = self._stored.on(device)
            return {"weights": weights, "information_stride": weights.numel() > 1}
        if self._roots is None or self._roots.device != device:
            size = self._stored.tensor.shape[-1]
            matrices = send(self._stored.tensor, device).view(-1, size, size)
            self._roots = torch.empty_like(matrices)
            load("solver/information.h", device).take_roots(
                len(matrices), matrices, len(matrices), size, self._roots
            )
        return {"roots": self._roots, "information_stride": len(self._roots) > 1}

    def check_values(self, device: torch.device, function: str) -> None:
        members = self.members(device)
        if "roots" in members:
            is_bad, should = (
                ~members["roots"].triu().isfinite().flatten(1).all(1),
                "symmetric and positive semi-definite",
            )
        elif "weights" in members:
            is_bad, should = ~(members["weights"].sqrt().isfinite()).ravel(), "at least zero"
        else:
            return
        if is_bad.any():
            block = first_true(is_bad.cpu().numpy()) if len(is_bad) > 1 else ""
            raise ValueError(f"information{block} of {function} must be finite, and {should}.")


def _code_and_squared_scale(loss: Loss | str | None) -> tuple[int, float]:
    known = as_loss(loss, None)
    return known.code, (known.scale or 1.0) ** 2


class Losses:
    """One loss for all blocks, or a sequence with one for each."""

    def __init__(self, given: Any, count: int) -> None:
        self._shared, self._table = (0, 0.0), None
        if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray):
            self.given, self._shared = given, _code_and_squared_scale(given)
            return
        if len(given) != count:
            raise ValueError(f"loss has {len(given)} entries, but there are {count} residual blocks.")
        self.given = tuple(given)
        known = {key: _code_and_squared_scale(loss) for key, loss in {id(x): x for x in self.given}.items()}
        self._table = Stored(np.array([known[id(loss)] for loss in self.given], np.float64))

    def take(self, blocks: np.ndarray) -> Self:
        part = copy(self)
        part._table = self._table and self._table.take(blocks)
        return part

    def essentials(self) -> object:
        return self._shared, self._table

    def members(self, device: torch.device) -> dict[str, Any]:
        """Of the record ResidualBlocks."""
        if self._table is not None:
            return {"losses": self._table.on(device)}
        return {"loss_kind": self._shared[0], "loss_squared_scale": self._shared[1]}
