"""The scans as the caller gave them: files among them, and the keywords that refer to them by name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gpusolve.io import CloudFile, Trajectory, find_scans, read_cloud, read_trajectory
from gpusolve.io.files import named_errors
from gpusolve.io.merged import Source
from gpusolve.io.names import NORMALS
from gpusolve.io.scan_files import name_scans, warn_of_text_order
from gpusolve.io.scan_names import ScanNames
from gpusolve.io.trajectory.poses import in_plane, in_space
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.many import Scan
from gpusolve.registration.points import RawCloud
from gpusolve.runtime import Array, as_array

_PATH = str | os.PathLike


class GivenScans:
    """`items` are what `register_scans` takes, and `sources` what the merged cloud is made from."""

    def __init__(self, scans: Any) -> None:
        if isinstance(scans, _PATH):
            scans = find_scans(scans)
        elif isinstance(scans, Mapping | set | CloudFile):
            raise ValueError(f"scans must be a list of clouds or a folder, not a {type(scans).__name__}.")
        elif isinstance(scans, list | Iterator):
            scans = list(scans)
        listed = enumerate(scans if isinstance(scans, list | tuple) else ())
        stored = {at: scan for at, scan in listed if isinstance(scan, _PATH | CloudFile)}
        self._paths = {at: Path(scan) for at, scan in stored.items() if isinstance(scan, _PATH)}
        self._file_names = dict(zip(self._paths, name_scans(list(self._paths.values())), strict=True))
        # The result reads the files again, perhaps from another working folder.
        self._stored = stored | {at: path.absolute() for at, path in self._paths.items()}
        self.items = scans
        if stored:
            self.items = [
                Scan(self._name(at), partial(_read, self._name(at), scan)) if at in stored else scan
                for at, scan in enumerate(scans)
            ]

    @cached_property
    def sources(self) -> list[Source]:
        if not self._stored:
            clouds = CloudList.of("scans", self.items)
            return [partial(_as_file, clouds, at) for at in range(len(clouds))]
        return [
            self._stored.get(at) or partial(_as_file, CloudList.of(f"scans[{at}]", [item]), 0)
            for at, item in enumerate(self.items)
        ]

    @property
    def paths(self) -> list[Path]:
        return [each for each in self._stored.values() if isinstance(each, Path)]

    def index_of(self, option: str, scan: Any) -> Any:
        """The index that a name stands for. Anything else is returned as it is."""
        return self._lookup.require(option, os.fspath(scan)) if isinstance(scan, _PATH) else scan

    def pairs_of(self, pairs: Any) -> Any:
        if isinstance(pairs, list | tuple) and all(isinstance(pair, list | tuple) for pair in pairs):
            return [[self.index_of("pairs", scan) for scan in pair] for pair in pairs] or None
        return pairs

    def poses_of(self, init: Any) -> Array:
        """A pose for each scan, from a path, a dict or a `Trajectory`. Anything else is returned as it is."""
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
                warn_of_text_order(list(self._paths.values()))
            poses = trajectory.for_scans(self._names)
        # TUM and KITTI hold planar poses as spatial ones, and planar odometry may come with 3D scans.
        planar = in_plane(poses)
        return planar if planar is not None and self._are_planar() else in_space(poses)

    def _name(self, at: int) -> str:
        return self._file_names.get(at, f"scans[{at}]")

    @cached_property
    def _names(self) -> list[str]:
        return list(map(self._name, range(len(self.sources))))

    @cached_property
    def _lookup(self) -> ScanNames:
        return ScanNames(self._names)

    def _are_planar(self) -> bool:
        if not self._stored:
            return CloudList.of("scans", self.items).is_planar
        for scan in self._stored.values():
            with suppress(ValueError, OSError):  # a broken scan
                return _read("", scan).is_planar
        return False


def _read(name: str, scan: Any) -> RawCloud:
    cloud = scan if isinstance(scan, CloudFile) else read_cloud(scan)
    return RawCloud.checked(name, cloud.points, cloud.normals)


def _as_file(clouds: CloudList, at: int) -> CloudFile:
    raw = clouds.raw(at)
    size = 2 if raw.is_planar else 3
    normals: Any = () if raw.normals is None else as_array(raw.normals, "normals").T[:size]
    return CloudFile(as_array(raw.points, "points")[:, :size], dict(zip(NORMALS, normals, strict=False)))
