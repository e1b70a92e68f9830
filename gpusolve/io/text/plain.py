"""Large tables of nothing but numbers, parsed straight from the file without holding its text."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpusolve.io.files import MOST_TEXT_BYTES, checked_size, read_text
from gpusolve.io.text.heading import HeaderTest
from gpusolve.io.text.table import Table, find_rows, parse_rows, parse_table

_LARGE_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
_PROBE_BYTES = 1 << 12
_PROBES = 99  # lines from the top, and as many from all over the file


def read_table(path: Path, is_header: HeaderTest, decimal: str | None, renamed: bool) -> Table:
    """As `parse_table` of the file's text, except that `lines` after the first may overlook blank ones."""
    size = checked_size(path, MOST_TEXT_BYTES)
    if size >= _LARGE_BYTES:
        with suppress(ValueError):  # the full parser reads the file, or says what is wrong with it
            return _read_plain(path, size, is_header, decimal, renamed)
    return parse_table(read_text(path), is_header, decimal, renamed=renamed)


def _read_plain(path: Path, size: int, is_header: HeaderTest, decimal: str | None, renamed: bool) -> Table:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES).splitlines()[:-1][:_PROBES]
        probes = []
        for place in np.linspace(_HEAD_BYTES, size - _PROBE_BYTES, _PROBES, dtype=np.int64):
            stream.seek(place)
            probes += stream.read(_PROBE_BYTES).splitlines()[1:-1][:1]
    some_lines = b"\n".join(head + probes).decode("utf-8-sig").split("\n")
    lines, delimiter, heading = find_rows(some_lines, is_header, renamed=renamed)
    sample = parse_rows(some_lines, lines, delimiter, heading, decimal)
    first = lines[0]
    if (
        first > len(head)
        or sample.notation.decimal != "."
        or any(each.dtype.kind == "T" for each in sample.columns)
    ):
        raise ValueError("these are not plain numbers")
    row_type = np.dtype([("", column.dtype) for column in sample.columns])
    rows = np.loadtxt(
        path.absolute(),
        row_type,
        None,
        delimiter,
        skiprows=first - 1,
        ndmin=1,
        encoding="utf-8-sig",
        quotechar='"',
    )
    if heading.count not in (None, len(rows)):
        raise ValueError("the count is not that of all the rows")
    return replace(
        sample, columns=[rows[name] for name in row_type.names or ()], lines=range(first, first + len(rows))
    )
