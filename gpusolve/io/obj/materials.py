"""The paths in `mtllib` statements, which start from the OBJ file's folder."""

import os
import warnings
from contextlib import suppress
from pathlib import Path


def redirected(statement: str, old: Path | None, new: Path) -> str:
    """The statement for a file in the folder `new`, naming the libraries that it named from `old`."""
    keyword, *names = statement.split()
    if keyword != "mtllib" or old is None or old == new:
        return statement
    whole = statement.removeprefix(keyword).strip()
    if _found(whole, old):  # exporters write one name with spaces, where the format has several names
        names = [whole]
    paths = [_path_from(new, file) if (file := _found(name, old)) else name for name in names]
    if len(" ".join(paths).split()) > len(whole.split()):
        warnings.warn(
            f"The path to the OBJ file's materials, {' '.join(paths)!r}, has spaces, at which some readers "
            "split it. If the texture is missing, write the output beside its source.",
            stacklevel=2,
        )
    return " ".join([keyword, *paths])


def _found(name: str, folder: Path) -> Path | None:
    file = folder / name.replace("\\", "/")
    return file if file.is_file() else None


def _path_from(folder: Path, file: Path) -> str:
    with suppress(ValueError):  # no relative path leads to another drive
        file = Path(os.path.relpath(file, folder))
    return file.as_posix()
