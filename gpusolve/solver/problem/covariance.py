"""Marginal covariances, (J^T J)^-1 in each block's tangent space, with the directions that have none."""

import numpy as np
import torch

from gpusolve.linear import DirectSolver, spectrum
from gpusolve.solver.problem.conditioning import fits_densely, set_damping
from gpusolve.solver.problem.diagnosis import refuse_start
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.plan import SMALL, Plan
from gpusolve.solver.problem.steps import SparseSteps

_LITTLE_WORK = 1e8  # of a QR factorisation, in multiplications
_LEAST_FREE_SHARE = 1e-12  # of a unit vector's square that lies in the null space, if any does
# The factor is inverted at two small dampings. Each unobserved direction gives one pivot that goes as the
# damping, and variances that go as its inverse. Any other barely changes, and is extrapolated to no damping.
_DAMPING, _DAMPING_RATIO, _MOST_CHANGE = 1e-15, 4, 0.2


class RankWarning(RuntimeWarning):
    """The residuals leave some combinations of the parameters undetermined."""


class Uncertainty:
    """At the present values, on a plan with a sparse FP64 factorisation."""

    def __init__(self, plan: Plan) -> None:
        self._plan, normal = plan, plan.normal
        SparseSteps(plan, plan.linear).linearize()
        set_damping(plan, 0)
        normal.gather()
        if not (normal.gradient.isfinite().all() and normal.residuals.isfinite().all()):
            refuse_start(plan.kinds, plan.device)
        self._scales = normal.scales.cpu().numpy()
        self._unknowns = {group: plan.layout.positions(group) for group in plan.layout.columns}
        self.free_count = sum(np.count_nonzero(~group.constant) for group in plan.groups)
        # For each group's free blocks: their scaled covariances, and which components are undetermined.
        self._scaled: dict[Parameters, tuple[np.ndarray, np.ndarray]] = {}
        self.rank, is_small = 0, plan.unknowns <= SMALL and fits_densely(plan)
        if not is_small or normal.structure.rows * plan.unknowns**2 > _LITTLE_WORK:
            self.rank = self._from_factor() if plan.unknowns else 0
        if is_small and self.rank < self.free_count:
            self.rank = self._from_spectrum()
        del self._plan

    def _from_spectrum(self) -> int:
        values, directions, _ = spectrum(self._plan.normal)
        for group, unknowns in self._unknowns.items():
            parts = directions[:, unknowns]
            is_loose = 1 - np.square(parts).sum(axis=0) > _LEAST_FREE_SHARE
            self._scaled[group] = np.einsum("kbi,k,kbj->bij", parts, values**-2.0, parts), is_loose
        return len(values)

    def _inverse(self, damping: float) -> tuple[dict[Parameters, np.ndarray], torch.Tensor]:
        """The inverse's blocks, and the factor's pivots."""
        factor, blocks = self._plan.linear, {}
        assert isinstance(factor, DirectSolver)
        set_damping(self._plan, damping)
        factor.prepare()
        inverse = factor.selected_inverse()
        for group, unknowns in self._unknowns.items():
            firsts = torch.tensor(unknowns[:, 0], device=self._plan.device)
            blocks[group] = inverse(firsts, unknowns.shape[1]).numpy(force=True)
        return blocks, factor.pivots()

    def _from_factor(self) -> int:
        damping, (weak, weak_pivots) = _DAMPING, self._inverse(_DAMPING)
        while not all(np.isfinite(blocks).all() for blocks in weak.values()):
            damping *= _DAMPING_RATIO  # rounding has outweighed it
            weak, weak_pivots = self._inverse(damping)
        strong, strong_pivots = self._inverse(_DAMPING_RATIO * damping)
        for group, blocks in weak.items():
            change = blocks - strong[group]
            changes, variances = (x.diagonal(axis1=1, axis2=2) for x in (change, blocks))
            self._scaled[group] = blocks + change / (_DAMPING_RATIO - 1), changes > _MOST_CHANGE * variances
        nullity = int((weak_pivots < (1 - _MOST_CHANGE) * strong_pivots).sum())
        has_loose = any(is_loose.any() for _, is_loose in self._scaled.values())
        return int(np.count_nonzero(self._scales)) - max(nullity, has_loose)

    def of(self, group: Parameters, indices: np.ndarray) -> np.ndarray:
        """Zero for a constant component. An undetermined one has infinite variance, and NaN beside it."""
        size = group.manifold.tangent_size
        if not group.free_count:
            return np.zeros((len(indices), size, size))
        places = indices if group.places is None else group.places.tensor.numpy()[indices]
        is_held, (blocks, is_loose) = group.constant[indices], (x[places] for x in self._scaled[group])
        scales = self._scales[self._unknowns[group][places]]
        is_loose = (is_loose | (scales == 0)) & ~is_held
        blocks = blocks * scales[:, :, None] * scales[:, None, :]
        blocks[is_loose[:, :, None] | is_loose[:, None, :]] = np.nan
        blocks[is_loose[:, :, None] & np.eye(size, dtype=bool)] = np.inf
        blocks[is_held[:, :, None] | is_held[:, None, :]] = 0
        return blocks
