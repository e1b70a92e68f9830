"""Looks at single residual blocks: why a start cannot be evaluated, and whether derivatives are right."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import torch

from gpusolve.runtime import Records
from gpusolve.solver.problem.residuals import Residuals
from gpusolve.solver.problem.steps import RESIDUAL_PARTS, count_parts
from gpusolve.solver.problem.stored import first_true

_STEPS = (1e-4, 1e-6, 1e-8)  # of the differences, relative to each component's size; the best one counts


class DerivativeCheck(NamedTuple):
    """True if all derivatives agree with central differences. The other fields describe the worst one."""

    success: bool
    error: float  # relative to the largest entry of its column
    message: str

    def __bool__(self) -> bool:
        return self.success


def _rows_of(kind: Residuals, device: torch.device) -> list[torch.Tensor]:
    """For each use, the parameter block of each residual block."""
    return [group.stored.on(device)[indices.on(device)] for group, indices in kind.uses]


def _evaluate(kind: Residuals, rows: Sequence[torch.Tensor]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The plain residuals (blocks, size), and for each use the Jacobian (blocks, size, tangent size)."""
    residuals = rows[0].new_zeros((len(kind), kind.size))
    jacobians = [
        residuals.new_empty((*residuals.shape, group.manifold.tangent_size)) for group, _ in kind.uses
    ]
    members = (
        {
            "values": x,
            "blocks": None,
            "stride": 1,
            "jacobian": j,
            "width": j.shape[2],
            "jacobian_stride": j[0].numel(),
        }
        for x, j in zip(rows, jacobians, strict=True)
    )
    blocks = kind.record(residuals.device, members, is_weighted=False)
    unread = residuals.new_empty(2 * len(kind)), residuals.new_empty(count_parts(kind) * RESIDUAL_PARTS)
    state = Records("StepState", residuals.device).clear()
    kind.kernels(residuals.device).linearize(len(kind), blocks, state, residuals, residuals, *unread)
    free = (~group.constant[indices.tensor.numpy(), None] for group, indices in kind.uses)
    return residuals.cpu().numpy(), [
        np.where(f, j.cpu().numpy(), 0) for f, j in zip(free, jacobians, strict=True)
    ]


def _described(kind: Residuals, block: int) -> str:
    """A block and its arguments."""
    arguments = []
    for operand in kind.operands:
        row = operand.stored.tensor[block if operand.rows > 1 else 0]
        value = row if operand.parameters is None else operand.parameters.stored.tensor[int(row)]
        text = np.array2string(value.numpy(force=True), threshold=12, max_line_width=999)
        arguments.append(text if operand.parameters is None else f"parameter block {int(row)} = {text}")
    return f"block {block} of {kind.name}({'; '.join(arguments)})"


def refuse_start(kinds: Sequence[Residuals], device: torch.device) -> NoReturn:
    """Raise the error for a start whose cost or Jacobian is not finite."""
    for kind in kinds:
        kind.weighting.check_values(device, kind.name)
        residuals, jacobians = _evaluate(kind, _rows_of(kind, device))
        costs = kind.table(device)[:, -1].numpy(force=True)
        with np.errstate(all="ignore"):
            slopes = sum(np.square(jacobian).sum(axis=(1, 2)) for jacobian in jacobians)
        for what, values in (("residual", residuals), ("cost", costs), ("derivative", slopes)):
            if (is_bad := ~np.isfinite(values)).any():
                raise ValueError(
                    f"At the start, the {what} is not finite in {_described(kind, first_true(is_bad)[0])}. "
                    "Check its data, or start elsewhere."
                )
    raise ValueError("At the start, the cost or its derivatives overflow. Scale the residuals down.")


def check_derivatives(kinds: Sequence[Residuals], device: torch.device, tolerance: float) -> DerivativeCheck:
    worst, where = 0.0, ""
    for kind in kinds:
        rows = _rows_of(kind, device)
        residuals, jacobians = _evaluate(kind, rows)
        for use, (group, indices) in enumerate(kind.uses):
            for column in range(group.manifold.tangent_size):
                exact = jacobians[use][:, :, column]
                errors = np.fmin.reduce(
                    [_error(kind, rows, use, column, step, exact, residuals) for step in _STEPS]
                )
                errors = np.where(
                    group.constant[indices.tensor.numpy(), column], 0, np.nan_to_num(errors, nan=np.inf)
                )
                if errors.max() > worst:
                    worst, block = float(errors.max()), int(errors.argmax())
                    where = f"component {column} of parameter argument {use} in {_described(kind, block)}"
    if worst <= tolerance:
        return DerivativeCheck(True, worst, f"All derivatives agree with central differences to {worst:.1e}.")
    advice = "The residual may have a kink, a jump or a pole there."
    return DerivativeCheck(False, worst, f"The derivative by {where} is off by {worst:.1e}. {advice}")


def _error(
    kind: Residuals,
    rows: list[torch.Tensor],
    use: int,
    column: int,
    share: float,
    exact: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """For each block, how far a central difference is from the exact column, beyond its own rounding."""
    manifold, x = kind.uses[use][0].manifold, rows[use].numpy(force=True)
    flat, step = manifold.flat_components[column], np.zeros((len(x), manifold.tangent_size))
    step[:, column] = share * (np.where(x[:, flat] != 0, abs(x[:, flat]), 1) if flat >= 0 else 1)
    moved = (
        torch.from_numpy(np.ascontiguousarray(manifold.plus(x, s))).to(rows[use].device)
        for s in (step, -step)
    )
    ahead, behind = (_evaluate(kind, [*rows[:use], each, *rows[use + 1 :]])[0] for each in moved)
    with np.errstate(all="ignore"):
        difference = (ahead - behind) / (2 * step[:, column, None])
        rounding = 16 * np.finfo(float).eps * abs(residuals).max(axis=1) / step[:, column]
        gap = np.maximum(abs(difference - exact).max(axis=1) - rounding, 0)
        return np.where(gap == 0, 0, gap / np.maximum(abs(exact), abs(difference)).max(axis=1))
