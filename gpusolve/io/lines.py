"""Lines of numbers between spaces, parsed many at a time, with the line's number in every error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from gpusolve.io.rows import first_refused

# Small enough to stay in the processor's cache, and for Ctrl-C to be heard between two batches.
_BATCH_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Lines:
    """Some lines of a file, none of them blank, and the number that each has there."""

    texts: list[str]
    numbers: np.ndarray

    @classmethod
    def of(cls, texts: list[str], first: int) -> Self:
        """Those that are not blank, of consecutive lines from the number `first`."""
        lines = cls(texts, np.arange(first, first + len(texts)))
        return (
            lines if all(map(str.strip, texts)) else lines.where(np.array([bool(t.strip()) for t in texts]))
        )

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.texts[rows], self.numbers[rows])

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(list(compress(self.texts, chosen.tolist())), self.numbers[chosen])

    def refuse(self, wrong: np.ndarray, cause: Callable[[int], str]) -> None:
        """Raise a ValueError for the first row that is `wrong`, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise ValueError(f"line {self.numbers[row]}: {cause(row)}")

    def table(self, integers: int, reals: int, expected: str) -> tuple[np.ndarray, np.ndarray]:
        """The int64 and the finite float64 columns of lines that each hold so many of both."""
        row_type = np.dtype([("integers", np.int64, (integers,)), ("reals", np.float64, (reals,))])

        def parse(texts: list[str]) -> np.ndarray:
            table = _load(texts, row_type)
            _check_finite(table["reals"])
            return table

        def explain(cells: list[str]) -> str:
            if len(cells) != integers + reals:
                return f"expected {integers + reals} values ({expected}), and found {len(cells)}."
            return _wrong_cell(cells[:integers], np.int64) or _wrong_cell(cells, np.float64)

        table = self._parse(parse, explain)
        return table["integers"], table["reals"]

    def values(self, dtype: DTypeLike, finite: bool = True) -> np.ndarray:
        """All the numbers in order, however they are spread over the lines."""
        return self._parse(
            lambda texts: _load_values(texts, dtype, finite), lambda cells: _wrong_cell(cells, dtype)
        )

    def _parse(
        self, parse: Callable[[list[str]], np.ndarray], explain: Callable[[list[str]], str]
    ) -> np.ndarray:
        try:
            return parse(self.texts)
        except ValueError:
            row = first_refused(self.texts, parse)
        raise ValueError(f"line {self.numbers[row]}: {explain(self.texts[row].split())}")


def batches(text: str) -> Iterator[Lines]:
    """The lines that are not blank, some thousands at a time."""
    if not text or text.isspace():
        raise ValueError("the file is empty.")
    start, number = 0, 1
    while start < len(text):
        end = text.find("\n", start + _BATCH_CHARACTERS) + 1 or len(text)
        texts = text[start:end].removesuffix("\n").split("\n")
        if lines := Lines.of(texts, number):
            yield lines
        start, number = end, number + len(texts)


def _load(texts: Sequence[str], dtype: DTypeLike) -> np.ndarray:
    return np.loadtxt(texts, dtype, comments=None, ndmin=1) if texts else np.empty(0, dtype)


def _load_values(texts: Sequence[str], dtype: DTypeLike, finite: bool = True) -> np.ndarray:
    values = _load([" ".join(texts)] if texts else [], dtype)
    if finite:
        _check_finite(values)
    return values


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError("not finite")


def _wrong_cell(cells: list[str], dtype: DTypeLike) -> str:
    """What is wrong with the first cell that is not a number of this type; empty if all are."""
    try:
        _load_values(cells, dtype)
    except ValueError:
        cell = cells[first_refused(cells, _load_values, dtype)]
        wanted = "a whole number below 2^63" if dtype == np.int64 else "a finite number"
        hint = " Write decimal points, and spaces between the numbers." if "," in cell else ""
        return f"{cell[:40]!r} is not {wanted}.{hint}"
    return ""
