"""What a kernel reads besides its parameters: rows of one value for each sample, or one for all."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from gpusolve.optimize.tracing.windows import Runs, Window
from gpusolve.solver.tracing.graph import Node, leaves


class Row(NamedTuple):
    array: int  # among `Inputs.arrays`, or NUMBERS
    runs: Runs
    offset: int  # in the memory of one item


NUMBERS = -1


class Inputs:
    """The leaves of one trace's graph: the parameters, then the rows in the order that they were met."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.arrays: list[torch.Tensor] = []
        self.rows: list[Row] = []
        self._numbers: list[float] = []
        self._nodes: dict[Row, Node] = {}

    def node(self, array: int, window: Window) -> Node:
        row = Row(array, window[1], window[0])
        if row not in self._nodes:
            self._nodes[row] = leaves("input", self.count + len(self.rows), 1)[0]
            self.rows.append(row)
        return self._nodes[row]

    def number(self, value: float) -> Node:
        self._numbers.append(value)
        return self.node(NUMBERS, (len(self._numbers) - 1, ()))

    def gathered(self, indices: Iterable[int]) -> tuple[tuple[int, ...], tuple[torch.Tensor, ...]]:
        """These leaves in the kernel's order, and their values: tensors (items or 1, width, samples or 1)."""
        groups: dict[tuple[int, Runs], dict[int, int]] = {}
        for index in indices:
            array, runs, offset = self.rows[index - self.count]
            groups.setdefault((array, runs), {})[offset] = index
        order: list[int] = []
        tensors: list[torch.Tensor] = []
        for (array, runs), group in groups.items():
            offsets = sorted(group)
            order += [group[offset] for offset in offsets]
            if array == NUMBERS:
                tensors.append(torch.from_numpy(np.array([[[self._numbers[at]] for at in offsets]])))
            else:
                tensors += _rows(self.arrays[array], offsets, runs)
        return tuple(order), tuple(tensors)


def _rows(array: torch.Tensor, offsets: list[int], runs: Runs) -> list[torch.Tensor]:
    gaps = {b - a for a, b in pairwise(offsets)} or {0}
    if len(gaps) == 1:
        return [_view(array, offsets[0], (len(offsets), gaps.pop()), runs)]
    rows = [_view(array, offset, (1, 0), runs) for offset in offsets]
    return rows if runs else [torch.cat(rows, 1)]


def _view(array: torch.Tensor, offset: int, across: tuple[int, int], runs: Runs) -> torch.Tensor:
    """It is a copy only if the samples run backwards, or are not evenly spaced."""
    sizes, strides, backwards = [array.shape[0], across[0]], [array.stride(0), across[1]], []
    for count, stride in runs or ((1, 0),):
        if stride < 0:
            backwards.append(len(sizes))
            offset += (count - 1) * stride
        sizes.append(count)
        strides.append(abs(stride))
    view = array.as_strided(sizes, strides, array.storage_offset() + offset)
    view = view.flip(backwards) if backwards else view
    return view.flatten(2) if len(runs) > 1 else view
