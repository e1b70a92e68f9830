"""NumPy's .npy: a plain (N, columns) array, or a structured one with named columns. Never a pickle."""

from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named, from_positional
from gpusolve.io.cloud_file import CloudFile, Layout, stack
from gpusolve.io.files import checked_size
from gpusolve.io.names import AXES


def load(path: Path) -> np.ndarray:
    """The array in the file. Mapping it first checks the header against the size before any allocation."""
    checked_size(path)
    try:
        np.lib.format.open_memmap(path, mode="r")
        return np.load(path, allow_pickle=False)
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"this is not a whole .npy file of plain numbers ({error}).") from None


def read(path: Path) -> CloudFile:
    array = load(path)
    if array.dtype.names and array.ndim == 1:
        return from_named({name: array[name] for name in array.dtype.names}, Layout())
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "iuf":
        raise ValueError(
            f"a cloud is an (N, 3) or (N, 2) array of numbers, and this is {array.shape} of {array.dtype}."
        )
    if array.shape[1] in (2, 3) and array.dtype in (np.float32, np.float64):  # they need no copy
        return CloudFile(np.ascontiguousarray(array), layout=Layout(AXES[: array.shape[1]], named=False))
    return from_positional(list(array.T), Layout())


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    columns = {name: _fixed_width(column) for name, column in cloud.columns().items()}
    held = {name: column for name, column in columns.items() if not column.dtype.hasobject}
    if not cloud.fields or (
        cloud.is_positional() and all(each.dtype.kind == "f" for each in columns.values())
    ):
        array = stack(list(columns.values())) if cloud.fields else cloud.points
    else:
        array = np.empty(
            len(cloud.points), [(name, each.dtype, each.shape[1:]) for name, each in held.items()]
        )
        for name, column in held.items():
            array[name] = column
    np.save(stream, array, allow_pickle=False)
    return [name for name in columns if name not in held]


def _fixed_width(column: np.ndarray) -> np.ndarray:
    """Strings of varying width would need a pickle."""
    return np.array(column.tolist(), dtype=str) if column.dtype.kind == "T" else column
