"""The points and weights of many clouds as two tensors, from which autograd leads back to the caller's."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.gradients.function import needs_gradient
from gpusolve.registration.points import relative_weights
from gpusolve.registration.ragged import Ragged, Runs, starts_of
from gpusolve.runtime import as_tensor


class Table(NamedTuple):
    points: torch.Tensor | None  # None if the clouds need no gradient
    weights: torch.Tensor | None  # relative ones
    watched: list[torch.Tensor]  # the tensors that they were made of
    starts: np.ndarray  # each part's first row


def _has_history(arrays: Ragged | None) -> bool:
    if arrays is None or isinstance(arrays, Runs):
        return arrays is not None and arrays.table.requires_grad
    if arrays.kinds.any():
        return needs_gradient(*arrays.arrays)
    return torch.is_tensor(arrays.arrays[0]) and any(map(attrgetter("requires_grad"), arrays.arrays))


def has_gradients(clouds: CloudList) -> bool:
    return torch.is_grad_enabled() and (
        _has_history(clouds.points)
        or _has_history(clouds.given_weights)
        or any(map(attrgetter("given"), clouds.raws))
    )


def _joined(pieces: Sequence[Any]) -> torch.Tensor:
    """A new tensor, which a change to the pieces cannot reach."""
    tensors = [as_tensor(piece, "a cloud") for piece in pieces]
    if len(set(map(attrgetter("device"), tensors))) > 1:
        tensors = [tensor.to(tensors[0].device) for tensor in tensors]
    return torch.cat(tensors)


def _points(clouds: CloudList, parts: list[int]) -> list[Any]:
    if isinstance(clouds.points, Runs):
        return [clouds.points.table]
    if not clouds.raws:
        return [clouds.points.arrays[part] for part in parts]
    raws, size = [clouds.raws[part] for part in parts], 2 if clouds.is_planar else 3
    return [
        raw.points[:, :size] if not raw.given or raw.given.points is None else raw.given.points
        for raw in raws
    ]


def _weights(clouds: CloudList, parts: list[int]) -> list[Any]:
    given = clouds.given_weights
    if isinstance(given, Runs):
        return [given.table]

    def own(part: int) -> Any:
        raw = clouds.raws[part] if clouds.raws else None
        options = given and given.arrays[part], raw and raw.given and raw.given.weights, raw and raw.weights
        weights = next((each for each in options if each is not None), None)
        return np.ones(clouds.points.rows[part]) if weights is None else weights

    return [] if clouds.weights is None else list(map(own, parts))


def table_of(clouds: CloudList) -> Table:
    """A cloud that several items share has its rows once."""
    parts, starts = np.unique(clouds.parts), np.zeros(len(clouds.points.rows), np.int64)
    rows = clouds.points.rows[parts]
    starts[parts] = starts_of(rows)
    if not has_gradients(clouds):
        return Table(None, None, [], starts)
    points, weights = _points(clouds, parts.tolist()), _weights(clouds, parts.tolist())
    relative = None
    if weights:
        joined = _joined(weights)
        relative = relative_weights(joined, "weights", torch.from_numpy(rows).to(joined.device))
    return Table(_joined(points), relative, list(filter(torch.is_tensor, (*points, *weights))), starts)
