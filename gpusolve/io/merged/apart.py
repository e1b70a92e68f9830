"""Merged scans in a format that keeps them apart, each with its own records and its new pose."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO

import numpy as np

from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.merged.pieces import SCAN_FIELD, with_index
from gpusolve.io.merged.posed import PosedScans
from gpusolve.io.stored_scans import SEVERAL_SCANS


def write_apart(stream: BinaryIO, suffix: str, posed: PosedScans) -> list[str]:
    """Returns what the file lacks. In PTX, the scans' order stands for `scan_index`."""
    from gpusolve.io.stations import Station, StationLayout  # which joins fields as this package does

    tables: dict[str, None] = {}

    def moved() -> Iterator[CloudFile]:
        for scan, cloud, pose in posed.clouds():
            tables.update(dict.fromkeys(cloud.filled_elements()))
            points, layout = cloud.points.astype(np.float64, copy=False), cloud.layout
            if not isinstance(layout, StationLayout):
                layout = StationLayout(
                    stations=(Station(points, np.eye(4), {}, title=posed.file_name(scan)),)
                )
            fields = with_index(cloud.fields, scan, len(points))
            yield replace(cloud, points=points, fields=fields, layout=layout, crs=posed.crs).moved(pose)

    left_out = import_module(SEVERAL_SCANS[suffix]).write_scans(stream, moved())
    return [name for name in (*left_out, *tables) if name != SCAN_FIELD]
