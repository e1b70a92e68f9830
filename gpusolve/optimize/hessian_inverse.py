"""The inverse of a fit's full Hessian, on the directions that its data determine."""

import torch

_WELL_POSED = 1e8  # the largest inverse, on a unit diagonal, that is taken from the Hessian itself
# Along a valley of equal minima the second-order term is as large as the solve's remaining gradient.
# A direction that the Jacobian does not see needs more curvature than that to count as determined.
_LEAST_BEND = 1e-4
_LEAST_CURVATURE = 1e-10  # in a basis that gives the Hessian about a unit diagonal


def _from_singular_vectors(
    weighted: torch.Tensor, signs: torch.Tensor, bend: torch.Tensor, rounding: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Works in the Jacobian's singular vectors, where forming the Hessian costs no digits."""
    samples, count = weighted.shape[1:]
    padded = torch.nn.functional.pad(weighted, (0, 0, 0, max(count - samples, 0)))
    _, values, transposed = torch.linalg.svd(padded, full_matrices=False)
    vectors = transposed.mT
    bends = (vectors * (bend @ vectors)).sum(1).abs()
    is_determined = (values > rounding**0.75) | (bends > _LEAST_BEND)
    basis = vectors * torch.where(is_determined, (values**2 + bends).rsqrt(), 0.0)[:, None]
    turned = weighted @ basis
    hessian = turned.mT @ (signs * turned) + basis.mT @ bend @ basis
    return basis, torch.linalg.pinv(hessian, atol=_LEAST_CURVATURE, hermitian=True)


def invert_hessian(
    jacobian: torch.Tensor, slope: torch.Tensor, bend: torch.Tensor, is_free: torch.Tensor, rounding: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """(T, M), each (b, n, n), where T M T^T inverts J^T diag(slope) J + bend on the free parameters.

    The factors stay apart because their product would lose the well-determined directions of an
    ill-conditioned fit. `rounding` is the relative precision of the model's arithmetic.
    """
    weighted, signs = jacobian * slope.abs().sqrt()[..., None], slope.sign()[..., None]
    diagonal = weighted.square().sum(1) + bend.diagonal(dim1=1, dim2=2).abs()
    is_free = is_free & (diagonal > 0)
    scale = torch.where(is_free, diagonal.rsqrt(), 0.0)
    weighted *= scale[:, None]
    bend = bend * scale[:, None] * scale[..., None]
    held = torch.diag_embed((~is_free).to(scale))
    inverse = torch.linalg.inv_ex(weighted.mT @ (signs * weighted) + bend + held).inverse
    gauss_newton = torch.linalg.inv_ex(weighted.mT @ weighted + held).inverse
    basis = torch.diag_embed(scale)
    largest = torch.maximum(inverse.abs(), gauss_newton.abs()).amax((1, 2))
    doubtful = (~(largest < _WELL_POSED)).nonzero()[:, 0]
    if len(doubtful):
        # On the host, because torch's CUDA SVD takes tall matrices one at a time.
        vectors, middle = _from_singular_vectors(
            weighted[doubtful].cpu(), signs[doubtful].cpu(), bend[doubtful].cpu(), rounding
        )
        basis[doubtful] = scale[doubtful, :, None] * vectors.to(scale)
        inverse[doubtful] = middle.to(scale)
    return basis, inverse
