"""The rigid fit between points that already correspond."""

from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.registration.checks import warn_if_coarse
from gpusolve.registration.messages import ALIGN_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.points import check_points, check_weights
from gpusolve.registration.result import WITHOUT_POSE, Registration
from gpusolve.registration.rigid_fit import RigidFit
from gpusolve.runtime import Array, DeviceLike, Records, choose_device, home_of, load, record, send, to_home
from gpusolve.solver import STATUSES, Loss
from gpusolve.status import Status

_GPU_FROM_POINTS = 50_000
_ITERATIONS_PER_LOOK = 2  # all that the linear loss needs
_TOLERANCE = 1e-12

_TEXTS = np.array([ALIGN_MESSAGES.get(status) for status in STATUSES], dtype=object)
_IS_SUCCESS = np.array([status is Status.CONVERGED for status in STATUSES])
_HAS_POSE = np.array([status not in WITHOUT_POSE for status in STATUSES])


def _solve(arrays: dict[str, torch.Tensor], dtype: torch.dtype, options: SolveOptions) -> tuple[Any, Any]:
    """The Outcome and AlignSummary records of batched tensors on one device."""
    (items, count, _), device = arrays["source"].shape, arrays["source"].device
    kernels = load("registration/align.h", device, Real=dtype, Factor="PointToPoint")
    fit = RigidFit(count, items, device, options.linear_solver, options.precision)
    outcomes, summaries = Records("Outcome", device, items), Records("AlignSummary", device, items)
    given = record(
        "AlignInput",
        **{name: rows_record(array[0]) for name, array in arrays.items()},
        **{f"{name}_stride": array.stride(0) for name, array in arrays.items()},
        **options.loss_members("point_to_point"),
    )
    kernels.sum_points.on_blocks(fit.parts, given, fit.record, items=items)
    kernels.find_centres(1, given, fit.record, summaries, items=items)
    kernels.sum_moments.on_blocks(fit.parts, given, fit.record, items=items)
    kernels.begin(1, given, fit.solver.record, fit.record, summaries, items=items)

    def sum_terms() -> None:
        kernels.evaluate.on_blocks(fit.parts, given, fit.solver.record, fit.record, items=items)

    def inspect() -> None:
        kernels.judge_fits(items, given, fit.solver.record, summaries, items, outcomes)

    solve = fit.solving(sum_terms, inspect, outcomes, _ITERATIONS_PER_LOOK, _TOLERANCE)
    return solve(options.max_iterations), summaries.read_array()


def align(
    source: Array,
    target: Array,
    weights: Array = None,
    *,
    loss: Loss | str | None = "linear",
    loss_scale: float | None = None,
    max_iterations: int = 200,
    linear_solver: str = "auto",
    precision: str = "mixed",
    device: DeviceLike = None,
) -> Registration:
    """The rigid pose that takes row i of `source` nearest to row i of `target`, for all i.

    Each is (N, 3), or (B, N, 3) for a batch; `weights` is (N,) or (B, N). An unbatched one is shared by the
    batch. Rows with NaN or infinite values are left out. The linear loss gives the global optimum, in
    closed form. If some rows are mismatched, choose a robust loss: it withstands up to half of them.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    arrays = {
        "source": check_points(source, "source", may_be_batched=True),
        "target": check_points(target, "target", may_be_batched=True),
    }
    shorter, longer = sorted((tuple(array.shape) for array in arrays.values()), key=len)
    if shorter != longer[-len(shorter) :]:
        shapes = " and ".join(str(tuple(array.shape)) for array in arrays.values())
        raise ValueError(
            f"source and target must match row for row, but have shapes {shapes}. Otherwise use register."
        )
    is_batch, count = len(longer) == 3, longer[-2]
    items = longer[0] if is_batch else 1
    if not items:
        raise ValueError(f"source and target are an empty batch, of shape {longer}.")
    if weights is not None:
        arrays["weights"] = check_weights(weights, longer[:-1], (count,))
    chosen = choose_device(device, map(home_of, (source, target, weights)), items * count >= _GPU_FROM_POINTS)
    shape = (items, count, 3)
    arrays = {
        name: send(a, chosen).expand(shape[:2] if name == "weights" else shape) for name, a in arrays.items()
    }

    dtype = torch.float32 if precision == "single" else torch.float64
    outcomes, summaries = _solve(arrays, dtype, options)
    for name in ("source", "target"):
        if arrays[name].dtype == torch.float32:
            offsets, details = summaries[f"{name}_offset"], summaries["spread"] / 1000
            worst = np.argmax(np.divide(offsets, details, out=np.zeros(items), where=details > 0))
            warn_if_coarse(name, arrays[name], offsets[worst], details[worst], depth=3)
    codes, fit = outcomes["stop"], outcomes["fit"]
    has_pose = _HAS_POSE[codes]
    if not is_batch and STATUSES[codes[0]] is Status.NO_CORRESPONDENCES:
        raise ValueError(_TEXTS[codes[0]])
    poses = np.where(has_pose[:, None], outcomes["pose"], np.eye(4).ravel()).reshape(*longer[:-2], 4, 4)
    home = home_of(source) or home_of(target)

    def shaped(values: np.ndarray) -> Any:
        if not is_batch:
            return values.item()
        return values if values.dtype == object else to_home(torch.from_numpy(values.copy()), home)

    return Registration(
        T_target_source=to_home(torch.from_numpy(poses), home),
        success=shaped(_IS_SUCCESS[codes]),
        status=shaped(STATUSES[codes]),
        message=shaped(_TEXTS[codes]),
        iterations=shaped(outcomes["iterations"]),
        rmse=shaped(np.sqrt(fit["squared_distance"] / np.where(has_pose, fit["weight"], np.nan))),
        overlap=shaped(fit["matches"] / count),
        dropped={name: shaped(summaries[f"dropped_{name}"]) for name in ("source", "target")},
        settings=options.settings(shaped(fit["loss_scale"])),
        device=str(chosen),
    )
