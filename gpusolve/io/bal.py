"""Bundle Adjustment in the Large: three counts, a line for each observation, then cameras and points."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from gpusolve.io.checks import finite, indices
from gpusolve.io.files import PathLike, check_writable, named_errors, read_text, reading, replacing
from gpusolve.io.lines import Lines, batches
from gpusolve.io.rows import write_rows

_CAMERA_SIZE, _POINT_SIZE = 9, 3


@dataclass(frozen=True, eq=False)
class BundleFile:
    """Observation k is point `point_index[k]`, seen by camera `camera_index[k]` at `pixels[k]`."""

    cameras: np.ndarray  # (c, 9): rotation vector, translation, focal length, k1, k2
    points: np.ndarray  # (p, 3)
    camera_index: np.ndarray  # (k,)
    point_index: np.ndarray  # (k,)
    pixels: np.ndarray  # (k, 2)


def read_bal(path: PathLike) -> BundleFile:
    """Read a BAL file, which may be compressed (.gz, .bz2).

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is damaged. The message names it and the line.
    """
    with reading(path) as file:
        return _parse(batches(read_text(file)))


def write_bal(path: PathLike, bundle: BundleFile) -> None:
    """Write a BAL file with every digit, compressed if its name ends in .gz or .bz2.

    An earlier file is replaced only once the new one is whole.
    """
    file = Path(path)
    check_writable(file)
    with named_errors(file):
        cameras = finite("cameras", bundle.cameras, (None, _CAMERA_SIZE))
        points = finite("points", bundle.points, (None, _POINT_SIZE))
        pixels = finite("pixels", bundle.pixels, (None, 2))
        camera_index = indices("camera_index", bundle.camera_index, (len(pixels),), len(cameras))
        point_index = indices("point_index", bundle.point_index, (len(pixels),), len(points))
        if not len(pixels):
            raise ValueError("pixels is empty, and a BAL file needs an observation.")
    with replacing(file) as stream:
        stream.write(f"{len(cameras)} {len(points)} {len(pixels)}\n".encode())
        write_rows(stream, [camera_index, point_index, *pixels.T], " ")
        write_rows(stream, [np.append(cameras, points)], " ")


def _parse(remaining: Iterator[Lines]) -> BundleFile:
    """Nothing is allocated from the header's counts, which may be false."""
    first = next(remaining)
    cameras, points, observations = _header(first[:1])
    size = _CAMERA_SIZE * cameras + _POINT_SIZE * points
    promise = (
        f"line {first.numbers[0]} promises {cameras} cameras, {points} points and {observations} observations"
    )
    pairs, pixels, parameters = [], [], []
    observations_left, parameters_left = observations, size
    last = first
    for last in filter(None, chain([first[1:]], remaining)):
        observed, rest = last[:observations_left], last[observations_left:]
        pair, pixel = observed.table(2, 2, f"camera, point, x and y, as {promise}")
        _check_indices(observed, pair[:, 0], "camera", cameras)
        _check_indices(observed, pair[:, 1], "point", points)
        values = rest.values(np.float64)
        if len(values) > parameters_left:
            beyond = np.cumsum([len(text.split()) for text in rest.texts]) > parameters_left
            rest.refuse(beyond, lambda _: f"there are numbers after the last point; {promise}.")
        observations_left -= len(observed)
        parameters_left -= len(values)
        pairs.append(pair)
        pixels.append(pixel)
        parameters.append(values)
    if parameters_left:
        raise ValueError(f"line {last.numbers[-1]}: the file ends too early; {promise}.")
    camera_values, point_values = np.split(np.concatenate(parameters), [_CAMERA_SIZE * cameras])
    return BundleFile(
        cameras=camera_values.reshape(cameras, _CAMERA_SIZE),
        points=point_values.reshape(points, _POINT_SIZE),
        camera_index=np.concatenate([pair[:, 0] for pair in pairs]),
        point_index=np.concatenate([pair[:, 1] for pair in pairs]),
        pixels=np.concatenate(pixels),
    )


def _header(line: Lines) -> list[int]:
    try:
        counts, _ = line.table(3, 0, "cameras, points, observations")
    except ValueError as error:
        raise ValueError(f"{error} A BAL file starts with these three counts.") from None
    line.refuse(counts.min(axis=1) < 1, lambda _: "a BAL file needs a camera, a point and an observation.")
    return counts[0].tolist()


def _check_indices(lines: Lines, index: np.ndarray, name: str, count: int) -> None:
    lines.refuse(
        (index < 0) | (index >= count),
        lambda row: f"there is no {name} {index[row]}: they are numbered from 0 to {count - 1}.",
    )
