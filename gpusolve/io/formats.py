"""Reading and writing clouds, in the format that the file's extension names."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io import kitti, npy, ply, text
from gpusolve.io.cloud_file import CloudFile, float_type
from gpusolve.io.crs import crs_name
from gpusolve.io.files import PathLike, check_writable, named_errors, reading, replacing
from gpusolve.io.names import AXES


@dataclass(frozen=True)
class Format:
    """`write` returns the names of the fields that the format cannot hold."""

    read: Callable[..., CloudFile]
    write: Callable[[BinaryIO, CloudFile], list[str]]
    holds_elements: bool = False
    holds_crs: bool = False
    selects_fields: bool = False  # whether `read` takes the fields' names after the path


def _adapter(name: str, **traits: bool) -> Format:
    """A module of this package, which is imported with its format's library when it is first used."""

    def calling(function: str) -> Callable[..., Any]:
        return lambda *arguments: getattr(import_module(f"gpusolve.io.{name}"), function)(*arguments)

    return Format(calling("read"), calling("write"), **traits)


FORMATS = {
    ".ply": Format(ply.read, ply.write, holds_elements=True),
    ".pcd": _adapter("pcd"),
    ".las": _adapter("las", holds_crs=True, selects_fields=True),
    ".laz": _adapter("laz", holds_crs=True, selects_fields=True),
    ".e57": _adapter("e57", holds_crs=True),
    ".ptx": _adapter("ptx"),
    ".stl": _adapter("stl", holds_elements=True),
    ".obj": _adapter("obj", holds_elements=True),
    ".bin": Format(kitti.read, kitti.write),
    ".npy": Format(npy.read, npy.write),
    ".xyz": Format(text.read, text.write),
    ".txt": Format(text.read, text.write),
    ".asc": Format(text.read, text.write),
    ".pts": Format(text.read, partial(text.write, counted=True)),
    ".csv": Format(text.read, partial(text.write, delimiters=",;")),
    ".tsv": Format(text.read, partial(text.write, delimiters="\t")),
}


def read_cloud(
    path: PathLike,
    fields: Collection[str] | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
) -> CloudFile:
    """Read a cloud or a mesh in the format of the path's extension: every row, in order.

    Args:
        path: PLY, PCD, LAS, LAZ, E57, PTX, STL, OBJ, KITTI .bin, .npy, or columns of text.
        fields: the only fields that are needed beside the normals and `withheld`; None for all. LAS and LAZ
            then skip the others, unless the file lacks one of these names. Other formats return every field.
        columns: for text whose header does not name x and y, the columns' names in order: "id,x,y,z".
        decimal: for text in which 1,234 could be read in two ways, the decimal mark: "," or ".".

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is damaged or ambiguous. The message names it and, in text, the line.
    """
    with reading(path) as file:
        file_format = _format_of(file)
        if file_format.read is text.read:
            return text.read(file, columns, decimal)
        return file_format.read(file, fields) if file_format.selects_fields else file_format.read(file)


def write_cloud(path: PathLike, cloud: CloudFile | ArrayLike) -> None:
    """Write a `CloudFile`, or an (N, 3) or (N, 2) array, in the format of the path's extension.

    An earlier file is replaced only once the new one is whole. Fields, faces and a CRS that the format
    cannot hold are named in a warning; coordinates that it cannot hold raise a ValueError.
    """
    check_destination(path)
    file = Path(path)
    file_format = _format_of(file)
    with named_errors(file):
        checked = checked_cloud(cloud)
        with replacing(file) as stream:
            left_out = file_format.write(stream, checked)
            if not file_format.holds_elements:
                left_out += checked.filled_elements()
            warn_of_left_out(file, left_out, None if file_format.holds_crs else checked.crs)


def warn_of_left_out(path: Path, names: list[str], crs: str | None = None) -> None:
    lacking, remedies = list(map(repr, names)), []
    if names:
        remedies.append("Faces and lists need .ply; text and 64-bit integers need .csv or .npy.")
    if crs:
        lacking.append(f"the CRS ({crs_name(crs)})")
        remedies.append("A CRS needs .las, .laz or .e57.")
    if lacking:
        warnings.warn(
            f"{path}: {path.suffix} cannot hold {', '.join(lacking)}, which the file therefore lacks. "
            + " ".join(remedies),
            stacklevel=3,
        )


def check_destination(path: PathLike) -> None:
    """Raise the error that `write_cloud` would for this path, before the work that makes the cloud."""
    file = Path(path)
    check_writable(file)
    with named_errors(file):
        _format_of(file)


def _format_of(path: Path) -> Format:
    extension = path.suffix.lower()
    if extension not in FORMATS:
        raise ValueError(f"unknown extension {path.suffix!r}. Point clouds are {', '.join(FORMATS)}.")
    return FORMATS[extension]


def checked_cloud(given: CloudFile | ArrayLike) -> CloudFile:
    """The cloud with floating-point coordinates, and fields that are as long as those."""
    cloud = given if isinstance(given, CloudFile) else CloudFile(np.asarray(given))
    points = np.asarray(cloud.points)
    if points.ndim != 2 or points.shape[1] not in (2, 3) or points.dtype.kind not in "iuf":
        raise ValueError(f"points must be (N, 3) or (N, 2) numbers, not {points.shape} of {points.dtype}.")
    fields = {name: np.asarray(column) for name, column in cloud.fields.items()}
    for name, column in fields.items():
        if not name.strip() or name in AXES:
            raise ValueError(f"a field cannot be named {name!r}.")
        if column.shape[:1] != (len(points),):
            raise ValueError(f"field {name!r} has shape {column.shape}, and there are {len(points)} points.")
    return replace(cloud, points=points.astype(float_type(points), copy=False), fields=fields)
