"""JSON, with an error for users whatever is wrong with it."""

import json
from typing import Any

from gpusolve.io.names import check_distinct

_LONGEST_INTEGER = 18  # digits


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=distinct, parse_int=_number)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply.") from None


def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    check_distinct(name for name, _ in pairs)
    return dict(pairs)


def _number(digits: str) -> float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)
