"""The disk cache of compiled modules, shared safely between processes."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

SUFFIX = ".module"
_MOST_BYTES = 1 << 29
_DIGEST_BYTES = hashlib.sha256().digest_size
_private_folders: dict[int, tempfile.TemporaryDirectory[str]] = {}  # by process


class BuildError(RuntimeError):
    """Kernels cannot be compiled on this machine; the message says what is missing."""


def cache_folder() -> Path:
    if chosen := os.environ.get("GPUSOLVE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpusolve"


def _private_folder() -> Path:
    made = tempfile.TemporaryDirectory(prefix="gpusolve-")
    kept = _private_folders.setdefault(os.getpid(), made)
    if kept is not made:
        made.cleanup()
    return Path(kept.name)


def _is_whole(path: Path) -> bool:
    """Each file ends in the digest of what precedes it, which loaders ignore."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]


def _prune(folder: Path) -> None:
    """Delete the modules that have gone unused for longest, down to the cache's size."""
    uses, total = [], 0
    for path in folder.glob(f"*{SUFFIX}"):
        with suppress(OSError):  # another process prunes too
            status = path.stat()
            uses.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(uses, reverse=True):
        if (total := total + size) > _MOST_BYTES:
            with suppress(OSError):
                path.unlink()
                path.with_suffix(".lock").unlink()


def _fill(path: Path, build: Callable[[], bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not _is_whole(path):
            binary, part = build(), path.with_suffix(".part")
            part.write_bytes(binary + hashlib.sha256(binary).digest())
            _prune(path.parent)
            part.replace(path)
    return path


def cached_build(label: str, identity: str, build: Callable[[], bytes]) -> Path:
    """The file that holds what `build` returns, built at most once for each `identity`.

    A damaged file is built again. If the cache cannot be written, a folder that lasts as long as the
    process takes its place.
    """
    name = f"{label}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}{SUFFIX}"
    path = cache_folder() / name
    if _is_whole(path):
        with suppress(OSError):
            os.utime(path)  # marks it as used
        return path
    try:
        return _fill(path, build)
    except OSError:
        return _fill(_private_folder() / name, build)
