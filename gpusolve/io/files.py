"""What every reader and writer does at the file system: name the file in errors, and write atomically."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def named_errors(path: Path) -> Iterator[None]:
    """Put the file's name before any ValueError, so that readers and writers state only the cause."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}: line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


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


def read_text(path: Path) -> str:
    """The file as UTF-8 text, without a byte-order mark and with every line ending as a line feed."""
    return path.read_text(encoding="utf-8-sig")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose contents become `path` only once they are all on the disk."""
    destination = path.resolve()
    partial = destination.with_name(f".gpusolve-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
