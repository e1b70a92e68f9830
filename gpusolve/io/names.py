"""Which of a file's columns are coordinates and normals, going by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

AXES = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
WITHHELD = "withheld"  # LAS's flag for a point that counts as deleted

_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[_ /](m|mm|cm|km|ft)$")
_LONGEST_NAME = 200  # _UNIT takes a time in proportion to the square of this
_POSITION = "(pos|position|point|points|coord|coordinate|coordinates)"
# For each axis, its spellings from the most to the least certain.
_COORDINATES = {
    axis: (axis, f"{_POSITION}({axis}|{index})|{axis}{_POSITION}", survey)
    for index, (axis, survey) in enumerate(
        zip(AXES, ("easting|east", "northing|north", "elevation|elev|height|altitude"), strict=True)
    )
}
_NORMALS = [(f"n{axis}", f"normals?({axis}|{index})") for index, axis in enumerate(AXES)]


def find_coordinates(names: Collection[str]) -> tuple[str, ...]:
    """The names of x, y and, if there is one, z. Empty if x or y is missing."""
    x, y, z = ([axis] if axis in names else _matches(names, _COORDINATES[axis]) for axis in AXES)
    if not (x and y):
        return ()
    for axis, found in zip(AXES, (x, y, z), strict=True):
        if len(found) > 1:
            raise ValueError(f"both {found[0]!r} and {found[1]!r} could be {axis}. Rename one of them.")
    return (*x, *y, *z)


def has_coordinates(names: Collection[str]) -> bool:
    """Whether any of the names could be x, and any y."""
    return all(_matches(names, _COORDINATES[axis]) for axis in AXES[:2])


def find_normals(names: Collection[str], dimensions: int) -> tuple[str, ...]:
    """The names of the two or three components of the normals. Empty if one is missing."""
    found = [_matches(names, spellings) for spellings in _NORMALS[:dimensions]]
    return tuple(matches[0] for matches in found) if all(found) else ()


def plain_name(name: str) -> str:
    """One spelling for names that look alike, such as the two micros, or an accent typed apart."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def positional_name(index: int) -> str:
    """The name of a column that has none, counting from 1 as people do."""
    return f"column_{index + 1}"


def check_distinct(names: Iterable[str]) -> None:
    """Refuse repeated names, as one column would hide the other."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the name {name!r} is used {count} times.")


def _matches(names: Collection[str], spellings: Iterable[str]) -> list[str]:
    plain = [
        (name, re.sub(r"[\W_]", "", _UNIT.sub("", name.strip().lower())))
        for name in names
        if len(name) <= _LONGEST_NAME
    ]
    for spelling in spellings:
        if found := [name for name, letters in plain if re.fullmatch(spelling, letters)]:
            return found
    return []
