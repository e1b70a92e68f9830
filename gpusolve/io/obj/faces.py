"""The lines that list a face's corners, each as v, v/vt, v//vn or v/vt/vn."""

import re

import numpy as np

from gpusolve.io.lines import Lines
from gpusolve.io.rows import first_refused

_LAST_SLASHES = re.compile(r"/+(?![\d/])")


def parse_faces(lines: Lines, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's three indices, from 0 and with -1 for none, and the number of corners in each line.

    `above` counts, for each line, the points, texture places and normals that negative indices go back from.
    """
    try:
        corners, lengths = _parse(lines.texts)
    except ValueError:
        row = first_refused(lines.texts, _parse)
        raise ValueError(
            f"line {lines.numbers[row]}: {lines.texts[row][:60]!r} is not a face of three or more corners "
            "such as 1, 1/2, 1//3 or 1/2/3, which count from 1."
        ) from None
    is_relative = corners < 0
    if is_relative.any():
        corners = np.where(is_relative, corners + np.repeat(above, lengths, axis=0) + 1, corners)
        wrong = np.logical_or.reduceat(
            (is_relative & (corners < 1)).any(axis=1), np.cumsum(lengths) - lengths
        )
        lines.refuse(wrong, lambda row: f"{lines.texts[row][:60]!r} counts back to before the file's start.")
    return corners - 1, lengths


def format_faces(indices: list[np.ndarray | None], bounds: np.ndarray) -> list[str]:
    """The lines of the faces whose corners lie between consecutive `bounds` in the three `indices`."""
    corner = "/".join("" if each is None else "%d" for each in indices).rstrip("/")
    lengths = np.diff(bounds).tolist()
    templates = {length: "f" + f" {corner}" * length for length in set(lengths)}
    numbers = np.column_stack([each[bounds[0] : bounds[-1]] for each in indices if each is not None]) + 1
    text = "\n".join(map(templates.__getitem__, lengths)) % tuple(numbers.ravel().tolist())
    if not numbers.all():  # 0 stands for no index
        text = _LAST_SLASHES.sub("", text.replace("/0", "/"))
    return text.split("\n")


def _parse(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Find all the numbers at once, and then each one's place from the character before it."""
    text = "".join(f" {each[1:].partition('#')[0]}\n" for each in texts).replace("//", "/0/")
    letters = np.frombuffer(text.encode("ascii"), np.uint8)
    in_number = (letters > ord(" ")) & (letters != ord("/"))
    starts = np.flatnonzero(in_number[1:] & ~in_number[:-1]) + 1
    if not len(starts) or letters[starts[0] - 1] == ord("/") or " /" in text:
        raise ValueError("a corner has no point")
    numbers = np.loadtxt([text.replace("/", " ").replace("\n", " ")], np.int64, comments=None, ndmin=1)
    is_point = letters[starts - 1] != ord("/")
    firsts, corner = np.flatnonzero(is_point), np.cumsum(is_point) - 1
    slots = np.arange(len(starts)) - firsts[corner]
    lengths = np.diff(np.searchsorted(starts[firsts], np.flatnonzero(letters == ord("\n"))), prepend=0)
    if len(numbers) != len(starts) or slots.max() > 2 or lengths.min() < 3 or not numbers[firsts].all():
        raise ValueError("a corner or a face is not whole")
    corners = np.zeros((len(firsts), 3), np.int64)
    corners[corner, slots] = numbers
    return corners, lengths
