"""Cholesky factorisation for the GPU: rounds of elimination, then a dense tail."""

import torch

from gpusolve.linear.cholesky import DenseFactor, as_columns
from gpusolve.linear.direct import ADVICE, BlockReader, DirectSolver
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.ordering import Ordering
from gpusolve.runtime import clear, constant, record

_LARGEST_TAIL = 1 << constant("linear/rounds.h", "kTailBits")  # nodes


class SparseCholesky(DirectSolver):
    """With no `ordering`, the whole matrix is the tail."""

    def __init__(self, normal: NormalEquations, ordering: Ordering | None, right_side: torch.Tensor) -> None:
        nodes, width = normal.structure.kept
        order = ordering.elimination if ordering else record("Elimination", nodes=nodes)
        self._tiles = ordering.tally.tiles if ordering else 0
        self._products = ordering.tally.products if ordering else 0
        tail = (nodes - order.eliminated) * width
        if nodes - order.eliminated > _LARGEST_TAIL:
            raise ValueError(f"The Cholesky factor would have a dense part of {tail:,} unknowns. {ADVICE}")
        self._lengths = lengths = [order.eliminated * width**2, self._tiles * width**2, tail**2]
        super().__init__(normal, right_side, "linear/sparse_cholesky.h", sum(lengths))
        (diagonal, tiles, dense), work = self._memory.split(lengths), right_side.new_empty(normal.size)
        self._tail = DenseFactor(dense.view(tail, tail))
        self._tail_work = as_columns(work[normal.size - tail :])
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

    def solve(self, tolerance: float) -> None:
        self._kernels.eliminate.together(self._products, self._factor, self.right_side, self._is_factored)
        if not self._is_factored:
            self._tail.factor()
            self._is_factored = True
        self._tail.solve(self._tail_work)
        self._kernels.solve_backward.together(
            self._tiles, self._factor, self._tail.bad_pivots, self.solution, self.outcomes
        )

    def pivots(self) -> torch.Tensor:
        return torch.cat([super().pivots(), self._factor.members["tail"][:: len(self._tail_work) + 1] ** 2])

    def selected_inverse(self) -> BlockReader:
        self.solve(0)
        diagonal, tiles, tail = torch.empty_like(self._memory).split(self._lengths)
        inverse = record(
            "Factor", **self._factor.members | {"diagonal": diagonal, "tiles": tiles, "tail": tail}
        )
        tail.copy_(self._tail.inverse().ravel())
        kernels = self._normal.load("linear/selected_inverse.h", Real=tail.dtype)
        kernels.invert_rounds.together(self._tiles, self._factor, inverse, self._tiles)
        return self._reader(kernels, inverse)
