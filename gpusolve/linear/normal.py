"""The normal equations of a block-sparse Jacobian, as `csrc/linear/normal.h` defines them."""

from types import SimpleNamespace
from typing import Any

import torch

from gpusolve.linear.segments import launch_sums
from gpusolve.linear.structure import Pattern, Structure
from gpusolve.runtime import load, pages, record, target_for

# Kernels for one size of residual block are faster, but have to be compiled for each.
_MOST_UNROLLED_ROWS, _LEAST_ROWS_TO_UNROLL = 9, 4096


class NormalEquations:
    """Holds the Jacobian and the residuals, which a model fills. `damping` is the address of a double.

    The system covers the kept nodes. Every method only launches kernels.
    """

    def __init__(self, structure: Structure, damping: int) -> None:
        kept, eliminated = structure.kept, structure.eliminated
        self.structure, self.device, self.size = structure, structure.device, kept.number * kept.width
        sizes = {kind.size for kind in structure.kinds}
        is_worth_unrolling = structure.rows >= _LEAST_ROWS_TO_UNROLL and max(sizes) <= _MOST_UNROLLED_ROWS
        self._macros = {
            "kTile": kept.width,
            "kEliminated": eliminated.width,
            "kHasEliminated": int(eliminated.number > 0),
            "kRows": max(sizes) if is_worth_unrolling and len(sizes) == 1 else 0,
        }
        self._kernels = self.load("linear/reduction.h")
        # The threads that share a tile.
        self.strips = kept.width if target_for(self.device).is_asynchronous else 1

        def numbers(*shape: int) -> torch.Tensor:
            return pages.empty(shape, torch.float64, self.device)

        unknowns = self.size + eliminated.number * eliminated.width
        self.kept = numbers(structure.jacobian_rows, kept.width)
        self.eliminated = numbers(structure.rows if eliminated.number else 0, eliminated.width)
        self.residuals, self.rows = numbers(structure.rows), numbers(structure.rows)
        self.gradient, self.scales, self.right_side = (
            numbers(unknowns),
            numbers(unknowns),
            numbers(1, self.size),
        )
        self.largest, self.eliminated_solution = numbers(unknowns), numbers(unknowns - self.size)
        values = {"kept": self.kept, "eliminated": self.eliminated, "residuals": self.residuals}
        self.record = record(
            "Normal",
            jacobian=record("Jacobian", **structure.members, **values),
            damping=damping,
            gradient=self.gradient,
            scales=self.scales,
            largest=self.largest,
            right_side=self.right_side,
            roots=numbers(eliminated.number, eliminated.width**2),
            pulls=self.eliminated_solution,
        )
        self._uses = structure.uses_by_node().record(2 * kept.width)
        self._eliminated_uses = None
        if eliminated.number:
            width = eliminated.width * (eliminated.width + 1)
            self._eliminated_uses = structure.uses_by_eliminated_node().record(width)

    def load(self, header: str, **macros: Any) -> SimpleNamespace:
        """The kernels of a header that includes normal.h."""
        return load(header, self.device, **self._macros, **macros)

    def pattern_record(self, pattern: Pattern) -> Any:
        return record("Pattern", keys=pattern.keys, pairs=pattern.pairs.record(self.structure.kept.width**2))

    def gather(self) -> None:
        """Find the gradient and the scales from a new Jacobian. Scales may then be set to zero."""
        self._gather(self.record)

    def _gather(self, into: Any) -> None:
        launch_sums(self._kernels.gather_kept, self._uses, self.strips, into)
        if self._eliminated_uses:
            launch_sums(self._kernels.gather_eliminated, self._eliminated_uses, 1, into)

    def eliminate(self) -> None:
        """Take in the damping, once after each `gather`."""
        self._eliminate(self.record)

    def _eliminate(self, damped: Any) -> None:
        if self._eliminated_uses:
            self._kernels.factor_eliminated(self._eliminated_uses.count, damped)
            launch_sums(
                self._kernels.pull_back,
                self._uses,
                self.strips,
                self.record,
                self.residuals,
                0,
                self.right_side,
            )

    def apply(
        self, y: torch.Tensor, y_eliminated: torch.Tensor | int = 0, adds_residuals: bool = False
    ) -> None:
        """Set `rows` to the Jacobian times a scaled step."""
        for kind in self.structure.kinds:
            self._kernels.apply(
                kind.count * kind.size, self.record, kind, y, y_eliminated, adds_residuals, self.rows
            )

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None:
        self.apply(x)
        if self._eliminated_uses:
            launch_sums(self._kernels.project, self._eliminated_uses, 1, self.record, self.rows, False)
        launch_sums(self._kernels.pull_back, self._uses, self.strips, self.record, self.rows, x, product)

    def substitute_back(self, solution: torch.Tensor) -> None:
        """Complete a solution on the kept nodes with `eliminated_solution`."""
        if self._eliminated_uses:
            self.apply(solution, adds_residuals=True)
            launch_sums(self._kernels.project, self._eliminated_uses, 1, self.record, self.rows, True)

    def densify(self, columns: torch.Tensor) -> None:
        """Add the scaled Jacobian to a dense matrix, of which each row is a column."""
        for kind in self.structure.kinds:
            self._kernels.densify(kind.count * kind.size, self.record, kind, self.structure.rows, columns)
