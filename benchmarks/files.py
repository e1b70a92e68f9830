"""Reading and writing clouds in every format, beside the format's own library, and moving a LAZ file.

Our writes end with a flush to the disk, so the peers' do too. Reads come from the system's cache.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import laspy
import numpy as np
import pye57
import pypcd4

from benchmarks.harness import Row, peak_memory
from gpusolve.io import CloudFile, move_file, read_cloud, write_cloud

SIZES = (1_000_000, 10_000_000)
_BUDGET = 0.5  # seconds for the repeats of one measurement
_POSE = np.array([[0.6, -0.8, 0, 5], [0.8, 0.6, 0, -3], [0, 0, 1, 1], [0, 0, 0, 1]])


class _Peer(NamedTuple):
    """`write` saves what `read` returned."""

    name: str
    read: Callable[[str], Any]
    write: Callable[[str, Any], object]


def _read_las(path: str) -> laspy.LasData:
    las = laspy.read(path)
    las.xyz  # noqa: B018 (scaled only when asked for)
    return las


def _read_pcd(path: str) -> pypcd4.PointCloud:
    cloud = pypcd4.PointCloud.from_path(path)
    cloud.numpy(("x", "y", "z"))
    return cloud


def _read_e57(path: str) -> dict[str, np.ndarray]:
    with pye57.E57(path) as file:
        return file.read_scan(0, intensity=True, ignore_missing_fields=True)


def _write_e57(path: str, scan: dict[str, np.ndarray]) -> None:
    with pye57.E57(path, mode="w") as file:
        file.write_scan_raw(scan)


def _read_kitti(path: str) -> tuple[np.ndarray, np.ndarray]:
    """As far as we go: the points apart from the intensity."""
    rows = np.fromfile(path, "<f4").reshape(-1, 4)
    return rows[:, :3].copy(), rows[:, 3].copy()


def _text(delimiter: str | None, header_lines: int) -> _Peer:
    return _Peer(
        "NumPy",
        lambda path: np.loadtxt(path, delimiter=delimiter, skiprows=header_lines),
        lambda path, rows: np.savetxt(path, rows, "%.17g", delimiter or " "),
    )


def _peers() -> list[tuple[str, _Peer | None]]:
    las = _Peer("laspy", _read_las, lambda path, data: data.write(path))
    open3d = meshes = None
    if find_spec("open3d"):
        from open3d.t import io  # several times faster than open3d.io, and it keeps the fields

        open3d = _Peer("Open3D", io.read_point_cloud, io.write_point_cloud)
    if find_spec("trimesh"):
        import trimesh

        meshes = _Peer("trimesh", trimesh.load_mesh, lambda path, mesh: mesh.export(path))
    return [
        (".ply", open3d),
        *([(".pcd", open3d)] if open3d else []),
        (".pcd", _Peer("pypcd4", _read_pcd, lambda path, cloud: cloud.save(path, pypcd4.Encoding.BINARY))),
        (".las", las),
        (".laz", las),
        (".e57", _Peer("pye57", _read_e57, _write_e57)),
        (".E57", _Peer("pye57", _read_e57, _write_e57)),  # of float32, which is all that pye57 writes
        (".npy", _Peer("NumPy", np.load, np.save)),
        (".bin", _Peer("NumPy", _read_kitti, lambda path, parts: np.column_stack(parts).tofile(path))),
        (".xyz", _text(None, 0)),
        (".csv", _text(",", 1)),
        (".pts", _text(None, 1)),
        (".ptx", _text(None, 10)),
        (".stl", meshes),
        (".obj", meshes),
    ]


def _cloud(extension: str, count: int) -> CloudFile:
    """Rolling ground on a grid, with an intensity. For a mesh, `count` is that of the triangles."""
    is_mesh = extension in (".stl", ".obj")
    rng, size = np.random.default_rng(0), count // 2 + 1000 if is_mesh else count
    x, y = np.array(np.divmod(np.arange(size), 1000)) * 0.1 + rng.normal(0, 0.01, (2, size))
    points = np.column_stack([x, y, np.sin(x) * np.cos(y)])
    if extension in (".ply", ".pcd", ".E57", ".bin", ".stl"):
        points = points.astype(np.float32)
    if is_mesh:
        faces = np.arange(size - 1001)[:, None, None] + np.array([[0, 1000, 1], [1, 1000, 1001]])
        return CloudFile(points, elements={"face": {"vertex_indices": faces.reshape(-1, 3)}})
    if extension == ".npy":
        return CloudFile(points)
    intensity = rng.integers(0, 4096, size).astype(np.uint16 if extension in (".las", ".laz") else np.float32)
    return CloudFile(points, {"intensity": intensity})


def _measure(work: Callable[[], object]) -> tuple[float, int]:
    """The best time and the peak memory. Only long work runs just once."""
    times: list[float] = []

    def timed() -> None:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)

    peak = peak_memory(timed, "cpu")
    while sum(times) < (
        _BUDGET if len(times) > 3 else 2.5 * _BUDGET
    ):  # the first writes of a large file are slow
        timed()
    return min(times), peak


def _flushed(write: Callable[[str, Any], object], path: Path, contents: Any) -> None:
    """Under another name first, as `write_cloud` does."""
    partial = path.with_stem("partial")
    write(str(partial), contents)
    with partial.open("rb") as stream:
        os.fsync(stream.fileno())
    partial.replace(path)


def _row(work: str, ours: Callable[[], object], name: str, theirs: Callable[[], object] | None) -> Row:
    seconds, peak = _measure(ours)
    if theirs is None:
        return Row(work, seconds, "", 0, peak)
    peer_seconds, peer_peak = _measure(theirs)
    return Row(work, seconds, name, peer_seconds, peak, f"peer's peak {peer_peak / 1e6:.0f} MB")


def _compare(path: Path, count: int, peer: _Peer | None) -> Iterator[Row]:
    """Each side writes what it has read from the same file."""
    write_cloud(path, _cloud(path.suffix, count))
    title = f"{path.suffix}, {count:,} {'triangles' if path.suffix in ('.stl', '.obj') else 'points'}"
    read: dict[str, Any] = {}

    def read_ours() -> None:
        read.pop("ours", None)
        read["ours"] = read_cloud(path)

    def read_theirs() -> None:
        read.pop("theirs", None)
        read["theirs"] = peer.read(str(path))

    name, copy = peer.name if peer else "", path.with_stem("copy")
    yield _row(f"read {title}", read_ours, name, peer and read_theirs)
    write_theirs = peer and (lambda: _flushed(peer.write, copy, read["theirs"]))
    yield _row(f"write {title}", lambda: write_cloud(copy, read["ours"]), name, write_theirs)
    read.clear()
    if path.suffix == ".laz":
        yield _row(f"move {title}, streamed", lambda: move_file(path, copy, _POSE), "", None)


def run(device: str) -> Iterator[Row]:
    """Files are the processor's work on any `device`."""
    for extension, peer in _peers():
        is_slow = extension in (".xyz", ".csv", ".pts", ".ptx", ".stl", ".obj")
        for count in SIZES[:1] if is_slow else SIZES:
            with tempfile.TemporaryDirectory() as folder:
                yield from _compare(Path(folder, f"cloud{extension}"), count, peer)
