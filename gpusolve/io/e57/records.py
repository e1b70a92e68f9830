"""What a cloud keeps of an E57 file, and the names and poses as E57 spells them."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpusolve.io.colours import COLOURS
from gpusolve.io.e57.numbers import Number
from gpusolve.io.e57.tree import Table
from gpusolve.io.names import NORMALS
from gpusolve.io.stations import Station, StationLayout, carried
from gpusolve.io.trajectory.poses import from_rows, to_rows

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
CARTESIAN_STATE, SPHERICAL_STATE = "cartesianInvalidState", "sphericalInvalidState"
EXTENSIONS = {
    "nor": "http://www.libe57.org/E57_NOR_surface_normals.txt",
    "gpusolve": "urn:gpusolve:e57-fields",
}

_SPELLINGS = dict(
    zip(
        (*COLOURS, *NORMALS),
        ("colorRed", "colorGreen", "colorBlue", "nor:normalX", "nor:normalY", "nor:normalZ"),
        strict=True,
    )
)
_STANDARD = (
    *(CARTESIAN_STATE, SPHERICAL_STATE, "intensity", "rowIndex", "columnIndex", "returnCount", "returnIndex"),
    *("timeStamp", "isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid"),
)
_OWN = "gpusolve:"
_POSE = {"translation": "xyz", "rotation": "wxyz"}


@dataclass(frozen=True)
class Image:
    record: dict[str, Any]
    pose: np.ndarray | None  # the camera's, in the cloud's frame


@dataclass(frozen=True, eq=False)
class E57Station(Station):
    record: dict[str, Any]  # all but the points
    table: Table  # with only the coordinates and normals among its columns
    images: tuple[Image, ...]

    def moved(self, pose: np.ndarray) -> Self:
        images = (
            each if each.pose is None else Image(each.record, carried(pose, each.pose))
            for each in self.images
        )
        return replace(super().moved(pose), images=tuple(images))


@dataclass(frozen=True, eq=False)
class E57Layout(StationLayout):
    root: dict[str, Any] = field(default_factory=dict)  # all but the scans and images
    extensions: dict[str, str] = field(default_factory=dict)  # prefix to URI


def field_name(element: str) -> str:
    if element.startswith(_OWN):
        return re.sub(r"_x([0-9A-F]{4,6})_", lambda code: chr(int(code[1], 16)), element.removeprefix(_OWN))
    return next((name for name, spelling in _SPELLINGS.items() if spelling == element), element)


def element_name(name: str) -> str:
    return name if name in _STANDARD else _SPELLINGS.get(name) or own_element_name(name)


def own_element_name(name: str) -> str:
    """In an extension, with XML's escapes for other characters. It hides a standard field before it."""
    return _OWN + re.sub(
        r"^[^A-Za-z_]|[^\w.-]|_(?=x[0-9A-F]{4})", lambda found: f"_x{ord(found[0]):04X}_", name, flags=re.A
    )


def pose_of(record: dict[str, Any]) -> np.ndarray:
    """A part that is absent, like a quaternion of zeros, is no motion."""
    try:
        parts = record.get("pose", {})
        row = np.array(
            [parts[part][key].value if part in parts else 0.0 for part in _POSE for key in _POSE[part]]
        )
    except (AttributeError, KeyError, TypeError):
        raise ValueError("a pose lacks some of its numbers.") from None
    if not np.isfinite(row).all():
        raise ValueError("a pose is not finite.")
    if row[4:].any():
        return from_rows(row[None])[0]
    pose = np.eye(4)
    pose[:3, 3] = row[:3]
    return pose


def as_held(pose: np.ndarray) -> np.ndarray:
    """Exactly rigid, as a quaternion makes it."""
    return pose if np.array_equal(pose[:3, :3], np.eye(3)) else from_rows(to_rows(pose[None]))[0]


def with_pose(record: dict[str, Any], pose: np.ndarray) -> dict[str, Any]:
    """The record as it is, if it has this pose."""
    if np.allclose(pose_of(record), pose, rtol=0, atol=2e-15):
        return record
    numbers = (Number.plain("f8", each) for each in to_rows(pose[None])[0])
    parts = {part: {key: next(numbers) for key in keys} for part, keys in _POSE.items()}
    return record | {"pose": dict(sorted(parts.items()))}
