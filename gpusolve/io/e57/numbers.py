"""E57's three kinds of number. One is a value in the header, or the type of a column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pye57 import libe57

_INTEGERS = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "i8")))


@dataclass(frozen=True)
class Number:
    """A scaled integer has a `scale`, and its `raw` value and bounds are those before scaling."""

    raw: float
    low: float
    high: float
    dtype: np.dtype
    scale: float | None = None
    offset: float = 0.0

    @classmethod
    def of(cls, node: Any) -> Self:
        low, high = node.minimum(), node.maximum()
        if isinstance(node, libe57.ScaledIntegerNode):
            return cls(node.rawValue(), low, high, np.dtype("f8"), node.scale(), node.offset())
        if isinstance(node, libe57.FloatNode):
            return cls(
                node.value(), low, high, np.dtype("f4" if node.precision() == libe57.E57_SINGLE else "f8")
            )
        dtype = next(each for each in _INTEGERS if np.iinfo(each).min <= low and high <= np.iinfo(each).max)
        return cls(node.value(), low, high, dtype)

    @classmethod
    def plain(cls, dtype: Any, value: float = 0) -> Self:
        """With the whole range of a NumPy type, which therefore reads back as that type."""
        dtype = np.dtype(dtype).newbyteorder("=")
        if dtype.kind == "f":
            dtype = np.promote_types(dtype, "f4")
            return cls(float(value), float(np.finfo(dtype).min), float(np.finfo(dtype).max), dtype)
        dtype = np.dtype({"b1": "u1", "u8": "i8"}.get(dtype.str[1:], dtype))
        return cls(int(value), np.iinfo(dtype).min, np.iinfo(dtype).max, dtype)

    @property
    def value(self) -> float:
        return self.raw if self.scale is None else self.raw * self.scale + self.offset

    @property
    def bits(self) -> int:
        """In a table."""
        return 8 * self.dtype.itemsize if self._is_float else int(self.high - self.low).bit_length()

    @property
    def buffer_type(self) -> str:
        """The binding has no 32-bit integers, and takes 64-bit ones only as `long long`."""
        return self.dtype.char if self.dtype.kind == "f" or self.dtype.char in "BHh" else "q"

    def holds(self, column: np.ndarray) -> bool:
        if column.dtype != self.dtype:
            return False
        if self.scale is not None:
            raw = np.rint((column - self.offset) / self.scale)
            if not np.allclose(raw * self.scale + self.offset, column, rtol=1e-15, atol=0):
                return False
            column = raw
        bounds = np.array([self.low, self.high])
        low, high = bounds.clip(-3e38, 3e38).astype("f4") if self.dtype == "f4" else bounds
        return not ((column < low).any() or (column > high).any())

    def node(self, file: Any) -> Any:
        raw = min(max(self.raw, self.low), self.high)  # a prototype's value is often a zero out of bounds
        if self.scale is not None:
            return libe57.ScaledIntegerNode(file, raw, self.low, self.high, self.scale, self.offset)
        if self._is_float:
            precision = libe57.E57_SINGLE if self.dtype == "f4" else libe57.E57_DOUBLE
            return libe57.FloatNode(file, raw, precision, self.low, self.high)
        return libe57.IntegerNode(file, raw, self.low, self.high)

    @property
    def _is_float(self) -> bool:
        return self.dtype.kind == "f" and self.scale is None
