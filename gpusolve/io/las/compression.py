"""lazrs, with checks on the lengths that it would trust: it aborts the process if memory runs out."""

import errno
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

_UNCHUNKED, _LAYERED = 1, 3  # the record's first byte, in the earliest LAZ and from point format 6 on
_ITEMS_START, _OLD_WAVEFORM_ITEM = 34, 9
_LAYER_COUNTS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte is another
_MOST_POINTS_PER_BYTE = 1000  # copies of one point compress to a few hundred
_LONGEST_PARALLEL_CHUNK = 1_000_000

_Layers = laspy.DecompressionSelection
_LAYERS = {
    "classification": _Layers.CLASSIFICATION,
    "withheld": _Layers.FLAGS,
    "intensity": _Layers.INTENSITY,
    "user_data": _Layers.USER_DATA,
    "point_source_id": _Layers.POINT_SOURCE_ID,
    "return_number": _Layers.XY_RETURNS_CHANNEL,
    "number_of_returns": _Layers.XY_RETURNS_CHANNEL,
}


class CompressedPoints:
    """The bytes from `start` to `end` of a LAZ file. It holds between `least` and `most` points."""

    def __init__(
        self, stream: BinaryIO, record: bytes, point_format: laspy.PointFormat, start: int, end: int
    ) -> None:
        self._stream, self._record, self._format, self._start = stream, record, point_format, start
        if not record:
            raise ValueError("the record that says how they are compressed is missing")
        self._settings = lazrs.LazVlr(record)
        if self._settings.item_size() != point_format.size:
            raise ValueError("they have another size than the header says")
        self.least, self.most = 0, (end - start) * _MOST_POINTS_PER_BYTE
        self._is_parallel = False
        if record[0] != _UNCHUNKED and end - start > 8:
            chunks = self._chunks()
            if record[0] == _LAYERED:
                counts = list(self._layered_counts(chunks))
                self.least = sum(counts)
            else:
                counts = [count for count, size in chunks if size >= point_format.size]
                self.least = sum(counts[:-1]) + bool(counts)
            self.most = min(self.most, sum(counts))
            self._is_parallel = all(count <= _LONGEST_PARALLEL_CHUNK for count, _ in chunks)

    def reader(self, fields: Collection[str] | None) -> Callable[[np.ndarray], object]:
        """Fills buffers with the records in turn. Layers that hold none of the `fields` are skipped."""
        layers = _Layers.all()
        if fields is not None:
            known = _LAYERS | dict.fromkeys(self._format.extra_dimension_names, _Layers.ALL_EXTRA_BYTES)
            layers = _Layers.base() | _Layers.Z
            for name in fields:
                layers |= known.get(name, _Layers.all())
        self._stream.seek(self._start)
        kind = lazrs.ParLasZipDecompressor if self._is_parallel else lazrs.LasZipDecompressor
        return kind(self._stream, self._record, layers.to_lazrs()).decompress_many

    def _chunks(self) -> list[tuple[int, int]]:
        """The most points in each, and its bytes."""
        size = self._stream.seek(0, 2)
        (table,) = self._numbers(self._start, "<i8")
        if table == -1:  # its writer could not seek, and put the place last
            (table,) = self._numbers(size - 8, "<i8")
        if not self._start + 8 <= table <= size - 8:
            raise ValueError("the table of chunks lies outside the file")
        if self._numbers(table + 4, "<u4")[0] > (table - self._start) // self._format.size + 1:
            raise ValueError("the table of chunks lists more than there is room for")
        self._stream.seek(self._start)
        chunks = lazrs.read_chunk_table(self._stream, self._settings)
        if sum(size for _, size in chunks) > table - self._start:
            raise ValueError("the table of chunks lists more bytes than there are")
        return chunks

    def _layered_counts(self, chunks: list[tuple[int, int]]) -> Iterator[int]:
        """A chunk starts with a plain record, then its count of points and the size of each layer."""
        layers = _LAYER_COUNTS.get(self._format.id, 0) + self._format.num_extra_bytes
        start = self._start + 8
        for _, size in chunks:
            if (room := size - self._format.size - 4 * (1 + layers)) >= 0:
                count, *sizes = self._numbers(start + self._format.size, "<u4", 1 + layers)
                if sum(sizes) > room:
                    raise ValueError("a chunk's layers are larger than the chunk")
                yield count
            start += size

    def _numbers(self, start: int, kind: str, count: int = 1) -> list[int]:
        self._stream.seek(start)
        return np.frombuffer(self._stream.read(count * np.dtype(kind).itemsize), kind, count).tolist()


def compression_record(point_format: laspy.PointFormat) -> bytes:
    """lazrs labels the waveforms of formats 4 and 5 as version 2. They are 1, and LASzip reads no other."""
    settings = lazrs.LazVlr.new_for_compression(point_format.id, point_format.num_extra_bytes)
    record = bytearray(settings.record_data())
    items = np.frombuffer(record, "<u2", offset=_ITEMS_START).reshape(-1, 3)  # type, size, version
    items[items[:, 0] == _OLD_WAVEFORM_ITEM, 2] = 1
    return bytes(record)


@contextmanager
def compressing(stream: BinaryIO, record: bytes) -> Iterator[Callable[[memoryview], object]]:
    """Yield what takes the point records. lazrs reports the stream's errors as its own."""
    try:
        compressor = lazrs.ParLasZipCompressor(stream, lazrs.LazVlr(record))
        yield compressor.compress_many
        compressor.done()
    except lazrs.LazrsError as error:
        raise OSError(errno.EIO, f"the points cannot be written ({error}). Is the disk full?") from None
