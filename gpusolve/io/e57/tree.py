"""An E57 file's tree of elements as Python values, so that it is written back whatever it holds.

A structure is a dict, a vector a list, a string a str, and a blob an array of bytes.
"""

import errno
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from gpusolve.io.cloud_file import Columns
from gpusolve.io.e57.numbers import Number

_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Table:
    """A compressed vector. The binding cannot read columns of text, which are only named."""

    prototype: dict[str, Number]
    columns: Columns
    unread: tuple[str, ...] = ()


@contextmanager
def opened(path: Path | str, mode: str) -> Iterator[Any]:
    """The library's file, whose errors become a ValueError or, for a failed write, an OSError."""
    file = None
    try:
        file = libe57.ImageFile(str(path), mode)
        yield file
        file.close()
    except libe57.E57Exception as error:
        cause = str(error).splitlines()[0]
        if mode == "r":
            raise ValueError(f"this is not a whole E57 file: {cause}.") from None
        if "WriteFailed" in cause or "ReadFailed" in cause:  # it reads back the page that it adds to
            raise OSError(errno.EIO, "the write failed. Is the disk full?") from None
        raise ValueError(f"E57 cannot hold this cloud: {cause}.") from None
    finally:
        if file is not None and file.isOpen():
            file.cancel()


def children(node: Any) -> list[Any]:
    return [node[at] for at in range(node.childCount())]


def loaded(node: Any, without: Collection[str] = ()) -> Any:
    """The node and all below it, but for the children of these names."""
    if isinstance(node, libe57.StructureNode):
        return {
            each.elementName(): loaded(each) for each in children(node) if each.elementName() not in without
        }
    if isinstance(node, libe57.VectorNode):
        return list(map(loaded, children(node)))
    if isinstance(node, libe57.StringNode):
        return node.value()
    if isinstance(node, libe57.CompressedVectorNode):
        return _loaded_table(node)
    if isinstance(node, libe57.BlobNode):
        _check_room(node, node.byteCount(), 8, "bytes")
        return node.read_buffer()
    return Number.of(node)


def store(parent: Any, name: str | None, value: Any) -> None:
    """Add the value to a structure, or with no name to a vector. A node takes data only once it is added."""
    file = parent.destImageFile()
    add: Callable[[Any], None] = parent.append if name is None else lambda node: parent.set(name, node)
    if isinstance(value, dict):
        add(node := libe57.StructureNode(file))
        for key, child in value.items():
            store(node, key, child)
    elif isinstance(value, list):
        add(node := libe57.VectorNode(file, True))
        for child in value:
            store(node, None, child)
    elif isinstance(value, str):
        add(libe57.StringNode(file, value))
    elif isinstance(value, np.ndarray):
        add(node := libe57.BlobNode(file, len(value)))
        node.write(value, 0, len(value))
    elif isinstance(value, Table):
        prototype = libe57.StructureNode(file)
        for key, number in value.prototype.items():
            set_path(prototype, key, number.node(file))
        add(node := libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True)))
        _write_table(node, value)
    else:
        add(value.node(file))


def set_path(parent: Any, path: str, node: Any) -> None:
    """As `set`, with the structures on the way."""
    *groups, name = path.split("/")
    for group in groups:
        if not parent.isDefined(group):
            parent.set(group, libe57.StructureNode(parent.destImageFile()))
        parent = parent[group]
    parent.set(name, node)


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a prototype, by their paths."""
    for child in children(node):
        if isinstance(child, libe57.StructureNode | libe57.VectorNode):
            yield from leaves(child, f"{path}{child.elementName()}/")
        else:
            yield path + child.elementName(), child


def _loaded_table(node: Any) -> Table:
    fields, count = dict(leaves(libe57.StructureNode(node.prototype()))), node.childCount()
    prototype = {
        name: Number.of(each) for name, each in fields.items() if not isinstance(each, libe57.StringNode)
    }
    _check_room(node, count, max(1, sum(each.bits for each in prototype.values())), "points")
    arrays = {name: np.empty(count, each.buffer_type) for name, each in prototype.items()}
    if count and arrays:
        reader = node.reader(_buffers(node, arrays))
        try:
            if (found := reader.read()) != count:
                raise ValueError(f"the header promises {count} points, and the file holds {found}.")
        finally:
            reader.close()
    columns = {name: arrays[name].astype(each.dtype, copy=False) for name, each in prototype.items()}
    return Table(prototype, columns, tuple(name for name in fields if name not in prototype))


def _write_table(node: Any, table: Table) -> None:
    count = max(map(len, table.columns.values()))
    arrays = {name: np.empty(_ROWS_AT_ONCE, each.buffer_type) for name, each in table.prototype.items()}
    writer = node.writer(_buffers(node, arrays))
    try:
        for start in range(0, max(count, 1), _ROWS_AT_ONCE):
            size = min(_ROWS_AT_ONCE, count - start)
            for name, array in arrays.items():
                array[:size] = table.columns[name][start : start + size]
            writer.write(size)
    finally:
        writer.close()


def _buffers(node: Any, arrays: Columns) -> Any:
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(node.destImageFile(), name, array, len(array), True, True))
    return buffers


def _check_room(node: Any, count: int, bits: int, what: str) -> None:
    if not 0 <= count * bits <= 8 * Path(node.destImageFile().fileName()).stat().st_size:
        raise ValueError(f"the header promises {count} {what}, which is more than the file can hold.")
