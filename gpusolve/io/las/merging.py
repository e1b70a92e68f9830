"""The header of a cloud that was merged from scans, of which some came from LAS files."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import laspy
import numpy as np

from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.las.arrangement import new_layout, standard_fields, with_wide_colours
from gpusolve.io.las.grid import Grid, bounds_of, grid_for
from gpusolve.io.las.header import EXTERNAL_WAVEFORMS_BIT, INTERNAL_WAVEFORMS_BIT, STANDARD_TIME_BIT
from gpusolve.io.las.layout import LasLayout, without_range
from gpusolve.io.las.projection import is_projection
from gpusolve.io.las.reader import read_layout
from gpusolve.io.las.records import EXTRA_BYTES, Record
from gpusolve.io.stored_scans import StoredScan


def with_header(cloud: CloudFile, scans: Sequence[object], names: Sequence[str]) -> CloudFile:
    """The anchor is the first of the `scans`."""
    layouts = list(map(_layout_of, scans))
    if not any(layouts):
        return cloud
    cloud = replace(cloud, fields=with_wide_colours(cloud.fields))
    bounds = bounds_of(cloud.points[np.isfinite(cloud.points).all(axis=1)])
    layout = new_layout(cloud, bounds, _grid(cloud, bounds, layouts))
    if anchor := layouts[0]:
        layout = _like(anchor, layout, cloud, all(each and each.extras == anchor.extras for each in layouts))
    stale = STANDARD_TIME_BIT | INTERNAL_WAVEFORMS_BIT | EXTERNAL_WAVEFORMS_BIT
    encoding = layout.header.number("encoding") & ~stale | _time_bit(layouts, names)
    return replace(cloud, layout=replace(layout, header=layout.header.changed(encoding=encoding)))


def _layout_of(scan: object) -> LasLayout | None:
    if isinstance(scan, StoredScan) and scan.path.suffix.lower() in (".las", ".laz"):
        return read_layout(scan.path)
    return scan.layout if isinstance(scan, CloudFile) and isinstance(scan.layout, LasLayout) else None


def _grid(cloud: CloudFile, bounds: np.ndarray, layouts: list[LasLayout | None]) -> Grid:
    """The finest of the scans' steps, if all have steps and those reach. The anchor's points stay on it."""
    grids = [each.grid for each in layouts if each]
    if len(grids) == len(layouts):
        with suppress(ValueError):
            return Grid(np.abs([each.scales for each in grids]).min(axis=0), grids[0].offsets).around(bounds)
    return grid_for(cloud.points[np.isfinite(cloud.points).all(axis=1)], bounds)


def _like(anchor: LasLayout, new: LasLayout, cloud: CloudFile, shares_extras: bool) -> LasLayout:
    """The anchor's records; and its header and point format, unless the new ones hold more of the fields."""
    base = replace(anchor, point_format=laspy.PointFormat(anchor.point_format.id))
    if len(standard_fields(cloud.fields, base)[1]) > len(standard_fields(cloud.fields, new)[1]):
        vlrs, evlrs = ([each for each in own if not is_projection(each)] for own in (base.vlrs, base.evlrs))
        base = replace(new, vlrs=vlrs, evlrs=evlrs).placed_in(replace(cloud, layout=anchor))
    described = anchor.descriptors().values() if shares_extras else ()
    if shares_extras:
        base.point_format.dimensions.extend(anchor.extras)
    # `find_scans` knows a merged cloud by the names in its first bytes.
    extras = Record(*EXTRA_BYTES, b"Extra bytes", b"".join(bytes(without_range(each)) for each in described))
    vlrs = [extras, *(each for each in base.vlrs if each.kind != EXTRA_BYTES)]
    return replace(base, vlrs=vlrs, grid=new.grid, waveforms=())


def _time_bit(layouts: list[LasLayout | None], names: Sequence[str]) -> int:
    """That of the first scan with times. Week time lacks its week, so neither kind converts to the other."""
    holders: dict[int, str] = {}
    for layout, name in zip(layouts, names, strict=True):
        if layout and "gps_time" in layout.point_format.dimension_names:
            holders.setdefault(layout.header.number("encoding") & STANDARD_TIME_BIT, name)
    if len(holders) > 1:
        warnings.warn(
            f"{holders[STANDARD_TIME_BIT]} has adjusted standard GPS time, and {holders[0]} GPS week time. "
            f"The file keeps the numbers, and declares them all as {next(iter(holders.values()))} does.",
            stacklevel=4,
        )
    return next(iter(holders), 0)
