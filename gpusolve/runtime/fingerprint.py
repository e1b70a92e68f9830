"""A short digest of a call's arguments, by which ranks check that they were given the same."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

_SAMPLES = 1024  # of each array, so that the check costs nothing beside the solve


def _sample(array: np.ndarray | torch.Tensor) -> np.ndarray:
    count = array.size if isinstance(array, np.ndarray) else array.numel()
    places = np.linspace(0, count - 1, min(count, _SAMPLES), dtype=np.int64)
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
        for each in value:
            yield from _parts(each)
    elif isinstance(value, dict):
        yield from _parts(list(value.items()))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield type(value).__name__
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, str | bytes | int | float | np.generic | os.PathLike):
        yield repr(value)
    else:
        # Any other repr may hold an address or a device, which differ between ranks.
        yield getattr(value, "__qualname__", type(value).__name__)


def fingerprint(value: Any) -> bytes:
    """Arrays count by their shape and a sample, containers by their contents, and other objects by name."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part if isinstance(part, bytes) else f"{part},".encode())
    return digest.digest()
