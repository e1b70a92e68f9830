"""What every reader and writer does at the file system: name the file in errors, and write atomically."""

import bz2
import errno
import gzip
import io
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

PathLike = str | os.PathLike[str]

MOST_TEXT_BYTES = 16 * 10**9
MOST_BINARY_BYTES = 256 * 10**9
_LONGEST_CAUSE = 1000  # characters
_MOST_EXPANSION = 100  # columns of numbers shrink to between a half and a twentieth
_ALWAYS_UNPACKED_BYTES = 64 * 10**6

# Each takes a stream and a mode. Without a name and a time, the same text gives the same gzip file.
_ARCHIVES: dict[str, Callable[[BinaryIO, Any], Any]] = {
    ".gz": lambda stream, mode: gzip.GzipFile("", mode, compresslevel=6, fileobj=stream, mtime=0),
    ".bz2": bz2.BZ2File,
}


def plain_suffix(path: Path) -> str:
    """The extension in lower case, apart from a final .gz or .bz2."""
    return (path.with_suffix("") if path.suffix.lower() in _ARCHIVES else path).suffix.lower()


def _through_archive(path: Path, stream: BinaryIO, mode: str) -> Any:
    archive = _ARCHIVES.get(path.suffix.lower())
    return nullcontext(stream) if archive is None else archive(stream, mode)


@contextmanager
def named_errors(path: PathLike) -> Iterator[None]:
    """Put the file's name before any ValueError, so that readers and writers state only the cause."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}: line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        cause, half = str(error), _LONGEST_CAUSE // 2
        if len(cause) > _LONGEST_CAUSE:  # it quotes a name or a number of any length
            cause = f"{cause[:half]} ... {cause[-half:]}"
        raise ValueError(f"{path}: {cause}") from None


@contextmanager
def reading(name: PathLike) -> Iterator[Path]:
    """Yield the path of a file that exists and is not empty, under `named_errors`."""
    path = Path(name)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file.")
    with named_errors(path):
        if not path.is_file():
            raise ValueError("this is not a regular file.")
        if path.stat().st_size == 0:
            raise ValueError("the file is empty.")
        yield path


def read_text(path: Path, errors: str = "strict") -> str:
    """The file, decompressed, as UTF-8 without a byte-order mark and with line feeds for line endings."""
    size = checked_size(path, MOST_TEXT_BYTES)
    with (
        path.open("rb") as stream,
        _through_archive(path, stream, "rb") as contents,
        io.TextIOWrapper(contents, encoding="utf-8-sig", errors=errors) as text,
    ):
        try:
            if contents is not stream:
                _check_expansion(contents, size)
            return text.read()
        except (EOFError, zlib.error, OSError) as error:
            if getattr(error, "errno", None):  # the system's fault, not the archive's
                raise
            raise ValueError(f"this is not a whole {path.suffix} archive ({error}).") from None


def checked_size(path: Path, limit: int = MOST_BINARY_BYTES) -> int:
    """The size in bytes of a file that is to be read whole."""
    size = path.stat().st_size
    if size > limit:
        raise ValueError(
            f"the file has {size / 1e9:,.1f} GB, and the limit for this format is {limit / 1e9:,.0f} GB. "
            "Split it into tiles."
        )
    return size


def _check_expansion(contents: BinaryIO, size: int) -> None:
    """Seeking unpacks without keeping, so a small archive of a huge file takes no memory."""
    limit = min(max(_MOST_EXPANSION * size, _ALWAYS_UNPACKED_BYTES), MOST_TEXT_BYTES)
    if contents.seek(limit + 1) > limit:
        raise ValueError(
            f"the archive unpacks to over {limit / 1e6:,.0f} MB, the limit for its size. Unpack it first."
        )
    contents.seek(0)


def refuse_inputs(output: Path, inputs: list[Path], option: str = "--output") -> None:
    """Raise a ValueError if the output is one of the inputs, under whatever name."""
    for path in inputs if output.exists() else ():
        if path.exists() and output.samefile(path):
            raise ValueError(f"{option} {output} is the input {path}. Choose another name.")


def check_writable(path: Path) -> None:
    """Raise the error that writing this path would, before the work that makes its contents."""
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        raise ValueError(f"{path}: this is not a regular file.")
    if not folder.is_dir():
        raise FileNotFoundError(f"{path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"{path}: no permission to write it.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose contents become `path` only once they are all on the disk.

    They are compressed if the name ends in .gz or .bz2.
    """
    destination = path.resolve()
    partial = destination.with_name(f".gpusolve-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            with _through_archive(path, stream, "wb") as contents:
                yield contents
            stream.flush()
            os.fsync(stream.fileno())
            if (
                os.fstat(stream.fileno()).st_size < stream.tell()
            ):  # NumPy ignores a failure in its last buffer
                raise OSError(errno.EIO, "the write was cut short. Is the disk full?")
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
