"""ASCII STL: one or more named solids, each a run of facets."""

import re
from typing import BinaryIO, NoReturn

import numpy as np

from gpusolve.io.rows import format_rows

_FACET = (
    "facet normal {} {} {}\n  outer loop\n"
    "    vertex {} {} {}\n    vertex {} {} {}\n    vertex {} {} {}\n"
    "  endloop\nendfacet\n"
)
_WORDS = _FACET.split()
_FACET_END = re.compile("endfacet", re.I)
_START = re.compile(r"\s*solid[ \t]*(.*)", re.I)
_END = re.compile(r"end ?solid.*", re.I)
_BATCH_CHARACTERS = 1 << 20


def read_solids(text: str) -> tuple[list[str], list[np.ndarray]]:
    """The name of each solid, and its triangles' normals and three corners as (F, 4, 3)."""
    names, solids, place = [], [], 0
    while start := _START.match(text, place):
        if not (end := _END.search(text, start.end())):
            raise ValueError("the file ends before 'endsolid'. Is it cut short?")
        names.append(start[1].strip())
        solids.append(_facets(text, start.end(), end.start()))
        place = end.end()
    if rest := text[place:].lstrip().rstrip("\0\x1a"):
        raise ValueError(f"line {_line(text, text.index(rest, place))}: {rest[:40]!r} follows 'endsolid'.")
    return names, solids


def write_solid(stream: BinaryIO, name: str, vectors: np.ndarray) -> None:
    stream.write(f"solid {name}\n".encode(errors="surrogateescape"))
    for rows in format_rows(list(vectors.reshape(-1, 12).T), " "):
        stream.write("".join(_FACET.format(*row.split()) for row in rows).encode())
    stream.write(f"endsolid {name}\n".encode(errors="surrogateescape"))


def _facets(text: str, start: int, end: int) -> np.ndarray:
    batches = [np.empty((0, 12))]
    while start < end:
        found = _FACET_END.search(text, start + _BATCH_CHARACTERS, end)
        stop = found.end() if found else end
        try:
            batches.append(_numbers(text[start:stop].lower().split()))
        except ValueError:
            _refuse(text, start, stop)
        start = stop
    return np.concatenate(batches).reshape(-1, 4, 3)


def _numbers(words: list[str]) -> np.ndarray:
    columns = [(word, words[place :: len(_WORDS)]) for place, word in enumerate(_WORDS)]
    if len(words) % len(_WORDS) or any(set(column) - {word} for word, column in columns if word != "{}"):
        raise ValueError("these are not whole facets")
    return np.array([column for word, column in columns if word == "{}"], np.float64).T


def _refuse(text: str, start: int, stop: int) -> NoReturn:
    for place, found in enumerate(re.compile(r"\S+").finditer(text, start, stop)):
        wanted = _WORDS[place % len(_WORDS)]
        if not (_is_float(found[0]) if wanted == "{}" else found[0].lower() == wanted):
            expected = "a number with a decimal point" if wanted == "{}" else repr(wanted)
            raise ValueError(
                f"line {_line(text, found.start())}: expected {expected}, not {found[0][:40]!r}."
            )
    raise ValueError(f"line {_line(text, stop)}: the last facet is not whole.")


def _is_float(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _line(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1
