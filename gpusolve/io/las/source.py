"""An open LAS or LAZ file, whose header has been checked against its size."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BufferedReader

import laspy
import lazrs
import numpy as np

from gpusolve.io.las import records
from gpusolve.io.las.compression import CompressedPoints
from gpusolve.io.las.grid import Grid
from gpusolve.io.las.header import LEAST_SIZE, Header
from gpusolve.io.las.layout import LasLayout
from gpusolve.io.las.packing import field_names
from gpusolve.io.las.projection import crs_of
from gpusolve.io.names import AXES

# lazrs gives each thread 50,000 points at a time.
CHUNK = 100_000 * min(max(os.cpu_count() or 1, 4), 16)
_ABSURD = 1e100  # as a step or an offset; what is computed from less cannot overflow
_WAVEFORM_PIECE = 1 << 22


class Source:
    """`layout` lacks the waveforms, which may be too large to hold: `waveforms()` reads them."""

    def __init__(self, stream: BufferedReader) -> None:
        self._stream, self._size = stream, os.fstat(stream.fileno()).st_size
        header = self._read_header()
        self._start = header.number("points_start")
        walked = records.walk(stream, len(header), self._start, header.number("vlr_count"), extended=False)
        vlrs = [record._replace(data=stream.read(length)) for record, length in walked]
        padding = stream.read(self._start - stream.tell())
        stream.seek(0)
        with _damage("the header"):
            self._parsed = laspy.LasHeader.read_from(stream)
            dimensions = self._parsed.point_format.dimensions
            for at, each in enumerate(dimensions):
                dimensions[at] = each if each.name.strip() else each._replace(name=f"unnamed_{at}")
            self._type = self._parsed.point_format.dtype()
        self.count: int = self._parsed.point_count
        self._compressed: CompressedPoints | None = None
        self._locate_points(header, records.find(vlrs, records.COMPRESSION))
        self._waveforms = range(0)
        evlrs = self._read_evlrs(header)
        grid = Grid(header.get("scales"), header.get("offsets"))
        if not (
            np.abs([grid.scales, grid.offsets]).max() < _ABSURD and np.abs(grid.scales).min() > 1 / _ABSURD
        ):
            raise ValueError(f"the header's scales {grid.scales} and offsets {grid.offsets} are not usable.")
        self.layout = LasLayout(
            order=(*AXES, *field_names(self._parsed.point_format)),
            header=header,
            point_format=self._parsed.point_format,
            grid=grid,
            centre=np.nan_to_num(header.get("bounds").clip(-_ABSURD, _ABSURD)).mean(axis=1),
            vlrs=[each for each in vlrs if not each.is_index],
            padding=padding,
            evlrs=evlrs,
            crs=crs_of([*vlrs, *evlrs]),
        )

    def chunks(self, fields: Collection[str] | None = None) -> Iterator[np.ndarray]:
        """The point records, in one buffer that each chunk overwrites. Only `fields` need be right."""
        if not self.count:
            return
        self._stream.seek(self._start)
        with _damage("the points"):
            fill = self._compressed.reader(fields) if self._compressed else self._read_plain
        buffer = np.empty(min(CHUNK, self.count) * self._type.itemsize, np.uint8)
        for done in range(0, self.count, CHUNK):
            chunk = buffer[: min(CHUNK, self.count - done) * self._type.itemsize]
            with _damage("the points"):
                fill(chunk)
            yield chunk.view(self._type)

    def waveforms(self) -> Iterator[bytes]:
        for start in self._waveforms[::_WAVEFORM_PIECE]:
            self._stream.seek(start)
            yield self._stream.read(min(_WAVEFORM_PIECE, self._waveforms.stop - start))

    def _read_plain(self, chunk: np.ndarray) -> None:
        if self._stream.readinto(chunk.data) < len(chunk):
            raise ValueError("the file has shrunk")

    def _read_header(self) -> Header:
        header = Header(self._stream.read(LEAST_SIZE))
        if not header.startswith(b"LASF"):
            raise ValueError("this is not a LAS or LAZ file: it should start with 'LASF'.")
        if len(header) < LEAST_SIZE or header.number("points_start") > self._size:
            raise ValueError("the file ends within its header. Is it cut short?")
        major, minor, size = map(header.number, ("major", "minor", "size"))
        least = laspy.header.LAS_HEADERS_SIZE.get(f"{major}.{minor or 1}")
        if least is None:
            raise ValueError(f"LAS {major}.{minor} is not a known version.")
        if not least <= size <= header.number("points_start"):
            raise ValueError(f"a header of {size} bytes does not suit LAS {major}.{minor} and this file.")
        return Header(header + self._stream.read(size - LEAST_SIZE))

    def _locate_points(self, header: Header, compression: bytes) -> None:
        """And check that there are as many as the header declares."""
        later = [
            header.number("waveforms_start"),
            header.number("evlr_count") and header.number("evlrs_start"),
        ]
        end = min(each for each in (*later, self._size) if self._start <= each <= self._size)
        if self._parsed.are_points_compressed:
            with _damage("the points"):
                points = CompressedPoints(
                    self._stream, compression, self._parsed.point_format, self._start, end
                )
            self._compressed, least, most = points, points.least, points.most
        else:
            least = most = (end - self._start) // self._type.itemsize
        declared = f"the header declares {self.count} points, and the file"
        if self.count > most:
            raise ValueError(f"{declared} has room for {most}. Is it cut short?")
        if self.count < least:
            surplus = f"{declared} seems to hold {least} or more. `lasinfo -repair` corrects the count."
            if not self.count:
                raise ValueError(surplus)
            warnings.warn(f"{self._stream.name}: {surplus}", stacklevel=2)

    def _read_evlrs(self, header: Header) -> list[records.Record]:
        start, count = header.number("evlrs_start"), header.number("evlr_count")
        waveforms = header.number("waveforms_start")
        if (
            not count
            and waveforms >= self._start
            and self._parsed.global_encoding.waveform_data_packets_internal
        ):
            start, count = waveforms, 1  # LAS 1.3 has this one only
        evlrs = []
        for record, length in records.walk(self._stream, start, self._size, count, extended=True):
            after = self._stream.tell() + length
            if start == waveforms or record.kind == records.WAVEFORMS:
                self._waveforms = range(start, after)
            elif not record.is_index:
                evlrs.append(record._replace(data=self._stream.read(length)))
            start = after
        return evlrs


@contextmanager
def _damage(part: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        known = (laspy.LaspyException, lazrs.LazrsError, ValueError, OverflowError, ZeroDivisionError)
        if not isinstance(error, known) and type(error).__name__ != "PanicException":  # Rust's has no module
            raise
        cause = repr(error) if isinstance(error, laspy.LaspyException) else error  # some give only a number
        raise ValueError(f"{part} cannot be read ({cause}). Is it damaged or cut short?") from None
