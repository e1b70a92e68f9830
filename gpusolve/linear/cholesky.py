"""Dense Cholesky factorisation."""

import torch


def as_columns(vectors: torch.Tensor) -> torch.Tensor:
    """(..., n, 1) in column-major strides. Given the other kind, cuBLAS is ten times slower."""
    return vectors.unsqueeze(-2).mT


class DenseFactor:
    """Factors matrices in their own memory, where each holds its lower triangle by columns."""

    def __init__(self, columns: torch.Tensor) -> None:
        self._lower, self._upper = columns.mT, columns
        self.bad_pivots = columns.new_empty(columns.shape[:-2], dtype=torch.int32)  # 0 if it is definite

    def factor(self) -> None:
        torch.linalg.cholesky_ex(self._lower, out=(self._lower, self.bad_pivots))

    def solve(self, vectors: torch.Tensor) -> None:
        """In place, for vectors from `as_columns`. torch.cholesky_solve would copy the factor."""
        torch.linalg.solve_triangular(self._lower, vectors, upper=False, out=vectors)
        torch.linalg.solve_triangular(self._upper, vectors, upper=True, out=vectors)

    def inverse(self) -> torch.Tensor:
        """Of a single matrix; not finite if that is not definite."""
        identity = torch.eye(len(self._lower), dtype=self._lower.dtype, device=self._lower.device)
        root = torch.linalg.solve_triangular(self._lower, identity.div_(self.bad_pivots == 0), upper=False)
        return root.mT @ root
