"""From paths, folders and patterns to the files of scans, and a name for each."""

import os
import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path

import numpy as np

from gpusolve.feedback import listed
from gpusolve.io.files import PathLike, plain_suffix
from gpusolve.io.formats import FORMATS
from gpusolve.io.merged import SCAN_FIELD
from gpusolve.io.scan_names import natural_key
from gpusolve.io.stored_scans import scans_or_broken
from gpusolve.io.text import cells
from gpusolve.io.trajectory.columns import parse_columns

_ONLY_FOR_CLOUDS = (".ply", ".bin", ".xyz", ".pts", ".pcd", ".las", ".laz", ".e57", ".ptx", ".stl", ".obj")
_NOT_READ = (".fls", ".npz", ".off", ".rcp", ".rcs", ".vtk", ".zfs")
_PROSE = re.compile(r"read_?me|licen[cs]e|copying|notes?$", re.I)
_HEAD_BYTES = 1 << 14
_HEAD_ROWS = 12  # whole matrices, whether of three or of four rows


class _Contents(Enum):
    """What a file's first bytes show. A value in words is the reason to warn when it is passed over."""

    POINTS = auto()
    OTHER = auto()
    MERGED = f"already merged: it has the field {SCAN_FIELD}"
    NO_POINTS = "no rows of points"
    UNREADABLE = "this format is not read"


def find_scans(place: PathLike, outputs: Collection[PathLike] = ()) -> list[Path]:
    """The clouds in a folder, or those that fit a pattern such as "scans/*.ply", in natural order.

    Hidden files, poses and files of other kinds are passed over. A warning names whatever could have been
    meant as a scan, unless it is among the `outputs` that are about to be replaced. A file is itself.

    Raises:
        FileNotFoundError: There is nothing of this name.
        ValueError: There are no clouds in it.
    """
    path = Path(place)
    if path.is_file():
        return [path]
    if path.is_dir():
        entries = list(path.iterdir())
    elif not (entries := list(Path(path.anchor).glob(str(path.relative_to(path.anchor))))):
        raise FileNotFoundError(f"{path}: no such file or folder.")
    entries = sorted((each for each in entries if each.name[0] != "."), key=lambda e: natural_key(str(e)))
    contents = {each: _contents(each) for each in entries if not each.is_dir()}
    scans = [each for each, kind in contents.items() if kind is _Contents.POINTS]
    # Among its like, a file without points is a broken scan. Merged clouds alone are there to be merged.
    suffixes = {each.suffix.lower() for each in scans}
    taken = [
        each
        for each, kind in contents.items()
        if kind is _Contents.POINTS
        or (kind is _Contents.NO_POINTS and each.suffix.lower() in suffixes)
        or (kind is _Contents.MERGED and not scans)
    ]
    quiet = {*taken, *(each for each in contents if any(_same(each, output) for output in outputs))}
    doubtful = [
        f"{each.name} ({kind.value})"
        for each, kind in contents.items()
        if isinstance(kind.value, str) and each not in quiet
    ]
    if not taken:
        seen = f" Passed over: {listed(doubtful)}." if doubtful else ""
        raise ValueError(
            f"{path}: there are no point clouds ({', '.join(FORMATS)}). Folders within are not searched, "
            f"but a pattern such as '*/*.ply' is.{seen}"
        )
    if doubtful:
        warnings.warn(f"{path}: not taken as scans: {listed(doubtful)}.", stacklevel=2)
    return taken


def gather_scans(places: Sequence[PathLike], outputs: Collection[PathLike] = ()) -> list[Path]:
    """The scans of several files, folders or patterns, in the order given."""
    warn_of_text_order(places)
    return [path for place in places for path in find_scans(place, outputs)]


def warn_of_text_order(paths: Sequence[PathLike]) -> None:
    """A shell, like `sorted`, puts 10 before 2, and would give scans the rows of others in a trajectory."""
    names = [Path(each).name for each in paths]
    if len(names) > 2 and _sorted_as_text(names):
        first, second = next(pair for pair in pairwise(names) if natural_key(pair[0]) > natural_key(pair[1]))
        warnings.warn(
            f"The scans are taken in the order given, with {first} before {second}. For natural order, "
            "give their folder, or a pattern in quotes.",
            stacklevel=1,  # from one place, it is shown once
        )


def name_scans(paths: Sequence[Path]) -> list[str]:
    """The files' names if those all differ, and otherwise their paths from the folder that they share."""
    seen = set()
    whole = [os.path.abspath(path) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    for path, key in zip(paths, whole, strict=True):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give it alone, or list its scans with gs.io.find_scans.")
        if not path.exists() and not path.is_symlink():
            raise FileNotFoundError(f"{path}: no such file.")
        if key in seen:
            raise ValueError(f"{path} is among the scans twice.")
        seen.add(key)
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    shared = os.path.commonpath(whole)
    return [Path(each).relative_to(shared).as_posix() for each in whole]


def _same(path: Path, other: PathLike) -> bool:
    return path.name == Path(other).name and path.resolve() == Path(other).resolve()


def _sorted_as_text(names: list[str]) -> bool:
    """Whether numbered names are out of order, and sorted as text with or without regard to dots."""
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1 or names == sorted(names, key=natural_key):
        return False
    return names in (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name)))


def _contents(path: Path) -> _Contents:
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        is_cloud = plain_suffix(path) in (*_NOT_READ, *_ONLY_FOR_CLOUDS)
        return _Contents.UNREADABLE if is_cloud else _Contents.OTHER
    head = b""
    with suppress(OSError):  # reading the scan reports it
        if path.is_file():
            with path.open("rb") as stream:
                head = stream.read(_HEAD_BYTES)
    if SCAN_FIELD.encode() in head or (suffix == ".e57" and SCAN_FIELD in scans_or_broken(path)[0].fields):
        return _Contents.MERGED
    if suffix in _ONLY_FOR_CLOUDS:
        return _Contents.POINTS
    if suffix == ".npy":
        return _array_contents(path)
    if _PROSE.match(path.stem):
        return _Contents.OTHER
    return _text_contents(head.decode("utf-8-sig", "replace").splitlines())


def _array_contents(path: Path) -> _Contents:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception:  # reading the scan names the fault
        return _Contents.NO_POINTS
    if array.shape[-2:] in ((4, 4), (3, 3)):
        return _Contents.OTHER
    return _Contents.POINTS if array.ndim == 2 or array.dtype.names else _Contents.NO_POINTS


def _text_contents(lines: list[str]) -> _Contents:
    rows = [line for line in lines if len(re.findall(r"(?<![\w.])(?:\d|nan\b)", line)) > 1 and line[0] != "#"]
    rows = [row for row in rows[: 10 * _HEAD_ROWS] if '"' not in row or row.count('"') % 2 == 0]
    delimiter = cells.choose_delimiter(rows)
    rows = [row for row in rows if sum(map(cells.is_number, cells.split(row, delimiter))) > 1]
    with suppress(ValueError):
        parse_columns("\n".join(rows[:_HEAD_ROWS]))
        return _Contents.OTHER
    return _Contents.POINTS if len(rows) > 2 else _Contents.NO_POINTS
