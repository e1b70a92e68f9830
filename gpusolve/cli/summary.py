"""The lines that follow the verdict on the terminal."""

from pathlib import Path
from typing import Any


def summarize_registration(record: dict[str, Any], output: Path | None) -> list[tuple[str, str]]:
    """Labels and values for a `Registration`, given as its JSON record."""
    details = [
        ("T_target_source", _matrix(record["T_target_source"])),
        ("rmse", _value(record["rmse"])),
        ("overlap", "none" if record["overlap"] is None else f"{record['overlap']:.1%}"),
        ("iterations", str(record["iterations"])),
        ("device", record["device"]),
        ("settings", "\n".join(f"{name} = {_value(value)}" for name, value in record["settings"].items())),
    ]
    if dropped := [f"{count} of the {cloud}" for cloud, count in record["dropped"].items() if count]:
        details.append(("invalid rows", ", ".join(dropped)))
    if output is not None:
        details.append(("output", record["output"] or f"{output} was not written"))
    return details


def _matrix(rows: list[list[float]]) -> str:
    """With every digit: in map coordinates, the seventh digit of a rotation is half a metre."""
    cells = [[f"{entry: }" if entry is not None else " nan" for entry in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(" ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "none" if value is None else str(value)
