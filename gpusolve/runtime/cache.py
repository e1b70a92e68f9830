"""The disk cache of compiled modules, shared safely between processes."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

SUFFIX = ".module"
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


def _fill(path: Path, build: Callable[[], bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not _is_whole(path):
            binary, part = build(), path.with_suffix(".part")
            part.write_bytes(binary + hashlib.sha256(binary).digest())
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
        return path
    try:
        return _fill(path, build)
    except OSError:
        return _fill(_private_folder() / name, build)
