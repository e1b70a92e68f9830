"""A multilevel preconditioner: groups of nodes move as one on each coarser level, and the last is dense."""

from typing import Any, NamedTuple

import torch

from gpusolve.linear.block_jacobi import BlockJacobi, TileMatrix
from gpusolve.linear.cholesky import DenseFactor
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.segments import Segments, by_key, by_node, launch_sums
from gpusolve.runtime import load, record

_LARGEST_COARSEST = 1300  # unknowns
_FARTHEST = 2  # links between a node and its seed
# Block-Jacobi diverges beyond a weight of 2 / k, where k is the most nodes that a residual block joins.
_RELAXATION = 1.6
# Rigid groups make the coarse levels too stiff, and their corrections too short (Braess, 1995).
_OVERCORRECTION = 1.5


class _Grouping(NamedTuple):
    groups: torch.Tensor  # of each node
    distances: torch.Tensor
    rows: torch.Tensor  # of each tile
    members: Segments
    keys: torch.Tensor  # of the coarse tiles
    sources: Segments  # the fine tiles of each


def _group(matrix: TileMatrix) -> _Grouping:
    graph, nodes, tiles = matrix.graph, matrix.nodes, len(matrix.tiles)
    kernels, counts = (
        load("linear/grouping.h", matrix.tiles.device),
        matrix.tiles.new_zeros(2, dtype=torch.int64),
    )
    is_seed, groups, distances = counts.new_empty((3, nodes), dtype=torch.int32)
    kernels.find_seeds.together(nodes, graph, counts.new_empty(2 * nodes), counts, is_seed)
    seeds_up_to = is_seed.cumsum(0)
    for distance in range(_FARTHEST + 1):
        kernels.join_groups(nodes, graph, seeds_up_to, distance, groups, distances)
    count, rows, keys = int(seeds_up_to[-1]), groups.new_empty(tiles), counts.new_empty(tiles + 1)
    kernels.coarse_keys(nodes, graph, groups, count, rows, keys)
    return _Grouping(groups, distances, rows, by_node(groups, count), *by_key(keys, count**2))


class _Level:
    """A matrix, and all the levels below it."""

    def __init__(self, normal: NormalEquations, matrix: TileMatrix, scales: torch.Tensor, depth: int) -> None:
        self.matrix, self.size = matrix, matrix.nodes * matrix.width
        self._kernels = normal.load("linear/multilevel.h", Real=matrix.tiles.dtype)
        self._below: _Level | None = None
        if depth and self.size <= _LARGEST_COARSEST:
            self._inverse = scales.new_empty((self.size, self.size))
            return
        grouping = normal.structure.analysis(("groups", depth), lambda: _group(matrix))
        coarse = TileMatrix(normal, grouping.keys, grouping.members.size, matrix.tiles.dtype)
        coarse_scales = scales.new_empty(coarse.nodes * coarse.width)
        self._below = _Level(normal, coarse, coarse_scales, depth + 1)
        self.one_sided = torch.empty_like(matrix.tiles)
        self._weight = _RELAXATION / max(2, *(kind.slots for kind in normal.structure.kinds))
        self._sources = grouping.sources.record(matrix.width**2)
        self._residual = matrix.tiles.new_empty(self.size if depth else 0)
        self._coarse_residual, self._correction = matrix.tiles.new_empty((2, self._below.size))
        self._transfer: Any = record(
            "Transfer",
            fine=matrix.record,
            one_sided=self.one_sided,
            scales=scales,
            rows=grouping.rows,
            groups=grouping.groups,
            distances=grouping.distances,
            by_group=grouping.members.record(0),
            motions=matrix.tiles.new_empty((matrix.nodes, matrix.width**2)),
            coarse_scales=coarse_scales,
        )

    def prepare(self) -> None:
        matrix, below, kernels = self.matrix, self._below, self._kernels
        if below is None:
            kernels.densify(self.size, matrix.record, self._inverse.zero_())
            factor = DenseFactor(self._inverse)
            factor.factor()
            self._inverse.copy_(factor.inverse())
            return
        matrix.invert_diagonal()
        for distance in range(_FARTHEST + 1):
            kernels.find_motions(self.size, self._transfer, distance)
        launch_sums(kernels.coarsen, self._sources, matrix.width, self._transfer, False, below.matrix.tiles)
        if below._below:
            launch_sums(kernels.coarsen, self._sources, matrix.width, self._transfer, True, below.one_sided)
        below.prepare()

    def cycle(self, right_side: torch.Tensor, x: torch.Tensor) -> None:
        """Relax, correct from the level below, and relax again."""
        matrix = self.matrix
        if self._below is None:
            self._kernels.multiply_dense.on_blocks(self.size, self._inverse, self.size, right_side, x)
            return
        matrix.relax(right_side, x, self._weight)
        matrix.multiply(x, self._residual, subtract_from=right_side)
        self.correct(self._residual, x, _OVERCORRECTION)
        matrix.multiply(x, self._residual, subtract_from=right_side)
        matrix.relax(self._residual, x, self._weight, is_added=True)

    def correct(self, residual: torch.Tensor, x: torch.Tensor, weight: float) -> None:
        assert self._below
        self._kernels.carry_down(self._below.size, self._transfer, residual, self._coarse_residual)
        self._below.cycle(self._coarse_residual, self._correction)
        self._kernels.carry_up(self.matrix.work, self._transfer, weight, self._correction, x)


class Multilevel(BlockJacobi):
    """Adds a V-cycle over the coarser levels to block-Jacobi. No node may be eliminated.

    Taking the finest level into the cycle would save a third of the steps, at three times their cost.
    """

    def __init__(self, normal: NormalEquations, dtype: torch.dtype) -> None:
        super().__init__(normal, dtype)
        self._finest = _Level(normal, self.matrix, normal.scales, 0)

    def prepare(self) -> None:
        self.assemble(self.matrix.tiles, False)
        self.assemble(self._finest.one_sided, True)
        self._finest.prepare()

    def precondition(self, x: torch.Tensor, result: torch.Tensor) -> None:
        super().precondition(x, result)
        self._finest.correct(x, result, 1.0)
