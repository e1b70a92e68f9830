"""Leica's PTX: for each scan, ten lines with its grid and pose, then its cells, column by column."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from gpusolve.io.cloud_file import CloudFile, is_numeric
from gpusolve.io.colours import COLOURS, eight_bit
from gpusolve.io.files import MOST_TEXT_BYTES, checked_size
from gpusolve.io.lines import Lines
from gpusolve.io.names import NORMALS
from gpusolve.io.rows import write_rows
from gpusolve.io.stations import Station, StationLayout, carried, joined, placed, separated
from gpusolve.io.stored_scans import StoredScan
from gpusolve.io.trajectory.poses import is_rigid

# The fields of a row, by its width.
_FIELDS = {
    3: (),
    4: ("intensity",),
    6: COLOURS,
    7: ("intensity", *COLOURS),
    10: ("intensity", *COLOURS, *NORMALS),
}
_NO_INTENSITY = 0.5
_NOT_ZERO = 1e-30  # the x of a measured point at the scanner's origin, where 0 0 0 would be a missing one
_BYTES_AT_ONCE, _USUAL_LINE_BYTES = 1 << 19, 128


@dataclass(frozen=True, eq=False)
class PtxStation(Station):
    grid: tuple[int, int]  # columns and rows
    scanner: np.ndarray  # its registered axes and position, as a pose

    def moved(self, pose: np.ndarray) -> Self:
        return replace(super().moved(pose), scanner=carried(pose, self.scanner))


@dataclass(frozen=True)
class _Heading:
    grid: tuple[int, int]
    scanner: np.ndarray
    pose: np.ndarray


class _Reader:
    """Takes so many lines that are not blank at a time, and counts all."""

    def __init__(self, stream: BinaryIO, lines_above: int = 0) -> None:
        self._stream, self.number = stream, lines_above

    def take(self, count: int) -> Iterator[Lines]:
        """Fewer at the end of the file."""
        while count and (raw := self._stream.read(min(count * _USUAL_LINE_BYTES, _BYTES_AT_ONCE))):
            raw += self._stream.readline()
            # Only spaces part the values, so a comma is a decimal mark.
            texts = raw.decode("utf-8-sig", "replace").replace(",", ".").split("\n", count)
            if len(texts) > count:
                self._stream.seek(-len(raw.split(b"\n", count)[-1]), os.SEEK_CUR)
            if len(texts) > count or raw.endswith(b"\n"):
                texts.pop()
            lines = Lines.of(texts, self.number + 1)
            self.number += len(texts)
            count -= len(lines)
            if lines:
                yield lines

    def headings(self) -> Iterator[_Heading]:
        """The caller takes each scan's rows before it asks for the next."""
        is_empty = True
        while parts := list(self.take(10)):
            texts = [text for part in parts for text in part.texts]
            yield _heading(Lines(texts, np.concatenate([part.numbers for part in parts])))
            is_empty = False
        if is_empty:
            raise ValueError("the file is empty.")

    def rows(self, heading: _Heading) -> Iterator[Lines]:
        count, found = heading.grid[0] * heading.grid[1], 0
        for lines in self.take(min(count, 2**62)):
            found += len(lines)
            yield lines
        if found < count:
            raise ValueError(f"a scan's header promises {count} points, and the file ends after {found}.")


def read(path: Path) -> CloudFile:
    checked_size(path, MOST_TEXT_BYTES)
    with path.open("rb") as stream:
        reader = _Reader(stream)
        return joined([placed(_scan(reader, heading), heading.pose) for heading in reader.headings()])


def list_scans(path: Path) -> list[StoredScan]:
    checked_size(path)
    scans = []
    with path.open("rb") as stream:
        reader = _Reader(stream)
        for heading in reader.headings():
            load = partial(_scan_at, heading=heading, offset=stream.tell(), lines_above=reader.number)
            scans.append(StoredScan(path, load, heading.pose))
            for _ in reader.rows(heading):
                pass
    return scans


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    return write_scans(stream, [cloud])


def write_scans(stream: BinaryIO, clouds: Iterable[CloudFile]) -> list[str]:
    scans = (scan for cloud in clouds for scan in separated(cloud))
    return list(dict.fromkeys(name for scan in scans for name in _write_scan(stream, *scan)))


def _heading(lines: Lines) -> _Heading:
    grid = lines[:2].table(1, 0, "a scan's number of columns, or of rows")[0][:, 0]
    lines.refuse(grid < 0, lambda row: "a scan's number of columns or rows is negative.")
    if len(lines) < 10:
        raise ValueError(f"line {lines.numbers[-1]}: the file ends within a scan's header.")
    scanner = np.eye(4)
    scanner[:3] = np.roll(lines[2:6].table(0, 3, "the scanner's position, or an axis")[1], -1, axis=0).T
    pose = lines[6:].table(0, 4, "a row of the scan's matrix")[1].T
    if not is_rigid(pose[None])[0]:
        raise ValueError(f"line {lines.numbers[6]}: the matrix is not a rotation above a translation.")
    return _Heading((int(grid[0]), int(grid[1])), scanner, pose)


def _scan_at(path: Path, heading: _Heading, offset: int, lines_above: int) -> CloudFile:
    with path.open("rb") as stream:
        stream.seek(offset)
        return _scan(_Reader(stream, lines_above), heading)


def _scan(reader: _Reader, heading: _Heading) -> CloudFile:
    """In its own frame."""
    parts = [_part(_table(lines)) for lines in reader.rows(heading)] or [_part(np.empty((0, 4)))]
    width = max(len(each.fields) for each in parts)
    if any(len(each.fields) < width and not np.isnan(each.points).all() for each in parts):
        raise ValueError("the rows of a scan do not all have the same number of values.")
    points, fields = (whole := joined(parts)).points, whole.fields
    types = {name: column.dtype for name, column in fields.items()}
    station = PtxStation(
        points.copy(), np.eye(4), types, heading.grid, np.linalg.inv(heading.pose) @ heading.scanner
    )
    return CloudFile(points, fields, layout=StationLayout(stations=(station,)))


def _part(table: np.ndarray) -> CloudFile:
    """Some rows of a scan, taken apart while they are in the processor's cache."""
    points = table[:, :3].copy()
    points[np.logical_and.reduce([axis == 0 for axis in points.T])] = np.nan
    fields = dict(zip(_FIELDS[table.shape[1]], map(np.array, table.T[3:]), strict=True))
    with np.errstate(invalid="ignore"):
        octets = {name: fields[name].astype(np.uint8) for name in COLOURS if name in fields}
    if all(np.array_equal(each, fields[name]) for name, each in octets.items()):
        fields |= octets
    return CloudFile(points, fields, layout=StationLayout())


def _table(lines: Lines) -> np.ndarray:
    """Some programs leave the colour out of a missing return."""
    try:
        return _rows_of_width(lines, len(lines.texts[0].split()))
    except ValueError:
        cells = [text.split() for text in lines.texts]
    width = max(map(len, cells))
    texts = [
        " ".join(row + ["0"] * (width - 4)) if len(row) == 4 and not "".join(row[:3]).strip("-0.") else text
        for row, text in zip(cells, lines.texts, strict=True)
    ]
    widths = [len(text.split()) for text in texts]
    return _rows_of_width(replace(lines, texts=texts), max(set(widths), key=widths.count))


def _rows_of_width(lines: Lines, width: int) -> np.ndarray:
    return lines.table(0, width if width in _FIELDS else 4, "x y z intensity, and perhaps red green blue")[1]


def _write_scan(stream: BinaryIO, scan: CloudFile, pose: np.ndarray, origin: Station | None) -> list[str]:
    station = origin if isinstance(origin, PtxStation) else None
    count = len(scan.points)
    points = station.points if station and station.is_unchanged(scan.points) else scan.points
    points = points.astype(np.float64)
    points[~points.any(axis=1), 0] = _NOT_ZERO
    points[~np.isfinite(points).all(axis=1)] = 0
    fields = {
        name: each for name, each in scan.fields.items() if is_numeric(each) and np.isfinite(each).all()
    }
    held = {"intensity": fields.get("intensity", np.full(count, _NO_INTENSITY))}
    channels, is_exact = eight_bit(fields)
    is_own = station is not None and all(name in station.types and name in fields for name in COLOURS)
    held |= {name: fields[name] if is_own else each for name, each in zip(COLOURS, channels, strict=False)}
    if station and channels and all(name in station.types and name in fields for name in NORMALS):
        held |= {name: fields[name] for name in NORMALS}
    scanner = station.scanner if station else pose
    for table in (np.c_[list(station.grid if station else (count, 1))], np.roll(scanner[:3].T, 1, 0), pose.T):
        write_rows(stream, list(table.T), " ")
    write_rows(stream, [*points.T, *held.values()], " ")
    rounded = ["colours finer than 8 bits"] if channels and not (is_exact or is_own) else []
    return [name for name in scan.fields if name not in held or name not in fields] + rounded
