"""Writing point records between a layout's header and its last records."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import BinaryIO

import laspy
import numpy as np

from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.las import records
from gpusolve.io.las.arrangement import arrange
from gpusolve.io.las.compression import compressing, compression_record
from gpusolve.io.las.grid import bounds_of
from gpusolve.io.las.header import COMPRESSED_BIT, EXTERNAL_WAVEFORMS_BIT, Header
from gpusolve.io.las.layout import LasLayout
from gpusolve.io.las.packing import STORED_AXES, pack
from gpusolve.io.las.source import CHUNK

_MOST_LEGACY_POINTS = 2**32 - 1


def write(stream: BinaryIO, cloud: CloudFile, compressed: bool = False) -> list[str]:
    if not np.isfinite(bounds := bounds_of(cloud.points)).all():
        cloud = _withholding_gaps(cloud)
        bounds = bounds_of(cloud.points)
    arranged = arrange(cloud, bounds)
    layout = arranged.layout

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(cloud.points), CHUNK):
            rows = slice(start, start + CHUNK)
            chunk = np.zeros(len(cloud.points[rows]), layout.point_format.dtype())
            parts = {name: column[rows] for name, column in arranged.columns.items()}
            pack(chunk, layout.point_format, layout.grid, cloud.points[rows], parts)
            yield chunk

    write_records(stream, layout, chunks(), compressed)
    if arranged.renamed:
        changes = "; ".join(
            f"{old!r} as {', '.join(map(repr, new))}" for old, new in arranged.renamed.items()
        )
        warnings.warn(
            f"LAS cannot hold some fields under their own names. It keeps, in extra bytes, {changes}.",
            stacklevel=3,
        )
    return arranged.left_out


def _withholding_gaps(cloud: CloudFile) -> CloudFile:
    """LAS has no NaN. A row without a place takes its neighbour's, and the flag that means "deleted"."""
    gaps = ~np.isfinite(cloud.points).all(axis=1)
    if gaps.all():
        raise ValueError("LAS cannot hold NaN or infinite coordinates, which every row has. Write .ply.")
    rows = np.maximum.accumulate(np.where(gaps, np.argmin(gaps), np.arange(len(gaps))))
    warnings.warn(
        f"LAS cannot hold NaN or infinite coordinates. The {gaps.sum()} rows that have them are flagged "
        "as withheld, and repeat a neighbouring row's.",
        stacklevel=4,
    )
    withheld = np.where(gaps, np.uint8(1), cloud.fields.get("withheld", np.uint8(0)))
    return replace(cloud, points=cloud.points[rows], fields=cloud.fields | {"withheld": withheld})


def write_records(
    stream: BinaryIO, layout: LasLayout, chunks: Iterable[np.ndarray], compressed: bool
) -> None:
    """The header is written twice, as the counts and the bounds are known only after the last chunk."""
    point_format, vlrs = layout.point_format, list(layout.vlrs)
    if any(len(each.data) > records.LONGEST_VLR for each in vlrs):
        raise ValueError(f"LAS holds a CRS of at most {records.LONGEST_VLR} bytes.")
    if compressed:
        vlrs.append(records.Record(*records.COMPRESSION, b"lazrs", compression_record(point_format)))
    stream.write(layout.header + records.packed(vlrs, extended=False) + layout.padding)
    points_start, tally = stream.tell(), _Tally(layout)
    with compressing(stream, vlrs[-1].data) if compressed else nullcontext(stream.write) as store:
        for chunk in chunks:
            tally.add(chunk)
            if compressed and len(tally.waveform_channels) > 1:
                raise ValueError("lazrs garbles the waveform fields of several scanner channels. Write .las.")
            store(chunk.view(np.uint8).data)
    evlrs_start = stream.seek(0, 2)
    stream.write(records.packed(layout.evlrs, extended=True))
    waveforms_start = stream.tell()
    stream.writelines(layout.waveforms)
    has_waveforms = stream.tell() > waveforms_start
    evlr_count = len(layout.evlrs) + has_waveforms
    header = tally.header().changed(
        points_start=points_start,
        vlr_count=len(vlrs),
        format=point_format.id | COMPRESSED_BIT * compressed,
        point_size=point_format.size,
        waveforms_start=waveforms_start * has_waveforms,
        evlrs_start=evlrs_start * bool(evlr_count),
        evlr_count=evlr_count,
    )
    stream.seek(0)
    stream.write(header)
    if point_format.has_waveform_packet and header.number("encoding") & EXTERNAL_WAVEFORMS_BIT:
        warnings.warn(
            "The waveforms are in a .wdp file beside the source. Copy it, with the new file's name.",
            stacklevel=4,
        )


class _Tally:
    """What the header says of the points."""

    def __init__(self, layout: LasLayout) -> None:
        self._layout = layout
        self._returns = np.zeros(16, np.int64)
        self.waveform_channels: set[int] = set()
        self._ends = np.array([[-np.inf, np.inf]] * 3)

    def add(self, chunk: np.ndarray) -> None:
        points = laspy.PackedPointRecord(chunk, self._layout.point_format)
        if points.point_format.id in (9, 10):
            self.waveform_channels.update(np.unique(points["scanner_channel"]).tolist())
        numbers = np.asarray(points["return_number"])
        for number in range(int(numbers.max()) + 1):
            self._returns[number] += np.count_nonzero(numbers == number)
        for ends, name in zip(self._ends, STORED_AXES, strict=True):
            steps = chunk[name].copy()
            ends[:] = max(ends[0], steps.max()), min(ends[1], steps.min())

    def header(self) -> Header:
        header, grid, count = self._layout.header, self._layout.grid, int(self._returns.sum())
        is_old = header.number("minor") < 4
        if is_old and count > _MOST_LEGACY_POINTS:
            raise ValueError(f"LAS before 1.4 holds at most {_MOST_LEGACY_POINTS} points.")
        has_legacy = is_old or (header.number("legacy_count") > 0 and count <= _MOST_LEGACY_POINTS)
        bounds = np.sort(self._ends * grid.scales[:, None] + grid.offsets[:, None])[:, ::-1]
        return header.changed(
            scales=grid.scales,
            offsets=grid.offsets,
            bounds=bounds if count else 0,
            count=count,
            returns=self._returns[1:],
            legacy_count=count * has_legacy,
            legacy_returns=self._returns[1:6] * has_legacy,
        )
