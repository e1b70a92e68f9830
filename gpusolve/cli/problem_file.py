"""Problem files. Users keep them, so whatever is accepted here must keep its meaning in every release."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpusolve.choices import check_choice
from gpusolve.cli.keywords import KEYWORDS, check_options, check_path, check_text
from gpusolve.cli.merges import Merge
from gpusolve.cli.pairs import Pair
from gpusolve.io.files import read_text, reading
from gpusolve.io.text.naming import checked_names
from gpusolve.io.text.notation import check_decimal

if TYPE_CHECKING:
    from gpusolve.cli.fit.problem import Fit

_BACKSLASHES = "Write paths with / or in 'single quotes'."
# tomllib takes memory in proportion to the square of a key's parts.
_ENDLESS_KEY = re.compile(r"""^(?:[\w \t"'\[-]++\.){100}""", re.MULTILINE)

# The required and the optional keys of each kind.
_CLOUDS = (("source", "target"), ("columns", "decimal"))
_KEYS = {
    "register": _CLOUDS,
    "align": _CLOUDS,
    "register_many": (("scans",), ()),
    "curve_fit": (("data", "formula", "y", "parameters"), ("sigma", "decimal", "columns")),
}


def read_problem(path: Path) -> "Pair | Merge | Fit":
    """The job that a TOML file describes, whose paths are taken from the file's folder."""
    with reading(path):
        document = _parse(read_text(path))
        kind = _check_keys(document)
        _refuse_escapes(document)
        if kind == "curve_fit":
            from gpusolve.cli.fit.problem import read_fit

            return read_fit(path, document)
        options = check_options(kind, document.get("options", {}))
        if kind == "register_many":
            places = document["scans"] if isinstance(document["scans"], list) else [document["scans"]]
            if not places:
                raise ValueError("scans is empty.")
            return Merge([path.parent / check_path("scans", place) for place in places], options, path)
        source, target = (path.parent / check_path(name, document[name]) for name in ("source", "target"))
        return Pair(kind, source, target, options, _for_text(document), path)


def _for_text(document: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `read_cloud`."""
    check_decimal(document.get("decimal"))
    columns = document.get("columns")
    if columns is not None:
        for name in columns if isinstance(columns, list) else [columns]:
            check_text("columns", name)
        checked_names(columns)
    return {key: document[key] for key in ("columns", "decimal") if key in document}


def _parse(text: str) -> dict[str, Any]:
    if _ENDLESS_KEY.search(text):
        raise ValueError("a key has over 100 parts between dots.")
    try:
        document = tomllib.loads(text)
        _check_integers(document)
    except tomllib.TOMLDecodeError as error:
        hint = f" {_BACKSLASHES}" if "\\" in text else ""
        raise ValueError(f"this is not valid TOML: {error}.{hint}") from None
    except RecursionError:
        raise ValueError("its lists or tables are nested too deeply.") from None
    except (ValueError, OverflowError):
        raise ValueError("a whole number has over 308 digits.") from None
    return document


def _check_integers(value: Any) -> None:
    """Any of them may be taken as a float."""
    if isinstance(value, int):
        float(value)
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_integers(part)


def _refuse_escapes(document: dict[str, Any]) -> None:
    """In double quotes, the backslash before a name such as "target.ply" makes a tab, and is valid TOML."""
    for key in ("source", "target", "scans", "data"):
        value = document.get(key, [])
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and re.search(r"[\b\t\n\f\r]", text):
                raise ValueError(f"{key}: TOML takes a backslash in {text!r} for an escape. {_BACKSLASHES}")


def _check_keys(document: dict[str, Any]) -> str:
    """The kind, once the document is seen to have its keys and no others."""
    options = document.get("options", {})
    if not isinstance(options, dict):
        raise ValueError("options must be a table: a line [options], with its keys below it.")
    _require(document, "kind", f"It is one of {', '.join(_KEYS)}.")
    kind = check_choice("kind", document["kind"], _KEYS)
    required, optional = _KEYS[kind]
    for key in document:
        if key in KEYWORDS[kind]:
            nested = f", or in a table [options.{key}]" if isinstance(document[key], dict) else ""
            raise ValueError(f"{key} belongs below a line [options]{nested}.")
        check_choice("key", key, ("kind", *required, *optional, "options"))
    for key in required:
        _require(document, key, f"A {kind} problem needs {', '.join(required)}.")
    return kind


def _require(document: dict[str, Any], key: str, advice: str) -> None:
    if key in document:
        return
    for table, keys in document.items():
        if isinstance(keys, dict) and key in keys:
            raise ValueError(f"{key} belongs above the line [{table}].")
    raise ValueError(f"{key} is missing. {advice}")
