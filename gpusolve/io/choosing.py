"""Rows of a cloud that are chosen by its fields, with conditions such as "classification=2,6"."""

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusolve.io.cloud_file import CloudFile, is_numeric, withheld_rows
from gpusolve.io.names import WITHHELD, plain_name

Where = str | Sequence[str] | None

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^=!<>]+)(?:(==?|!=|[<>]=?)([^=!<>]+))?")


class Condition(NamedTuple):
    text: str
    field: str
    comparison: str
    values: list[str]

    def column(self, cloud: CloudFile) -> np.ndarray | None:
        """By its exact name, or else in any letter case."""
        columns = cloud.columns()
        alike = [name for name in columns if plain_name(name).casefold() == plain_name(self.field).casefold()]
        return columns.get(self.field, columns[alike[0]] if len(alike) == 1 else None)

    def holds_for(self, column: np.ndarray) -> np.ndarray:
        """Never where a value is NaN."""
        if column.ndim > 1 or (self.comparison in _ORDERS and not is_numeric(column)):
            raise ValueError(f"{self.text!r}: the field must hold one number in each row.")
        try:
            values = [_number(value, column) for value in self.values] if is_numeric(column) else self.values
        except ValueError:
            raise ValueError(f"{self.text!r}: the field holds numbers, so compare it with numbers.") from None
        if self.comparison in _ORDERS:
            return _ORDERS[self.comparison](column, values[0])
        is_among = np.logical_or.reduce([column == value for value in values])
        return ~is_among & (column == column) if self.comparison == "!=" else is_among


class _NotWithheld(Condition):
    def holds_for(self, column: np.ndarray) -> np.ndarray:
        return ~withheld_rows(column)


def _number(text: str, column: np.ndarray) -> float:
    """A Python number, which NumPy compares in the column's precision."""
    return int(text) if column.dtype.kind in "iu" and text.lstrip("+-").isdigit() else float(text)


def conditions(name: str, where: Where) -> list[Condition]:
    """A field's name alone stands for `!=0`."""
    found = []
    for text in where if isinstance(where, list | tuple) else [] if where is None else [where]:
        match = _CONDITION.fullmatch(text) if isinstance(text, str) else None
        if not match or (match[2] in _ORDERS and "," in match[3]):
            raise ValueError(
                f"{name} must be a condition on a field, such as 'classification=2,6', 'intensity>0.5' or "
                f"'stable', or a list of them; not {text!r}."
            )
        values = [value.strip().strip("'\"") for value in (match[3] or "0").split(",")]
        found.append(Condition(match[0], match[1].strip(), match[2] or "!=", values))
    return found


def without_withheld(cloud: object, wanted: list[Condition]) -> list[Condition]:
    """With a condition that leaves out withheld points, if there are some and none speaks of them."""
    flags = cloud.fields.get(WITHHELD) if isinstance(cloud, CloudFile) else None
    if flags is None or any(each.field.casefold() == WITHHELD for each in wanted):
        return wanted
    if not withheld_rows(np.asarray(flags)).any():
        return wanted
    return [*wanted, _NotWithheld(f"{WITHHELD}=0", WITHHELD, "=", ["0"])]


def chosen_rows(name: str, cloud: CloudFile, wanted: list[Condition]) -> np.ndarray:
    """A mask of the rows that meet all the conditions, of which there must be some."""
    mask = np.ones(len(cloud.points), bool)
    for condition in wanted:
        if (column := condition.column(cloud)) is None:
            raise ValueError(f"{name} has no field {condition.field!r}. It has {', '.join(cloud.columns())}.")
        with np.errstate(over="ignore"):  # a number past the column's range compares as infinity
            mask &= condition.holds_for(column)
        if not mask.any():
            values = np.unique(column).tolist()
            shown = values if len(values) <= 12 else f"from {values[0]} to {values[-1]}"
            raise ValueError(
                f"{name} has no point left with {condition.text!r}. The field's values are {shown}."
            )
    return mask
