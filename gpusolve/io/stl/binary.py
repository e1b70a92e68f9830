"""Binary STL: 80 bytes of any kind, a count, and 50 bytes for each triangle."""

from typing import BinaryIO

import numpy as np

TITLE_SIZE = 80
HEADER_SIZE = TITLE_SIZE + 4
_FACET = np.dtype([("vectors", "<f4", (4, 3)), ("attribute", "<u2")])


def is_binary(head: bytes, size: int) -> bool:
    """Many binary files start with "solid" as ASCII ones do, so the size decides first."""
    is_text = head.removeprefix(b"\xef\xbb\xbf").lstrip()[:5].lower() == b"solid" and b"\0" not in head
    return size == HEADER_SIZE + _count(head) * _FACET.itemsize or not is_text


def read_facets(stream: BinaryIO, size: int) -> tuple[bytes, np.ndarray, np.ndarray]:
    """The title, each triangle's normal and three corners as (F, 4, 3), and its 16 spare bits."""
    if size < HEADER_SIZE:
        raise ValueError(f"this is no STL file: it neither starts with 'solid' nor has {HEADER_SIZE} bytes.")
    head = stream.read(HEADER_SIZE)
    count, room = _count(head), (size - HEADER_SIZE) // _FACET.itemsize
    if count > room:
        raise ValueError(
            f"the header declares {count} triangles, and the file ends after {room}. Is it cut short?"
        )
    facets = np.fromfile(stream, _FACET, count)
    if (rest := stream.read()).strip(b"\0\r\n "):
        raise ValueError(f"{len(rest)} bytes follow the {count} triangles that the header declares.")
    return head[:TITLE_SIZE], facets["vectors"], facets["attribute"].astype(np.uint16)


def write_facets(stream: BinaryIO, title: bytes, vectors: np.ndarray, attribute: np.ndarray | int) -> None:
    facets = np.empty(len(vectors), _FACET)
    facets["vectors"], facets["attribute"] = vectors, attribute
    stream.write(title.ljust(TITLE_SIZE) + len(facets).to_bytes(4, "little"))
    stream.write(facets.data)


def _count(head: bytes) -> int:
    return int.from_bytes(head[TITLE_SIZE:HEADER_SIZE], "little")
