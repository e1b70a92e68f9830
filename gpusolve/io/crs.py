"""The units of coordinate reference systems, which must agree before one cloud is fitted to another."""

import math
from typing import TYPE_CHECKING, NamedTuple

from gpusolve.io.cloud_file import CloudFile

if TYPE_CHECKING:
    import pyproj

_SAME_UNIT = 5e-7  # above the rounding in WKT, and below the 2e-6 between the two feet


class _Unit(NamedTuple):
    name: str
    metres: float


def parse_crs(crs: str | None) -> "pyproj.CRS | None":
    """None if there is no text, or PROJ does not understand it: E57 allows any."""
    if not crs:
        return None
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        return None


def crs_name(crs: str) -> str:
    """A few words for a message."""
    system = parse_crs(crs)
    return system.name if system else crs[:60]


def check_same_units(source: CloudFile, target: CloudFile) -> None:
    """Raise a ValueError if either cloud is in degrees, or their CRSs have different units.

    A CRS that says nothing of heights is taken to have them in its horizontal unit.
    """
    first, second = _units("source", source.crs), _units("target", target.crs)
    for axes, ours, theirs in zip(("horizontal coordinates", "heights"), first, second, strict=True):
        if ours and theirs and not math.isclose(ours.metres, theirs.metres, rel_tol=_SAME_UNIT):
            raise ValueError(
                f"The units differ: the source has its {axes} in {ours.name} "
                f"({crs_name(source.crs or '')}), and the target in {theirs.name} "
                f"({crs_name(target.crs or '')}). Reproject one to the other's CRS, with PDAL or las2las."
            )


def _units(role: str, crs: str | None) -> tuple[_Unit | None, _Unit | None]:
    """The horizontal and the vertical unit."""
    system = parse_crs(crs)
    if system is None or not system.axis_info:
        return None, None
    if system.is_geographic:
        raise ValueError(
            f"The {role} has longitude and latitude in degrees ({system.name}), which are not lengths. "
            "Reproject it to a CRS such as UTM, with PDAL or las2las."
        )
    units = [_Unit(axis.unit_name, axis.unit_conversion_factor) for axis in system.axis_info]
    return units[0] if len(units) > 1 else None, units[-1]
