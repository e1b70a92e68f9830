"""The scans as the caller gave them: files among them, and the keywords that refer to them by name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gpusolve._register_many.stored import Stored, read_chosen
from gpusolve.feedback import listed
from gpusolve.io import CloudFile, Trajectory, find_scans, read_trajectory
from gpusolve.io.choosing import Where, conditions
from gpusolve.io.files import named_errors
from gpusolve.io.merged import Source
from gpusolve.io.names import NORMALS
from gpusolve.io.scan_files import name_scans, warn_of_text_order
from gpusolve.io.scan_names import ScanNames
from gpusolve.io.stored_scans import StoredScan, check_units, scans_or_broken
from gpusolve.io.text.notation import check_decimal
from gpusolve.io.trajectory.poses import if_planar, in_space
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.many import Scan
from gpusolve.runtime import Array, as_array

_PATH = str | os.PathLike


class GivenScans:
    """`items` are what `register_scans` takes, and `sources` what the merged cloud is made from."""

    def __init__(self, scans: Any, where: Where = None, **text: Any) -> None:
        """`text` holds the keywords of `read_cloud` for columns of text."""
        wanted = conditions("where", where)
        check_decimal(text.get("decimal"))
        if isinstance(scans, _PATH):
            scans = find_scans(scans)
        elif isinstance(scans, Mapping | set | CloudFile):
            raise ValueError(f"scans must be a list of clouds or a folder, not a {type(scans).__name__}.")
        elif isinstance(scans, list | Iterator):
            scans = list(scans)
        self.stored: dict[int, Stored] = {}
        self._file_names: dict[int, str] = {}
        self._paths: list[Path] = []
        if isinstance(scans, list | tuple) and any(
            isinstance(each, _PATH | CloudFile | StoredScan) for each in scans
        ):
            scans = self._expanded(scans, text)
        stored = self.stored
        if wanted and not (stored and len(stored) == len(scans)):
            raise ValueError(
                "where chooses points by their fields, so every scan must be a file or a CloudFile."
            )
        check_units(list(stored.values()), list(map(self._name, stored)))
        self.items = scans
        if stored:
            self.items = [
                Scan(self._name(at), partial(read_chosen, self._name(at), scan, wanted))
                if at in stored
                else scan
                for at, scan in enumerate(scans)
            ]

    @cached_property
    def sources(self) -> list[Source]:
        if not self.stored:
            clouds = CloudList.of("scans", self.items)
            return [partial(_as_file, clouds, at) for at in range(len(clouds))]
        return [
            self.stored.get(at) or partial(_as_file, CloudList.of(f"scans[{at}]", [item]), 0)
            for at, item in enumerate(self.items)
        ]

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(each.path for each in self.stored.values() if isinstance(each, StoredScan)))

    def index_of(self, option: str, scan: Any) -> Any:
        """The index that a name stands for. Anything else is returned as it is."""
        return (
            self._lookup.require(option, self._by_title(os.fspath(scan))) if isinstance(scan, _PATH) else scan
        )

    def pairs_of(self, pairs: Any) -> Any:
        if isinstance(pairs, list | tuple) and all(isinstance(pair, list | tuple) for pair in pairs):
            return [[self.index_of("pairs", scan) for scan in pair] for pair in pairs] or None
        return pairs

    def poses_of(self, init: Any) -> Array:
        """A pose for each scan, from a path, a dict or a `Trajectory`. Anything else is returned as it is."""
        if isinstance(init, str) and init == "global":
            return None
        if not isinstance(init, _PATH | Mapping | Trajectory):
            return init
        trajectory = read_trajectory(init) if isinstance(init, _PATH) else init
        with named_errors(Path(init) if isinstance(init, _PATH) else "init"):
            if isinstance(trajectory, Mapping):
                names = self._names
                by_name = {
                    (names[key] if key in range(len(names)) else str(key)): pose
                    for key, pose in trajectory.items()
                }
                trajectory = Trajectory.of(by_name)
            if trajectory.names is None:
                warn_of_text_order(self._paths)
            else:
                trajectory = replace(trajectory, names=tuple(map(self._by_title, trajectory.names)))
            poses = trajectory.for_scans(self._names)
        # TUM and KITTI hold planar poses as spatial ones, and planar odometry may come with 3D scans.
        planar = if_planar(poses)
        return planar if planar is not None and self._are_planar() else in_space(poses)

    def _expanded(self, given: Sequence[Any], text: dict[str, Any]) -> list[Any]:
        """With each file's scans in its place."""
        self._paths = [Path(each) for each in given if isinstance(each, _PATH)]
        names = iter(name_scans(self._paths))
        scans: list[Any] = []
        for each in given:
            if not isinstance(each, _PATH):
                if isinstance(each, StoredScan):
                    self._file_names[len(scans)] = each.named(each.path.name)
                scans.append(each)
                continue
            name = next(names)
            # The result reads the files again, perhaps from another working folder.
            for scan in scans_or_broken(Path(each).absolute(), **text):
                self._file_names[len(scans)] = scan.named(name)
                scans.append(scan)
        self.stored = {at: each for at, each in enumerate(scans) if isinstance(each, StoredScan | CloudFile)}
        return scans

    def _by_title(self, name: str) -> str:
        """The name of the scan that its file calls so, unless this is a scan's name already."""
        found = self._titles.get(name, [])
        if not found or self._lookup.find(name) is not None:
            return name
        if len(found) > 1:
            raise ValueError(f"{name!r} could be any of {listed(found)}.")
        return found[0]

    @cached_property
    def _titles(self) -> dict[str, list[str]]:
        titles: dict[str, list[str]] = {}
        for at, scan in self.stored.items():
            if isinstance(scan, StoredScan) and scan.title:
                titles.setdefault(scan.title, []).append(self._name(at))
        return titles

    def _name(self, at: int) -> str:
        return self._file_names.get(at, f"scans[{at}]")

    @cached_property
    def _names(self) -> list[str]:
        return list(map(self._name, range(len(self.sources))))

    @cached_property
    def _lookup(self) -> ScanNames:
        return ScanNames(self._names)

    def _are_planar(self) -> bool:
        if not self.stored:
            return CloudList.of("scans", self.items).is_planar
        for scan in self.stored.values():
            with suppress(ValueError, OSError):  # a broken scan
                return read_chosen("", scan, []).is_planar
        return False


def _as_file(clouds: CloudList, at: int) -> CloudFile:
    raw = clouds.raw(at)
    size = 2 if raw.is_planar else 3
    normals: Any = () if raw.normals is None else as_array(raw.normals, "normals").T[:size]
    return CloudFile(as_array(raw.points, "points")[:, :size], dict(zip(NORMALS, normals, strict=False)))
