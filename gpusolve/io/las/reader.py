"""A whole LAS or LAZ file as a cloud."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpusolve.io.cloud_file import CloudFile, direction_fields
from gpusolve.io.files import checked_size
from gpusolve.io.las.layout import LasLayout
from gpusolve.io.las.packing import empty_columns, field_names, unpack
from gpusolve.io.las.source import Source
from gpusolve.io.names import AXES, WITHHELD


def read(path: Path, fields: Collection[str] | None = None) -> CloudFile:
    checked_size(path)
    with path.open("rb") as stream:
        source = Source(stream)
        layout = source.layout
        names = field_names(layout.point_format)
        wanted = {name.lower() for name in (*(fields or ()), WITHHELD)} - set(AXES)
        if fields is not None and wanted <= {name.lower() for name in names}:
            extras = empty_columns(layout.point_format, layout.point_format.extra_dimension_names, 0)
            names = [name for name in names if name.lower() in wanted or name in direction_fields(extras, 3)]
        else:
            fields = None
        try:
            points = np.empty((source.count, 3))
            columns = empty_columns(layout.point_format, names, source.count)
        except MemoryError:
            raise ValueError(
                f"its {source.count} points do not fit in memory. Split it into tiles."
            ) from None
        done = 0
        for records in source.chunks(None if fields is None else names):
            rows = slice(done, done := done + len(records))
            parts = {name: column[rows] for name, column in columns.items()}
            unpack(records, layout.point_format, layout.grid, points[rows], parts)
        if fields is None or "wavepacket_offset" in columns:
            layout = replace(layout, waveforms=tuple(source.waveforms()))
    return CloudFile(points, columns, layout=layout, crs=layout.crs)


def read_crs(path: Path) -> str | None:
    return read_layout(path).crs


def read_layout(path: Path) -> LasLayout:
    """Without reading the points."""
    with path.open("rb") as stream:
        return Source(stream).layout
