"""Cholesky factorisation of block-sparse normal equations: rounds of elimination, then a dense tail."""

from collections.abc import Callable

import torch

from gpusolve.linear.cholesky import DenseFactor, as_columns
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.ordering import Ordering
from gpusolve.linear.segments import launch_sums
from gpusolve.linear.system import LinearSolver
from gpusolve.runtime import check_fits, clear, constant, record

_LARGEST_TAIL = 1 << constant("linear/rounds.h", "kTailBits")  # nodes


class SparseCholesky(LinearSolver):
    """With no `ordering`, the whole matrix is the tail."""

    def __init__(self, normal: NormalEquations, ordering: Ordering | None, right_side: torch.Tensor) -> None:
        super().__init__(right_side)
        self._normal, self._kernels = normal, normal.load("linear/sparse_cholesky.h", Real=right_side.dtype)
        self._pattern = normal.pattern_record(normal.structure.pattern(is_whole=False))
        (nodes, width), order = (
            normal.structure.kept,
            ordering.elimination if ordering else record("Elimination", nodes=normal.structure.kept.number),
        )
        self._tiles, tail = ordering.tally.tiles if ordering else 0, (nodes - order.eliminated) * width
        self._products = ordering.tally.products if ordering else 0
        self._lengths = lengths = [order.eliminated * width**2, self._tiles * width**2, tail**2]
        advice = "Use linear_solver='auto'."
        check_fits(sum(lengths) * right_side.itemsize, normal.device, "The Cholesky factor", advice)
        if nodes - order.eliminated > _LARGEST_TAIL:
            raise ValueError(f"The Cholesky factor would have a dense part of {tail:,} unknowns. {advice}")
        self._memory, work = right_side.new_empty(sum(lengths)), right_side.new_empty(normal.size)
        diagonal, tiles, dense = self._memory.split(lengths)
        self._tail, self._tail_work = (
            DenseFactor(dense.view(tail, tail)),
            as_columns(work[normal.size - tail :]),
        )
        self._factor = record(
            "Factor",
            order=order,
            diagonal=diagonal,
            tiles=tiles,
            tail=dense,
            roots=right_side.new_empty(lengths[0]),
            work=work,
            gate=clear(right_side.new_empty(1, dtype=torch.int64)),
        )

    def prepare(self) -> None:
        clear(self._memory)
        launch_sums(
            self._kernels.assemble, self._pattern, self._normal.strips, self._normal.record, self._factor
        )
        self._normal.structure.team.add_up(self._memory)
        self._is_factored = False

    def solve(self, tolerance: float) -> None:
        """The first solve also factors."""
        self._kernels.eliminate.together(self._products, self._factor, self.right_side, self._is_factored)
        if not self._is_factored:
            self._tail.factor()
            self._is_factored = True
        self._tail.solve(self._tail_work)
        self._kernels.solve_backward.together(
            self._tiles, self._factor, self._tail.bad_pivots, self.solution, self.outcomes
        )

    def pivots(self) -> torch.Tensor:
        """The squares of the factor's diagonal, after a solve."""
        width = self._normal.structure.kept.width
        inverted = self._factor.members["roots"].view(-1, width, width).diagonal(dim1=1, dim2=2)
        return (
            torch.cat(
                [inverted.ravel().reciprocal(), self._factor.members["tail"][:: len(self._tail_work) + 1]]
            )
            ** 2
        )

    def selected_inverse(self) -> Callable[[torch.Tensor, int], torch.Tensor]:
        """Gives the inverse's diagonal blocks, by their first unknowns and size. It spoils the factor."""
        self.solve(0)
        memory = torch.empty_like(self._memory)
        diagonal, tiles, tail = memory.split(self._lengths)
        inverse = record(
            "Factor", **self._factor.members | {"diagonal": diagonal, "tiles": tiles, "tail": tail}
        )
        tail.copy_(self._tail.inverse().ravel())
        kernels = self._normal.load("linear/selected_inverse.h", Real=memory.dtype)
        kernels.invert_rounds.together(self._tiles, self._factor, inverse, self._tiles)

        def blocks_at(firsts: torch.Tensor, size: int) -> torch.Tensor:
            blocks = memory.new_empty((len(firsts), size, size))
            kernels.copy_blocks(
                blocks.numel(), inverse, self._normal.scales, firsts, len(firsts), size, blocks
            )
            return blocks

        return blocks_at
