"""A short digest of a call's arguments, by which ranks check that they were given the same."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

# Of each array and each list, so that the check costs nothing beside the solve.
_SAMPLED_ENTRIES, _SAMPLED_ITEMS = 1024, 64


def _places(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most), dtype=np.int64)


def _sample(array: np.ndarray | torch.Tensor) -> np.ndarray:
    count = array.size if isinstance(array, np.ndarray) else array.numel()
    places = _places(count, _SAMPLED_ENTRIES)
    if isinstance(array, np.ndarray):
        return np.asarray(array).flat[places]
    return array.detach().take(torch.from_numpy(places).to(array.device)).cpu().double().numpy()


def _parts(value: Any) -> Iterator[str | bytes]:
    if isinstance(value, np.ndarray | torch.Tensor):
        sample = _sample(value)
        yield str(tuple(value.shape))
        yield from _parts(sample.tolist()) if sample.dtype.kind in "OV" else [sample.tobytes()]
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items"
        for at in _places(len(value), _SAMPLED_ITEMS):
            yield from _parts(value[at])
    elif isinstance(value, dict):
        yield from _parts(list(value.items()))
    elif hasattr(type(value), "essentials"):
        yield from _parts(value.essentials())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield type(value).__name__
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, str | bytes | int | float | np.generic | os.PathLike):
        yield repr(value)
    else:
        # Any other repr may hold an address or a device, which differ between ranks.
        yield getattr(value, "__qualname__", type(value).__name__)


def fingerprint(value: Any) -> bytes:
    """Arrays and lists count by their size and a sample.

    An object counts by what its method `essentials` returns, or by its fields, or else by its name.
    """
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part if isinstance(part, bytes) else f"{part},".encode())
    return digest.digest()
