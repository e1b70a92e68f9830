"""Block-sparse matrices as operators for conjugate gradients."""

from typing import Any

import torch

from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.segments import launch_sums
from gpusolve.runtime import record


class TileMatrix:
    """A symmetric matrix with the tiles `keys`, and the inverse of its diagonal."""

    def __init__(self, normal: NormalEquations, keys: torch.Tensor, nodes: int, dtype: torch.dtype) -> None:
        self.nodes, self.width, self.work = nodes, normal.structure.kept.width, nodes * normal.strips
        self.kernels = normal.load("linear/block_jacobi.h", Real=dtype)
        self.tiles = keys.new_empty((len(keys), self.width**2), dtype=dtype)
        starts = torch.searchsorted(keys, torch.arange(nodes + 1, device=keys.device) * nodes)
        self.graph = record("TileGraph", nodes=nodes, starts=starts, columns=(keys % max(nodes, 1)).int())
        inverses = self.tiles.new_empty((nodes, self.width**2))
        self.record = record("TileMatrix", graph=self.graph, tiles=self.tiles, inverses=inverses)

    def invert_diagonal(self) -> None:
        self.kernels.invert_diagonal(self.nodes, self.record)

    def multiply(self, x: torch.Tensor, product: torch.Tensor, subtract_from: Any = 0) -> None:
        self.kernels.multiply(self.work, self.record, x, subtract_from, product)

    def relax(
        self, residual: torch.Tensor, x: torch.Tensor, weight: float = 1.0, is_added: bool = False
    ) -> None:
        self.kernels.relax(self.work, self.record, weight, is_added, residual, x)


class BlockJacobi:
    """The normal equations, preconditioned by their diagonal tiles.

    With eliminated nodes, the Schur complement is never formed: products go through the Jacobian, in FP64.
    """

    def __init__(self, normal: NormalEquations, dtype: torch.dtype) -> None:
        pattern = normal.structure.pattern(is_whole=True)
        self._normal, self._pattern = normal, normal.pattern_record(pattern)
        self.matrix = TileMatrix(normal, pattern.keys, normal.structure.kept.number, dtype)

    def assemble(self, tiles: torch.Tensor, is_one_sided: bool) -> None:
        normal = self._normal
        launch_sums(
            self.matrix.kernels.assemble, self._pattern, normal.strips, normal.record, tiles, is_one_sided
        )
        normal.structure.team.add_up(tiles)

    def prepare(self) -> None:
        self.assemble(self.matrix.tiles, False)
        self.matrix.invert_diagonal()

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None:
        (self._normal if self._normal.structure.eliminated.number else self.matrix).multiply(x, product)

    def precondition(self, x: torch.Tensor, result: torch.Tensor) -> None:
        self.matrix.relax(x, result)
