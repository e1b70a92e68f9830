"""The columns of a merged cloud: every field of any scan, in a type that holds all its values."""

import warnings
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.dtypes import StringDType

from gpusolve.io.cloud_file import Columns
from gpusolve.io.colours import COLOURS
from gpusolve.io.merged.intensity import FRACTIONS, INTENSITY, UNKNOWN, shared_scale
from gpusolve.io.merged.pieces import SCAN_FIELD, Piece


class Fields:
    """Learns the columns from one piece after another."""

    def __init__(self, pieces: Iterable[Piece] = ()) -> None:
        self.types: dict[str, np.dtype] = {}
        self.intensity_factor = 1
        self._intensity_scales: set[int] = set()
        self._pieces = 0
        self._holders: Counter[str] = Counter()
        self._left_out: dict[str, None] = {}
        for piece in pieces:
            self.add(piece)

    def add(self, piece: Piece) -> None:
        types = self.types | {
            name: _common(self.types.get(name, column.dtype), column.dtype)
            for name, column in piece.columns.items()
        }
        self.types = dict(sorted(types.items(), key=lambda item: item[0] == SCAN_FIELD))
        if piece.intensity_scale is not None:
            self._intensity_scales.add(piece.intensity_scale)
            self.intensity_factor = shared_scale(self._intensity_scales)
        self._pieces += 1
        self._holders.update(list(piece.columns))
        self._left_out |= dict.fromkeys(piece.left_out)

    def filled(self, piece: Piece) -> Columns:
        """All the columns. One that the piece lacks is NaN, or else zero or empty text."""
        columns = piece.columns
        if piece.intensity_scale == FRACTIONS and self.intensity_factor > 1:
            columns = columns | {INTENSITY: np.rint(columns[INTENSITY] * np.float64(self.intensity_factor))}
        return {
            name: _widened(name, columns[name], dtype) if name in columns else _blank(piece.count, dtype)
            for name, dtype in self.types.items()
        }

    def warn(self) -> None:
        """Of what was filled in, and what was left out."""
        if partial := [name for name in self.types if self._holders[name] < self._pieces]:
            warnings.warn(
                f"Only some of the scans have {', '.join(map(repr, partial))}. The others' points get NaN, "
                "or 0 in a field of whole numbers.",
                stacklevel=3,
            )
        if {FRACTIONS, UNKNOWN} <= self._intensity_scales:
            warnings.warn(
                "Some scans have intensities from 0 to 1, and others on a scale that is not known. "
                "All keep their numbers.",
                stacklevel=3,
            )
        if self._left_out:
            warnings.warn(
                f"The merged cloud lacks the scans' {', '.join(map(repr, self._left_out))}: it holds points, "
                "without faces or lists of differing lengths.",
                stacklevel=3,
            )


def is_blank(column: np.ndarray) -> bool:
    """Whether the column is what `Fields.filled` gives a piece that lacks it."""
    return column.ndim == 1 and np.array_equal(
        column, _blank(len(column), column.dtype), equal_nan=column.dtype.kind == "f"
    )


def _widened(name: str, column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Among 16-bit colours, those of 8 bits would be nearly black."""
    if name in COLOURS and column.dtype == np.uint8 and dtype == np.uint16:
        return column * np.uint16(257)
    return column.astype(dtype, copy=False)


def _blank(count: int, dtype: np.dtype) -> np.ndarray:
    return np.full(count, np.nan, dtype) if dtype.kind == "f" else np.zeros(count, dtype)


def _common(first: np.dtype, second: np.dtype) -> np.dtype:
    is_text = first.kind in "STU" or second.kind in "STU"
    return StringDType() if is_text else np.promote_types(first, second)
