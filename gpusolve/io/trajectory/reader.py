"""Reading the poses of many scans."""

import numpy as np

from gpusolve.io import npy
from gpusolve.io.files import PathLike, plain_suffix, read_text, reading
from gpusolve.io.g2o.reader import assemble
from gpusolve.io.g2o.records import parse_records
from gpusolve.io.json_text import distinct, parse_json
from gpusolve.io.trajectory.columns import parse_columns
from gpusolve.io.trajectory.labels import labelled
from gpusolve.io.trajectory.matching import Trajectory
from gpusolve.io.trajectory.poses import checked_poses, from_rows, is_known


def read_trajectory(path: PathLike, *, decimal: str | None = None) -> Trajectory:
    """Read the `T_world_scan` of many scans, from .json, .npy, .g2o, or text in TUM's or KITTI's columns.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is damaged. The message names it, and the line or the scan.
    """
    with reading(path) as file:
        if file.suffix.lower() == ".npy":
            return Trajectory(checked_poses("the array", npy.load(file)))
        text = read_text(file)
        if plain_suffix(file) == ".g2o":
            return _from_graph(text)
        if plain_suffix(file) == ".json" or text.lstrip().startswith("{"):
            return _from_json(text)
        poses, stamps = parse_columns(text, decimal)
        return Trajectory(poses) if stamps is None else labelled(text, poses, stamps)


def _from_graph(text: str) -> Trajectory:
    graph = assemble(parse_records(text), text)
    if not is_known(graph.poses).any():
        raise ValueError("there are no VERTEX lines. 'gpusolve solve' with --output adds them.")
    return labelled(text, from_rows(graph.poses), graph.ids.astype(np.float64))


def _from_json(text: str) -> Trajectory:
    document = parse_json(text)
    if isinstance(document, dict) and "T_world_scan" in document:
        names, document = document.get("names"), document["T_world_scan"]
        if isinstance(names, list) and isinstance(document, list):
            if len(names) != len(document):
                raise ValueError(f"there are {len(names)} names for {len(document)} poses.")
            document = distinct(list(zip(map(str, names), document, strict=True)))
    elif isinstance(document, dict) and "success" in document:
        raise ValueError('this result has no "T_world_scan". Is it from "gpusolve merge"?')
    if not isinstance(document, dict | list):
        raise ValueError("the JSON must be an object from names to matrices, or a list of matrices.")
    return Trajectory.of(document)
