"""Between a CRS and its records: WKT, or the GeoTIFF keys of files before LAS 1.4."""

import math
from collections.abc import Sequence

import numpy as np

from gpusolve.io.crs import parse_crs
from gpusolve.io.las.records import Record, find

WKT, KEYS = (b"LASF_Projection", 2112), (b"LASF_Projection", 34735)
_LIBLAS_WKT = (b"liblas", 2112)

# GeoTIFF's keys, and the values of the first.
_MODEL, _GEODETIC, _PROJECTED, _UNIT, _VERTICAL, _VERTICAL_UNIT = 1024, 2048, 3072, 3076, 4096, 4099
_IS_PROJECTED, _IS_GEOGRAPHIC, _IS_GEOCENTRIC = 1, 2, 3
_USER_DEFINED = 32767


def is_projection(record: Record) -> bool:
    return record.kind[0] == WKT[0] or record.kind == _LIBLAS_WKT


def crs_of(records: Sequence[Record]) -> str | None:
    for kind in WKT, _LIBLAS_WKT:
        if text := find(records, kind).partition(b"\0")[0].decode(errors="replace").strip(" '\r\n"):
            return text
    directory = find(records, KEYS)
    rows = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist()
    keys = {key: value for key, elsewhere, _, value in rows if value and not elsewhere}
    return _from_keys(keys) if keys else None


def crs_records(crs: str, as_keys: bool) -> list[Record]:
    """Keys if they are wanted and EPSG's codes describe the CRS; otherwise WKT."""
    if as_keys and (keys := _to_keys(crs)):
        rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in sorted(keys.items()))]
        return [Record(*KEYS, b"GeoTIFF GeoKeyDirectoryTag", np.array(rows, "<u2").tobytes())]
    return [Record(*WKT, b"OGC coordinate system WKT", _as_wkt(crs).encode() + b"\0")]


def _as_wkt(crs: str) -> str:
    """LAS asks for the first edition of WKT, which cannot express every CRS. Given WKT stays as it is."""
    if "[" in crs or (system := parse_crs(crs)) is None:
        return crs
    from pyproj.exceptions import CRSError

    try:
        return system.to_wkt("WKT1_GDAL")
    except CRSError:
        return system.to_wkt()


def _from_keys(keys: dict[int, int]) -> str | None:
    projected = _PROJECTED in keys or keys.get(_MODEL) == _IS_PROJECTED
    code = keys.get(_PROJECTED if projected else _GEODETIC)
    in_degrees = not projected and keys.get(_MODEL) == _IS_GEOGRAPHIC
    plan = _part(code, None if in_degrees else keys.get(_UNIT), vertical=False)
    if in_degrees and not plan:
        plan = _as_wkt("+proj=longlat")
    height = _part(keys.get(_VERTICAL), keys.get(_VERTICAL_UNIT), vertical=True)
    if not (plan and height):
        return plan or height
    both = f"{plan}+{height.removeprefix('EPSG:')}"
    if "[" in both:
        name = " + ".join(system.name for system in map(parse_crs, (plan, height)) if system)
        both = f'COMPD_CS["{name}",{_as_wkt(plan)},{_as_wkt(height)}]'
    return both if parse_crs(both) else plan


def _part(code: int | None, unit_code: int | None, vertical: bool) -> str | None:
    """The horizontal or vertical CRS. The key for the unit overrides the one that the code implies."""
    text = f"EPSG:{code}" if code and code < _USER_DEFINED else None
    if unit_code is None and not vertical:
        return text
    from pyproj import CRS, database

    system = parse_crs(text)
    if system is None or system.is_vertical != vertical:  # GeoTIFF 1.0 has its own codes for heights
        system = text = None
    units = database.get_units_map("EPSG", "linear").values()
    unit = next((each for each in units if each.code == str(unit_code)), None)
    if unit is None:
        return text
    if system is None:
        length = f'UNIT["{unit.name}",{unit.conv_factor!r}]'
        if vertical:
            return f'VERT_CS["unknown heights",VERT_DATUM["unknown",2005],{length}]'
        return f'LOCAL_CS["user-defined",LOCAL_DATUM["unknown",32767],{length}]'
    if system.is_geographic or math.isclose(system.axis_info[0].unit_conversion_factor, unit.conv_factor):
        return text
    description = system.to_json_dict()
    description.pop("id", None)
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return CRS.from_json_dict(description).to_wkt("WKT1_GDAL")


def _to_keys(crs: str) -> dict[int, int] | None:
    if (system := parse_crs(crs)) is None:
        return None
    keys = {}
    for part in system.sub_crs_list or [system]:
        code = part.to_epsg(min_confidence=90)
        if code is None or code >= _USER_DEFINED:
            return None
        if part.is_vertical:
            keys[_VERTICAL] = code
        elif part.is_projected:
            keys |= {_MODEL: _IS_PROJECTED, _PROJECTED: code}
        else:
            keys |= {_MODEL: _IS_GEOGRAPHIC if part.is_geographic else _IS_GEOCENTRIC, _GEODETIC: code}
    return keys
