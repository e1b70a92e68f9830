"""The headers in `csrc/`: joins them into one translation unit, and reads their declarations.

Kernel arguments and records are declared once, in C++. The ctypes layouts come from that text.
"""

import ctypes
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]
CSRC = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"

POINTER = ctypes.c_void_p
_SCALARS = {"Index": ctypes.c_int64, "Key": ctypes.c_uint64, "int": ctypes.c_int32, "double": ctypes.c_double}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_KERNEL = re.compile(r"^GS_KERNEL\((\d+)\)\s+void (\w+)\(\s*Block block,([^)]*)\)", re.MULTILINE)
_RECORD = re.compile(r"^GS_RECORD (\w+) \{([^}]*)\};", re.MULTILINE)
_MEMBER = re.compile(r"(.*?)\s*(\w+)(?:\[(\d+)\])?", re.DOTALL)

Fields = list[tuple[str, Any]]

_layouts: dict[str, Any] = {}  # one class for each record, even if two threads ask at once


class Declaration(NamedTuple):
    """A kernel as its header declares it."""

    name: str
    block_size: int
    parameters: list[str]


@cache
def _text(header: str) -> str:
    return (CSRC / header).read_text(encoding="utf-8")


def _split(members: str, separator: str) -> list[str]:
    return [member.strip() for member in re.sub(r"//.*", "", members).split(separator) if member.strip()]


def fields_of(members: list[str]) -> Fields:
    """The ctypes fields for C++ declarations such as `const Real* x` or `double centre[3]`."""
    fields = []
    for member in members:
        match = _MEMBER.fullmatch(member)
        assert match, member
        kind, name, length = match.groups()
        ctype: Any = POINTER if "*" in kind else _SCALARS.get(kind) or record_type(kind)
        fields.append((name, ctype * int(length) if length else ctype))
    return fields


@cache
def record_type(name: str) -> Any:
    """The ctypes structure with the layout of the GS_RECORD of this name."""
    for path in CSRC.rglob("*.h"):
        for found, members in _RECORD.findall(_text(path.relative_to(CSRC).as_posix())):
            if found == name:
                layout = type(name, (ctypes.Structure,), {"_fields_": fields_of(_split(members, ";"))})
                return _layouts.setdefault(name, layout)
    raise LookupError(f"No header declares the record {name}.")


@cache
def constant(header: str, name: str) -> int:
    """The value of a `constexpr` integer that a header sets to a literal."""
    return int(re.findall(rf"^constexpr .*\b{name} = (\d+)[;,]", _text(header), re.MULTILINE)[0])


def declarations(header: str) -> list[Declaration]:
    """The kernels of one header; those of the headers that it includes are left out."""
    found = _KERNEL.findall(_text(header))
    return [Declaration(name, int(size), _split(parameters, ",")) for size, name, parameters in found]


def _inlined(header: str, seen: set[str]) -> str:
    if header in seen:
        return ""
    seen.add(header)
    text = _text(header)

    def replace(include: re.Match[str]) -> str:
        next_line = text.count("\n", 0, include.end()) + 2
        return f'{_inlined(include[1], seen)}\n#line {next_line} "{header}"'

    return f'#line 1 "{header}"\n{_INCLUDE.sub(replace, text)}'


def translation_unit(header: str, schedule: str, parameters: Mapping[str, str | int]) -> str:
    """A self-contained source with an entry point for each kernel of `header`.

    `schedule` is the target's own header. Each of `parameters` becomes a macro.
    """
    seen: set[str] = set()
    lines = [f"#define {name} {value}".replace("\n", "\\\n") for name, value in sorted(parameters.items())]
    lines += ["namespace gs {", *(_inlined(part, seen) for part in ("runtime/base.h", schedule, header))]
    for name, block_size, members in declarations(header):
        call = ", ".join(["block", *(f"a.{field}" for field, _ in fields_of(members))])
        lines.append(f"struct {name}_arguments {{ Index blocks_, items_; {'; '.join(members)}; }};")
        lines.append(f"GS_ENTRY({name}, {block_size}, {name}({call}))")
    return "\n".join([*lines, "}\n"])
