"""The caller's scans, a few at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from gpusolve.registration.cloud import Cloud
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.points import RawCloud

_READ_AT_ONCE = 4


class Scan(NamedTuple):
    """A scan that is read when it is needed. If `read` raises a ValueError or an OSError, it is broken."""

    name: str
    read: Callable[[], Any]  # gives an array, a Cloud or a RawCloud


class ScanList:
    """`faults` gathers the scans that prove to be broken."""

    def __init__(self, scans: Any) -> None:
        self.faults: dict[int, str] = {}
        self._lazy: list[Scan] = []
        self.clouds: CloudList | None = None  # if they are all in memory
        if isinstance(scans, list | tuple) and any(isinstance(scan, Scan) for scan in scans):
            self._lazy = [_as_scan(at, scan) for at, scan in enumerate(scans)]
            self.names = [scan.name for scan in self._lazy]
            return
        self.clouds = CloudList.of("scans", scans)
        if self.clouds.is_shared:
            raise ValueError("scans must be a list of clouds, but it is one cloud.")
        self.names = [_name(at) for at in range(len(self.clouds))]

    def chunks(self, numbers: np.ndarray, rows: int) -> Iterator[tuple[np.ndarray, CloudList]]:
        """These scans, but for those that cannot be read, in lists of about so many points."""
        if self.clouds is not None:
            starts = self.clouds.rows[numbers].cumsum() // rows
            for chunk in np.split(numbers, np.flatnonzero(np.diff(starts)) + 1):
                yield chunk, self.clouds.take(chunk)
            return
        held: dict[int, Cloud | RawCloud] = {}
        size = 0
        for number, cloud in self._read_all(numbers.tolist()):
            if held and (size > rows or _raw(cloud).is_planar != _raw(next(iter(held.values()))).is_planar):
                yield np.array([*held]), CloudList.of("scans", [*held.values()])
                held, size = {}, 0
            held[number], size = cloud, size + len(_raw(cloud).points)
        if held:
            yield np.array([*held]), CloudList.of("scans", [*held.values()])

    def _read_all(self, numbers: list[int]) -> Iterator[tuple[int, Cloud | RawCloud]]:
        with ThreadPoolExecutor(_READ_AT_ONCE) as pool:
            for first in range(0, len(numbers), _READ_AT_ONCE):
                few = numbers[first : first + _READ_AT_ONCE]
                yield from (
                    each for each in zip(few, pool.map(self._read, few), strict=True) if each[1] is not None
                )

    def _read(self, number: int) -> Any:
        scan = self._lazy[number]
        try:
            cloud = scan.read()
            return cloud if isinstance(cloud, Cloud | RawCloud) else RawCloud.checked(scan.name, cloud)
        except (ValueError, OSError) as error:
            self.faults[number] = str(error)
            return None


def _name(number: int) -> str:
    return f"scans[{number}]"


def _as_scan(number: int, scan: Any) -> Scan:
    return scan if isinstance(scan, Scan) else Scan(_name(number), lambda: scan)


def _raw(cloud: Cloud | RawCloud) -> RawCloud:
    return cloud.raw if isinstance(cloud, Cloud) else cloud
