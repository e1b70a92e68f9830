"""What the two Cholesky factorisations of block-sparse normal equations share."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.segments import launch_sums
from gpusolve.linear.system import LinearSolver
from gpusolve.runtime import check_fits, clear, pages

ADVICE = "Use linear_solver='auto'."
BlockReader = Callable[[torch.Tensor, int], torch.Tensor]  # diagonal blocks, by their first unknowns and size


class DirectSolver(LinearSolver):
    """Assembles the matrix in the factor's own memory. The first solve after that also factors."""

    _factor: Any  # the record that the kernels of `header` take

    def __init__(self, normal: NormalEquations, right_side: torch.Tensor, header: str, entries: int) -> None:
        super().__init__(right_side)
        check_fits(entries * right_side.itemsize, normal.device, "The Cholesky factor", ADVICE)
        self._normal, self._kernels = normal, normal.load(header, Real=right_side.dtype)
        self._pattern = normal.pattern_record(normal.structure.pattern(is_whole=False))
        self._memory = pages.empty((entries,), right_side.dtype, normal.device)

    def prepare(self) -> None:
        normal = self._normal
        clear(self._memory)
        launch_sums(self._kernels.assemble, self._pattern, normal.strips, normal.record, self._factor)
        normal.structure.team.add_up(self._memory)
        self._is_factored = False

    def pivots(self) -> torch.Tensor:
        """The squares of the factor's diagonal, after a solve."""
        width = self._normal.structure.kept.width
        return self._factor.members["roots"].view(-1, width, width).diagonal(dim1=1, dim2=2).ravel() ** -2

    def selected_inverse(self) -> BlockReader:
        """Inverts the prepared matrix on the factor's pattern. That spoils the factor, but not its pivots."""
        raise NotImplementedError

    def _reader(self, kernels: SimpleNamespace, inverse: Any) -> BlockReader:
        def blocks_at(firsts: torch.Tensor, size: int) -> torch.Tensor:
            blocks, scales = self._memory.new_empty((len(firsts), size, size)), self._normal.scales
            kernels.copy_blocks(blocks.numel(), inverse, scales, firsts, len(firsts), size, blocks)
            return blocks

        return blocks_at
