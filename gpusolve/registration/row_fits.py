"""Solves the items of `align`, in chunks."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.registration.assembly import Note
from gpusolve.registration.constraints import Constraints
from gpusolve.registration.gradients.rests import keep_rests
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pool import Lease
from gpusolve.registration.rigid_fit import MOST_PARTS, TILE, RigidFit, part_count
from gpusolve.registration.sharing import gather_notes
from gpusolve.registration.weakness import find_weakness
from gpusolve.runtime import (
    Records,
    Replay,
    Team,
    addresses,
    constant,
    joined,
    load,
    on_device,
    record,
    zeroed_records,
)
from gpusolve.runtime.pages import empty

_ITERATIONS_PER_LOOK = 2  # all that the linear loss needs
_TOLERANCE = 1e-12
_MOST_ITEMS = 1 << 16  # of a chunk, whose solver takes 4 kB for each

Arrays = dict[str, torch.Tensor]  # "source" and "target", (B, N, 3), and perhaps "weights", (B, N)


class RowFits(NamedTuple):
    reports: np.ndarray
    summaries: np.ndarray
    residuals: torch.Tensor
    notes: dict[int, Note]
    rests: Any  # None without gradients
    history: np.ndarray | None = None  # of the first item


def row_type(options: SolveOptions) -> torch.dtype:
    return torch.float32 if options.precision == "single" else torch.float64


def row_members(arrays: Arrays) -> dict[str, Any]:
    """The members of an AlignInput that describe the arrays."""
    rows = {name: rows_record(array[0]) for name, array in arrays.items()}
    return rows | {f"{name}_stride": array.stride(0) for name, array in arrays.items()}


class _Launches:
    """For `items` fits, which suit about `capacity` rows and serve any number."""

    def __init__(
        self,
        capacity: int,
        items: int,
        dtype: torch.dtype,
        device: torch.device,
        is_robust: bool,
        is_scaled: bool,
        *solver: str,
    ) -> None:
        macros: dict[str, Any] = {"Real": dtype, "kScaled": int(is_scaled)}
        starting = load("registration/align_start.h", device, **macros)
        kernels = load(
            "registration/align.h", device, Factor="PointToPoint", kIsRobust=int(is_robust), **macros
        )
        self.fit = fit = RigidFit(items, dtype, device, is_scaled, *solver)
        reports, firmness, summaries, starts = (
            Records(name, device, items) for name in ("Report", "Firmness", "AlignSummary", "Start")
        )
        self.input = given = Records("AlignInput", device)
        self.firmness, self.summaries, self.starts = firmness, summaries, starts
        parts, state = part_count(capacity), (fit.solver.record, fit.record)
        room = parts * constant("registration/sums.h", "kMostSums")
        self.partials = torch.empty((items, room), dtype=torch.float64, device=device)

        def begin() -> None:
            if is_robust:
                starting.find_consensus(1, given, starts, items=items)
            starting.sum_points.on_blocks(parts, given, starts, items=items)
            starting.find_centres(1, given, fit.record, starts, summaries, items=items)
            starting.sum_moments.on_blocks(parts, given, fit.record, items=items)
            starting.begin(1, given, *state, starts, summaries, reports, items=items)

        def report() -> None:
            kernels.examine.on_blocks(parts, given, *state, reports, items=items)
            kernels.pronounce(1, given, *state, starts, reports, firmness, items=items)

        evaluate = partial(kernels.evaluate.on_blocks, parts, given, fit.record, items=items)
        self.solve = fit.solving(Replay(device, begin), evaluate, report, reports, _ITERATIONS_PER_LOOK)


def _solve(
    arrays: Arrays, constraints: Constraints, options: SolveOptions, subspaces: np.ndarray | None = None
) -> tuple[RowFits, Any]:
    """The fits, and their Firmness records if any is doubtful."""
    (items, count, _), device = arrays["source"].shape, arrays["source"].device
    is_robust = options.loss.name != "linear"
    kind: Any = (items, row_type(options), device, is_robust, constraints.is_scaled)
    kind += (options.linear_solver, options.precision)
    is_shared = len(constraints.starts) == 1 and constraints.priors is None and subspaces is None
    each = zeroed_records("Constraints", 1 if is_shared else items)
    residuals = empty((items, count), torch.float32, device)
    with Lease(device) as lease:
        # Batches come in too many sizes to keep.
        launches = (
            lease.take(_Launches, min(count, TILE * MOST_PARTS), *kind)
            if items == 1
            else _Launches(count, *kind)
        )
        lease.hold(constraints.fill(each, device))
        if subspaces is not None:
            each["subspace"] = addresses(lease.hold(on_device(subspaces, device)), "Subspace")
        given = record(
            "AlignInput",
            **row_members(arrays),
            constraints=on_device(each, device),
            constraints_stride=not is_shared,
            is_planar=constraints.is_planar,
            loss=options.loss_settings(2 if constraints.is_planar else 3),
            settled=options.settled,
            partials=launches.partials,
            partials_stride=launches.partials.shape[1],
            residuals=residuals,
        )
        launches.input.write(given)
        launches.starts.clear()
        found = launches.solve(options.max_iterations, min(_TOLERANCE, options.icp_tolerance))
        rests = keep_rests(launches.fit, items, device) if options.has_gradients else None
        fits = RowFits(
            found, launches.summaries.read_array(), residuals, {}, rests, launches.fit.histories(found)[0]
        )
        return fits, launches.firmness.read_array() if np.count_nonzero(found["is_doubtful"]) else None


def _fit_chunk(arrays: Arrays, constraints: Constraints, options: SolveOptions) -> RowFits:
    """Items with weak motions are solved again without them."""
    fits, firmness = _solve(arrays, constraints, options)
    if firmness is not None:
        weak = np.flatnonzero(fits.reports["is_doubtful"])
        chosen = torch.from_numpy(weak).to(fits.residuals.device)
        weaknesses = [find_weakness(firmness[item], constraints, item) for item in weak.tolist()]
        subspaces = joined([weakness.subspace for weakness in weaknesses])
        again, _ = _solve(
            {n: a[chosen] for n, a in arrays.items()}, constraints.take(weak), options, subspaces
        )
        for item, weakness, report in zip(weak.tolist(), weaknesses, again.reports, strict=True):
            weakness.amend(report)
            fits.notes[item] = Note(weak_directions=weakness.directions)
        fits.reports[weak], fits.residuals[chosen] = again.reports, again.residuals
        if options.has_gradients:
            fits.rests[chosen] = again.rests
        return fits._replace(history=again.history)
    return fits


def fit_rows(arrays: Arrays, constraints: Constraints, options: SolveOptions) -> RowFits:
    if not len(arrays["source"]):  # a rank's share may be empty
        records = zeroed_records("Report", 0), zeroed_records("AlignSummary", 0)
        return RowFits(*records, arrays["source"][..., 0].float(), {}, None)
    if len(arrays["source"]) <= _MOST_ITEMS:
        return _fit_chunk(arrays, constraints, options)
    cuts = [slice(first, first + _MOST_ITEMS) for first in range(0, len(arrays["source"]), _MOST_ITEMS)]
    chunks = [
        _fit_chunk({n: a[cut] for n, a in arrays.items()}, constraints.take(cut), options) for cut in cuts
    ]
    reports, summaries, residuals, notes, rests, _ = zip(*chunks, strict=True)
    return RowFits(
        joined(reports),
        joined(summaries),
        torch.cat(residuals),
        {cut.start + item: note for cut, own in zip(cuts, notes, strict=True) for item, note in own.items()},
        torch.cat(rests) if options.has_gradients else None,
    )


def gather_fits(team: Team, fits: RowFits, items: int) -> RowFits:
    """Those of the whole batch, from those of each rank's share."""
    own = team.share(items)
    return RowFits(
        team.gather(fits.reports, items),
        team.gather(fits.summaries, items),
        team.gather(fits.residuals, items),
        gather_notes(team, {int(own[at]): note for at, note in fits.notes.items()}),
        None,
        team.agreed(fits.history),
    )
