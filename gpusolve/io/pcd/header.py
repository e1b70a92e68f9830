"""A PCD file's header, which pypcd4 checks and composes."""

from typing import Any, BinaryIO

import numpy as np
from pypcd4 import MetaData

from gpusolve.io.names import check_distinct

PADDING = "_ "  # starts the name of a field `_`, of which there may be several. No other has a space.
_LISTS = ("fields", "size", "type", "count", "viewpoint")
_WORDS = ("width", "height", "points", "data")
_LONGEST_LINE = 1 << 20
_LONGEST_ROW = 1 << 20  # in bytes. PCL's largest descriptor takes 8,000.


def read_header(stream: BinaryIO) -> tuple[MetaData, tuple[str, ...], int]:
    """The header, its comments and its number of lines. The stream is left at the data."""
    entries: dict[str, Any] = {}
    comments, number = [], 0
    while "data" not in entries:
        number += 1
        if not (raw := stream.readline(_LONGEST_LINE)):
            raise ValueError("the header has no DATA line. Is the file cut short?")
        line = raw.decode("utf-8-sig", "surrogateescape").strip()
        key, *words = line.split() or [""]
        key = "fields" if key.lower() == "columns" else key.lower()
        if key.startswith("#"):
            comments.append(line)
        elif key in _LISTS:
            entries[key] = words
        elif key in _WORDS:
            entries[key] = " ".join(words).lower()
        elif key not in ("", "version"):
            raise ValueError(f"line {number}: {line[:40]!r} does not belong in a PCD header.")
    return _checked(entries), tuple(comments), number


def _checked(entries: dict[str, Any]) -> MetaData:
    """Files before version 0.7 may lack all but the fields and one of the two counts."""
    width = len(entries.get("fields", ()))
    defaults = {"size": [4] * width, "type": ["F"] * width, "count": [1] * width}
    defaults |= {"width": entries.get("points", 0), "points": 0}
    try:
        header = MetaData(**defaults | entries)
    except ValueError as error:
        fault = error.errors()[0]  # type: ignore[attr-defined]
        raise ValueError(f"the header's {fault['loc'][0].upper()} is wrong: {fault['msg']}.") from None
    if not len(header.size) == len(header.type) == len(header.count) == width:
        raise ValueError(f"SIZE, TYPE and COUNT must each have an entry for the {width} FIELDS.")
    if "points" in entries and header.points != header.width * header.height:
        raise ValueError(f"POINTS is {header.points}, and WIDTH x HEIGHT {header.width} x {header.height}.")
    if not np.isfinite(header.viewpoint).all():
        raise ValueError("VIEWPOINT is not finite.")
    check_distinct(name for name in header.fields if name != "_")
    return header.derive(points=header.width * header.height)


def row_type(header: MetaData) -> np.dtype:
    """Unlike pypcd4's, it keeps the values of a field together, as compressed files do."""
    if sum(size * count for size, count in zip(header.size, header.count, strict=True)) > _LONGEST_ROW:
        raise ValueError(f"SIZE and COUNT give a point more than the limit of {_LONGEST_ROW} bytes.")
    members = []
    for at, entry in enumerate(zip(header.fields, header.type, header.size, header.count, strict=True)):
        name, kind, size, count = entry
        if size not in ((4, 8) if kind == "F" else (1, 2, 4, 8)):
            raise ValueError(f"field {name!r} has TYPE {kind} and SIZE {size}, which is no type of PCD's.")
        name = f"{PADDING}{at}" if name == "_" else name
        members.append((name, f"<{kind.lower()}{size}", (count,) if count > 1 else ()))
    return np.dtype(members)


def write_header(
    stream: BinaryIO, columns: dict[str, np.ndarray], comments: tuple[str, ...], **entries: Any
) -> None:
    header = MetaData(
        fields=["_" if name.startswith(PADDING) else name for name in columns],
        size=[column.itemsize for column in columns.values()],
        type=[column.dtype.kind.upper() for column in columns.values()],
        count=[column.shape[1] if column.ndim == 2 else 1 for column in columns.values()],
        **entries,
    )
    stream.write("\n".join([*comments, header.compose_header()]).encode(errors="surrogateescape"))
