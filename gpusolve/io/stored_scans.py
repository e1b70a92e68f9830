"""The scans in a file, known by their headers and read one at a time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.crs import check_same_units
from gpusolve.io.files import PathLike, reading
from gpusolve.io.formats import read_cloud

# Each module has `list_scans(path)` and `write_scans(stream, clouds)`.
SEVERAL_SCANS = {".e57": "gpusolve.io.e57", ".ptx": "gpusolve.io.ptx"}


@dataclass(frozen=True, eq=False)
class StoredScan:
    """A scan that has not been read yet.

    Attributes:
        path: Its file.
        pose: From the scan's own frame to the file's, if the format stores one.
        title: The name that the file gives it, if any.
        crs: That of the file.
        number: Its place from 1, if the file holds several.
    """

    path: Path
    _load: Callable[..., CloudFile]
    pose: np.ndarray | None = None
    title: str | None = None
    crs: str | None = None
    fields: tuple[str, ...] = ()  # if the header of an E57 file names them
    number: int | None = None

    def named(self, file_name: str) -> str:
        """Such as site.e57#2."""
        return f"{file_name}#{self.number}" if self.number else file_name

    def read(self, fields: Collection[str] | None = None) -> CloudFile:
        """The scan in its own frame. `fields` is as in `read_cloud`."""
        if self.pose is None:
            return self._load(self.path, fields)
        with reading(self.path) as file:
            return self._load(file)


def list_scans(path: PathLike, **text: Any) -> list[StoredScan]:
    """The scans of an E57 or PTX file. A file of another format is one scan.

    The keywords `columns` and `decimal` are those of `read_cloud`.
    """
    with reading(path) as file:
        suffix = file.suffix.lower()
        if suffix not in SEVERAL_SCANS:
            crs = import_module("gpusolve.io.las").read_crs(file) if suffix in (".las", ".laz") else None
            return [StoredScan(file, partial(read_cloud, **text), crs=crs)]
        scans = import_module(SEVERAL_SCANS[suffix]).list_scans(file)
    return scans if len(scans) == 1 else [replace(each, number=at + 1) for at, each in enumerate(scans)]


def scans_or_broken(path: PathLike, **text: Any) -> list[StoredScan]:
    """As `list_scans`, but a damaged file is one scan, which raises the error when it is read."""
    try:
        return list_scans(path, **text)
    except (ValueError, OSError):
        return [StoredScan(Path(path), read_cloud)]


def crs_of(scan: object) -> str | None:
    return scan.crs if isinstance(scan, StoredScan | CloudFile) else None


def check_units(scans: Sequence[object], names: Sequence[str]) -> None:
    """Refuse scans whose CRSs have different units, or degrees."""
    holders: dict[str, str] = {}
    for scan, name in zip(scans, names, strict=True):
        if crs := crs_of(scan):
            holders.setdefault(crs, name)
    clouds = [(name, CloudFile(np.empty((0, 3)), crs=crs)) for crs, name in holders.items()]
    for at, (name, cloud) in enumerate(clouds):
        for other, earlier in clouds[: at + 1]:
            try:
                check_same_units(cloud, earlier)
            except ValueError as error:
                who = name if name == other else f"{name} (the source) and {other} (the target)"
                raise ValueError(f"{who}: {error}") from None
