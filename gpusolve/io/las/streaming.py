"""Moving a LAS or LAZ file a chunk at a time. Only the coordinates and the directions are unpacked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.cloud_file import CloudFile, direction_fields
from gpusolve.io.files import named_errors, reading, replacing
from gpusolve.io.las.grid import bounds_of
from gpusolve.io.las.layout import LasLayout
from gpusolve.io.las.packing import empty_columns, field_names, fits, pack, unpack
from gpusolve.io.las.source import Source
from gpusolve.io.las.writer import write_records

_SAMPLE = 10_000


class _OutOfReach(Exception):
    """The offset that the header's bounds suggested does not reach some point."""


class _Unreadable(Exception):
    """Carries the source's error past the code that names the output in its own."""


def move(
    path: Path, output: Path, pose: ArrayLike, into: CloudFile | None, report: Callable[[int, int], object]
) -> None:
    with reading(path):
        stream = path.open("rb")
    with stream:
        with named_errors(path):
            source = Source(stream)
        with named_errors(path):
            is_crs_in_doubt = into is not None and not into.crs and source.layout.crs
            points = _sample(source) if is_crs_in_doubt else np.empty((0, 3))
        start = CloudFile(points, layout=source.layout, crs=source.layout.crs).moved(pose, into)
        if not np.isfinite(pose).all():
            raise ValueError("pose must be finite.")
        layout = cast(LasLayout, start.layout).with_crs(start.crs)

        def attempt(layout: LasLayout) -> None:
            with replacing(output) as destination:
                chunks = _repacked(_moved_chunks(source, pose, report), layout)
                whole = replace(layout, waveforms=source.waveforms())
                write_records(destination, whole, chunks, compressed=output.suffix.lower() == ".laz")

        try:
            with named_errors(output):
                try:
                    attempt(layout)
                except _OutOfReach:
                    corners = [bounds_of(cloud.points) for _, cloud in _moved_chunks(source, pose, report)]
                    attempt(replace(layout, grid=layout.grid.around(bounds_of(np.concatenate(corners)))))
        except _Unreadable as error:
            raise ValueError(f"{path}: {error}") from None


def _sample(source: Source) -> np.ndarray:
    """Points from all over the file, as the header's bounds may be wrong, or those of stray points."""
    step, samples = source.count // _SAMPLE + 1, [np.empty((0, 3))]
    for records in source.chunks():
        some = records[::step].copy()
        samples.append(np.empty((len(some), 3), order="F"))
        unpack(some, source.layout.point_format, source.layout.grid, samples[-1], {})
    return np.concatenate(samples)


def _moved_chunks(
    source: Source, pose: ArrayLike, report: Callable[[int, int], object]
) -> Iterator[tuple[np.ndarray, CloudFile]]:
    point_format, done = source.layout.point_format, 0
    names = direction_fields(empty_columns(point_format, field_names(point_format), 0), 3)
    for records in _read(source):
        cloud = CloudFile(
            np.empty((len(records), 3), order="F"), empty_columns(point_format, names, len(records))
        )
        unpack(records, point_format, source.layout.grid, cloud.points, cloud.fields)
        yield records, cloud.moved(pose)
        report(done := done + len(records), source.count)


def _read(source: Source) -> Iterator[np.ndarray]:
    try:
        yield from source.chunks()
    except ValueError as error:
        raise _Unreadable(error) from None


def _repacked(chunks: Iterator[tuple[np.ndarray, CloudFile]], layout: LasLayout) -> Iterator[np.ndarray]:
    for records, cloud in chunks:
        if not layout.grid.holds(bounds_of(cloud.points)):
            raise _OutOfReach
        for name, column in cloud.fields.items():
            dimension = layout.point_format.dimension_by_name(name)
            if not dimension.is_scaled and dimension.dtype.base.kind != "f":
                cloud.fields[name] = column = np.rint(column)
            if not fits(column, dimension):
                raise ValueError(
                    f"once rotated, {name!r} leaves the range of its {dimension.dtype.base}. Write .ply."
                )
        pack(records, layout.point_format, layout.grid, cloud.points, cloud.fields)
        yield records
