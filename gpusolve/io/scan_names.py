"""The names of scans: their natural order, the numbers in them, and looking a scan up by one."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches

from gpusolve.feedback import listed

_EXTENSION = re.compile(r"\.[a-z]\w*$", re.I)


def natural_key(name: str) -> tuple[list[str | Decimal], str]:
    """Sorts 2 before 10, in any letter case. Digits after a point are a fraction if the number is a time."""
    stem = _EXTENSION.sub("", name).casefold()
    pieces = re.split(r"(\d{9,}\.\d+|\d+)", stem)
    return [Decimal(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def numbers_in(names: Sequence[str]) -> list[str] | None:
    """The number that ends each name's stem, if every name has one and all differ."""
    found = [re.search(r"(\d+(?:\.\d+)?)]?$", _EXTENSION.sub("", name)) for name in names]
    numbers = [format(Decimal(each[1]), "f") for each in found if each]
    return numbers if len(set(map(float, numbers))) == len(names) else None


class ScanNames:
    """Finds a scan by its name, which may lack the extension, have another, or have folders before it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: scan for scan, name in enumerate(names)}
        self._most_parts = 1 + max((name.count("/") for name in names), default=0)
        self._alike: dict[str, list[int]] = {}
        for scan, name in enumerate(names):
            for spelling in _spellings(name):
                self._alike.setdefault(spelling, []).append(scan)

    def find(self, name: str) -> int | None:
        """The scan's index, or None. Raises a ValueError if several fit."""
        if name in self._exact:
            return self._exact[name]
        parts = re.split(r"[/\\]", name)
        for start in range(max(len(parts) - self._most_parts, 0), len(parts)):
            for spelling in _spellings("/".join(parts[start:])):
                scans = self._alike.get(spelling, [])
                if len(scans) > 1:
                    raise ValueError(f"{name!r} could be any of {listed([self._names[i] for i in scans])}.")
                if scans:
                    return scans[0]
        return None

    def require(self, option: str, name: str) -> int:
        """As `find`, with an error that suggests the nearest name."""
        if (scan := self.find(name)) is not None:
            return scan
        nearest = get_close_matches(name, self._names, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The scans are {listed(self._names)}."
        raise ValueError(f"{option}: no scan is named {name!r}. {hint}")


def _spellings(name: str) -> list[str]:
    plain = unicodedata.normalize("NFC", name).casefold()
    return list(dict.fromkeys([plain, _EXTENSION.sub("", plain)]))
