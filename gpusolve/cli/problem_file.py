"""Problem files. Users keep them, so whatever is accepted here must keep its meaning in every release."""

import tomllib
from pathlib import Path
from typing import Any

from gpusolve.choices import check_choice
from gpusolve.cli.jobs import Job
from gpusolve.cli.keywords import KEYWORDS, check_options, check_path
from gpusolve.io.files import read_text, reading

_REQUIRED = ("kind", "source", "target")
_KEYS = (*_REQUIRED, "options")


def read_problem(path: Path) -> Job:
    """The job that a TOML file describes, with its paths taken from the file's folder."""
    with reading(path):
        document = _parse(read_text(path))
        _check_keys(document)
        kind = check_choice("kind", document["kind"], KEYWORDS)
        source, target = (path.parent / check_path(name, document[name]) for name in ("source", "target"))
        options = {
            name: path.parent / value if isinstance(value, Path) else value
            for name, value in check_options(kind, document.get("options", {})).items()
        }
    return Job(kind, source, target, options, problem_file=path)


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Write paths with / or in 'single quotes'." if "\\" in text else ""
        raise ValueError(f"this is not valid TOML: {error}.{hint}") from None


def _check_keys(document: dict[str, Any]) -> None:
    options = document.get("options", {})
    if not isinstance(options, dict):
        raise ValueError("options must be a table: a line [options], with its keys below it.")
    for key in document:
        if any(key in keywords for keywords in KEYWORDS.values()):
            raise ValueError(f"{key} belongs below a line [options].")
        check_choice("key", key, _KEYS)
    for key in _REQUIRED:
        if key in options:
            raise ValueError(f"{key} belongs above the line [options].")
        if key not in document:
            raise ValueError(f"{key} is missing. A problem file needs {', '.join(_REQUIRED)}.")
