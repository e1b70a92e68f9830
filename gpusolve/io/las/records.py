"""Variable-length records, before the points (VLRs) and after them (EVLRs), byte for byte."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

Kind = tuple[bytes, int]

EXTRA_BYTES = (b"LASF_Spec", 4)
WAVEFORMS = (b"LASF_Spec", 65535)
COMPRESSION = (b"laszip encoded", 22204)
LONGEST_VLR = 2**16 - 1

_HEADINGS = {False: struct.Struct("<H16sHH32s"), True: struct.Struct("<H16sHQ32s")}
_MOST_RECORDS = 100_000


class Record(NamedTuple):
    user: bytes
    number: int
    description: bytes
    data: bytes
    reserved: int = 0

    @property
    def kind(self) -> Kind:
        return self.user.partition(b"\0")[0], self.number

    @property
    def is_index(self) -> bool:
        """Whether it says where in this one file the points lie, as COPC's octree and LAStools' LAX do."""
        user, number = self.kind
        return user == b"copc" or (user, number) in (COMPRESSION, (b"LAStools", 30))


def walk(stream: BinaryIO, start: int, end: int, count: int, extended: bool) -> Iterator[tuple[Record, int]]:
    """Each record without its data, and the data's length, with the stream at that data."""
    heading = _HEADINGS[extended]
    name = "extended records" if extended else "records"
    if count > _MOST_RECORDS:
        raise ValueError(f"the header declares {count} {name}, and at most {_MOST_RECORDS} are read.")
    for index in range(count):
        if (after := start + heading.size) <= end:
            stream.seek(start)
            reserved, user, number, length, description = heading.unpack(stream.read(heading.size))
            after += length
        if after > end:
            raise ValueError(f"the header declares {count} {name}, and {index} are whole. Is it cut short?")
        yield Record(user, number, description, b"", reserved), length
        start = after


def packed(records: Iterable[Record], extended: bool) -> bytes:
    pack = _HEADINGS[extended].pack
    return b"".join(
        pack(each.reserved, each.user, each.number, len(each.data), each.description) + each.data
        for each in records
    )


def find(records: Iterable[Record], kind: Kind) -> bytes:
    """The data of the first record of this kind; empty if there is none."""
    return next((each.data for each in records if each.kind == kind), b"")
