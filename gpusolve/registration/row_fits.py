"""Solves the items of `align`, in chunks."""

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
    Mail,
    Records,
    Team,
    addresses,
    as_records,
    collect_mail,
    constant,
    copy_records,
    joined,
    load,
    on_device,
    record,
    zeroed_records,
)
from gpusolve.runtime.pages import empty

_TOLERANCE = 1e-12
_MOST_ITEMS = 1 << 14  # of a chunk
_MOST_ITEMS_KEPT = 64

Arrays = dict[str, torch.Tensor]  # "source" and "target", (B, N, 3), and perhaps "weights", (B, N)


class RowFits(NamedTuple):
    reports: np.ndarray
    summaries: np.ndarray
    residuals: torch.Tensor
    notes: dict[int, Note]
    rests: Any  # None without gradients
    history: Any = None  # of the first item


def row_type(options: SolveOptions) -> torch.dtype:
    return torch.float32 if options.precision == "single" else torch.float64


def row_members(arrays: Arrays) -> dict[str, Any]:
    """The members of an AlignInput that describe the arrays."""
    rows = {name: rows_record(array[0]) for name, array in arrays.items()}
    return rows | {f"{name}_stride": array.stride(0) for name, array in arrays.items()}


class _Fitter(RigidFit):
    """Launches for `items` fits, which have up to `capacity` rows between them."""

    iterations_per_look = 2  # all that the linear loss needs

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
        self._starting = load("registration/align_start.h", device, **macros)
        self._kernels = load(
            "registration/align.h", device, Factor="PointToPoint", kIsRobust=int(is_robust), **macros
        )
        super().__init__(items, dtype, device, is_scaled, *solver)
        self.input, self.constraints = Mail("AlignInput", device), Mail("Constraints", device, items)
        self.summaries, self.firmness = (
            Mail("AlignSummary", device, items),
            Records("Firmness", device, items),
        )
        self.outputs.append(self.summaries)
        self._starts, self._parts = Records("Start", device, items), part_count(capacity // items)
        room = self._parts * constant("registration/sums.h", "kMostSums")
        self.partials = torch.empty((items, room), dtype=torch.float64, device=device)

    def begin(self) -> None:
        kernels, given, starts, items = self._starting, self.input, self._starts, self.items
        collect_mail(given, self.constraints)
        kernels.find_consensus(1, given, starts, items=items)
        kernels.sum_points.on_blocks(self._parts, given, starts, items=items)
        kernels.find_centres(1, given, self.record, starts, self.summaries, items=items)
        kernels.sum_moments.on_blocks(self._parts, given, self.record, items=items)
        kernels.begin(
            1, given, self.solver.record, self.record, starts, self.summaries, self.reports, items=items
        )

    def sum_terms(self) -> None:
        self._kernels.evaluate.on_blocks(self._parts, self.input, self.record, items=self.items)

    def report(self) -> None:
        state, items = (self.input, self.solver.record, self.record), self.items
        self._kernels.examine.on_blocks(self._parts, *state, self.reports, items=items)
        self._kernels.pronounce(1, *state, self._starts, self.reports, self.firmness, items=items)


def _solve(
    arrays: Arrays, constraints: Constraints, options: SolveOptions, subspaces: np.ndarray | None = None
) -> tuple[RowFits, Any]:
    """The fits, and their Firmness records if any is doubtful."""
    (items, count, _), device = arrays["source"].shape, arrays["source"].device
    is_robust = options.loss.name != "linear"
    kind: Any = (row_type(options), device, is_robust, constraints.is_scaled)
    kind += (options.linear_solver, options.precision)
    rows = items * min(count, TILE * MOST_PARTS)
    residuals = empty((items, count), torch.float32, device)
    with Lease(device) as lease:
        # Large batches come in too many sizes to keep. Their reports then need no copy.
        is_kept = items <= _MOST_ITEMS_KEPT
        fitter = (
            lease.take(_Fitter, rows, items, *kind) if is_kept else lease.hold(_Fitter(rows, items, *kind))
        )
        each = fitter.constraints.array
        fitter.constraints.wiped()
        lease.hold(constraints.fill(each, device))
        if subspaces is not None:
            each["subspace"] = addresses(lease.hold(on_device(subspaces, device)), "Subspace")
        given = record(
            "AlignInput",
            **row_members(arrays),
            constraints=fitter.constraints,
            is_planar=constraints.is_planar,
            loss=options.loss_settings(2 if constraints.is_planar else 3),
            settled=options.settled,
            partials=fitter.partials,
            partials_stride=fitter.partials.stride(0),
            residuals=residuals,
        )
        copy_records(fitter.input.array, ..., as_records(given))
        fitter.start(options.max_iterations, min(_TOLERANCE, options.icp_tolerance))
        fitter.finish()
        reports, summaries = (
            mail.copied(items) if is_kept else mail.array for mail in (fitter.reports, fitter.summaries)
        )
        rests = keep_rests(fitter, items) if options.has_gradients else None
        fits = RowFits(reports, summaries, residuals, {}, rests, fitter.errors[0].copy())
        return fits, fitter.firmness.read_array() if reports["is_doubtful"].any() else None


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
