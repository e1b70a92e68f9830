"""How the minima of some items move with their data, to first order.

The cost's gradient g is zero on the free parameters, and stays so. With H the full Hessian, they move by
-H^-1 (dg + H db), where dg is the change of g at fixed parameters and db that of the active bounds. The
cost changes as it would at fixed parameters, plus g . db.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch.utils.checkpoint import checkpoint

from gpusolve.optimize.autograd import derivative, sizes_of, unit
from gpusolve.optimize.hessian_inverse import invert_hessian

Predict = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Influence = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]

# Derivatives are taken this far inside a bound of zero, where those of a root are finite.
_INSIDE = 1e-100


def _times(matrices: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    return (matrices * vectors[:, None]).sum(2)


class _Expansion(NamedTuple):
    """The cost's derivatives at the solution, as constants."""

    gradient: torch.Tensor  # (b, n)
    jacobian: torch.Tensor  # (b, m, n)
    slope: torch.Tensor  # (b, m): the second derivative of a sample's cost
    bend: torch.Tensor  # (b, n, n): the part of the Hessian that Gauss-Newton leaves out
    level: torch.Tensor  # (b,): the norm of the prediction, in the residuals' units
    is_felt: torch.Tensor  # (b, n): whether a parameter moves the prediction by more than its rounding


@dataclass(frozen=True)
class Minima:
    """Solved items. Every tensor has one row for each."""

    rows: torch.Tensor
    x: torch.Tensor
    observed: torch.Tensor
    sigma: torch.Tensor
    lower: torch.Tensor
    upper: torch.Tensor

    def only(self, is_kept: torch.Tensor) -> "Minima":
        if is_kept.all():
            return self
        parts = (getattr(self, field.name) for field in fields(self))
        return Minima(*(part[is_kept.to(part.device)] for part in parts))


@dataclass(frozen=True)
class Sensitivity:
    predict: Predict
    influence: Influence | None
    rounding: float  # of the model's arithmetic
    recomputes: bool  # whether the model's graph is built again in the backward pass, or kept

    def _residuals(self, minima: Minima, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """With zero for missing samples; and the norm of the prediction in the same units."""
        observed, sigma = minima.observed.to(x), minima.sigma.to(x)
        is_missing = observed.isnan() | sigma.isinf()
        # Each operand is made finite first: a zero gradient times NaN is still NaN.
        predicted = torch.where(is_missing, 0.0, self.predict(x.clone(), minima.rows).to(x))
        sigma = torch.where(is_missing, 1.0, sigma)
        level = (predicted.detach() / sigma.detach()).norm(dim=1)
        return (predicted - torch.where(is_missing, 0.0, observed)) / sigma, level

    def _influence(self, residuals: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        residuals = residuals.detach()
        if self.influence is None:
            return residuals, residuals.new_ones(()).expand_as(residuals)
        return self.influence(residuals)

    def _point(self, minima: Minima) -> torch.Tensor:
        x = minima.x
        inward = torch.where(x == minima.lower.to(x), 1.0, -(x == minima.upper.to(x)).to(x))
        return (x + _INSIDE * inward).requires_grad_()

    def _gradient(self, minima: Minima, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        x = x.detach().requires_grad_()
        return derivative(self._residuals(minima, x)[0], [x], weights)[0]

    def _expand(self, minima: Minima) -> _Expansion:
        x = self._point(minima)
        residuals, level = self._residuals(minima, x)
        psi, slope = self._influence(residuals)
        psi = psi.detach().requires_grad_()
        (gradient,) = derivative(residuals, [x], psi, create_graph=True)
        # One pass over J^T psi gives a row of the second-order term by x, and a column of J by psi.
        passes = [derivative(gradient, [x, psi], unit(x, k)) for k in range(x.shape[1])]
        bend, jacobian = (torch.stack(parts, dim=1) for parts in zip(*passes, strict=True))
        x, psi = x.detach(), psi.detach()
        # Autograd's second derivative of t**p is NaN at t = 0, although its first is right.
        for k in (~bend.isfinite()).any(1).any(0).nonzero()[:, 0].tolist():
            step = self.rounding ** (1 / 3) * sizes_of(minima.x) * unit(x, k)
            ahead = torch.minimum(x + step, minima.upper.detach().to(x))
            behind = torch.maximum(x - step, minima.lower.detach().to(x))
            width = (ahead - behind)[:, k, None]
            change = self._gradient(minima, ahead, psi) - self._gradient(minima, behind, psi)
            difference = torch.where(width > 0, change / width, 0.0)
            bend[..., k] = torch.where(bend[..., k].isfinite(), bend[..., k], difference)
        size, noise = x.abs().clamp(min=1), self.rounding * level[:, None]
        is_felt = jacobian.norm(dim=2) * size > noise
        is_felt |= bend.diagonal(dim1=1, dim2=2).abs() * size**2 > noise * psi.norm(dim=1, keepdim=True)
        return _Expansion(gradient.detach(), jacobian.mT, slope, bend, level, is_felt)

    def _at_fixed_parameters(self, minima: Minima, level: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Tensors that change with the data as the gradient and the cost do."""
        x = self._point(minima)
        residuals, level_now = self._residuals(minima, x)
        if self.recomputes and not torch.allclose(level_now, level, rtol=self.rounding**0.75, atol=0):
            raise RuntimeError(
                "The model, or a tensor that it reads, has changed since the fit, so the gradient would be "
                "wrong. Call backward() before changing it."
            )
        psi, slope = self._influence(residuals)
        (gradient,) = derivative(
            residuals, [x], psi + slope * (residuals - residuals.detach()), create_graph=True
        )
        return gradient, (psi * residuals).sum(1)

    def changes(self, minima: Minima) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The rows whose model has finite derivatives, and a (b, n + 1) tensor for them.

        Its values mean nothing, but it has the derivatives of the parameters and the cost.
        """
        expansion = self._expand(minima)
        is_finite = torch.stack([part.reshape(len(part), -1).isfinite().all(1) for part in expansion]).all(0)
        if not is_finite.all():
            if not is_finite.any():
                return None
            minima, expansion = minima.only(is_finite), _Expansion(*(part[is_finite] for part in expansion))
        gradient, jacobian, slope, bend, level, is_felt = expansion
        x, lower, upper = minima.x, minima.lower.to(minima.x), minima.upper.to(minima.x)
        is_held = (x == lower) | (x == upper)
        basis, inverse = invert_hessian(jacobian, slope, bend, is_felt & ~is_held, self.rounding)
        if self.recomputes:
            pull, cost = checkpoint(self._at_fixed_parameters, minima, level, use_reentrant=False)
        else:
            pull, cost = self._at_fixed_parameters(minima, level)
        move = torch.zeros_like(x)
        if lower.requires_grad or upper.requires_grad:
            # Of two equal bounds, the parameter follows the one that it presses on.
            follows_upper = (x == upper) & ((x != lower) | (gradient < 0))
            move = torch.where(is_held, torch.where(follows_upper, upper, lower), 0.0)
            pull = pull + _times(jacobian.mT @ (slope[..., None] * jacobian) + bend, move)
            cost = cost + (gradient * move).sum(1)
        move = move - _times(basis, _times(inverse, _times(basis.mT, pull)))
        return minima.rows, torch.cat([move, cost[:, None]], dim=1)
