"""The gradients of `register` and `register_batch`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.assembly import CONVERGED
from gpusolve.registration.case import Found, Pairs
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.gradients.adjoint import Adjoint, depends_on_centroid, newton_steps
from gpusolve.registration.gradients.function import Tensors, attach
from gpusolve.registration.gradients.preparation import Clouds, Prepared, Rows
from gpusolve.registration.gradients.tables import table_of
from gpusolve.registration.icp import FACTORS, Solves
from gpusolve.registration.points import in_space
from gpusolve.registration.ragged import starts_of
from gpusolve.registration.result import Registration
from gpusolve.registration.task import Task
from gpusolve.runtime import copy_records, on_device


class _Chunk(NamedTuple):
    """The converged items of one batch of solves."""

    items: np.ndarray
    dtype: torch.dtype
    inputs: np.ndarray
    rests: torch.Tensor
    sides: list[Clouds]
    memory: list[Any]  # the surfaces and the links


def _rows(points: Any, weights: Any, wants_points: bool, wants_weights: bool) -> Rows | None:
    if not (wants_points or wants_weights):
        return None
    by_points = points.new_zeros((len(points), 3), dtype=torch.float64) if wants_points else None
    by_weights = points.new_zeros(len(points), dtype=torch.float64) if wants_weights else None
    return Rows(in_space(points), weights, by_points, by_weights)


def _pull_chunk(task: Task, chunk: _Chunk, pulls: torch.Tensor, sides: list[Rows | None]) -> None:
    device, constraints, counts = task.device, task.constraints, chunk.sides[0].surfel_counts
    macros = {"Real": chunk.dtype, "kScaled": int(constraints.is_scaled), "Factor": FACTORS[task.method]}
    adjoint = Adjoint(
        {**macros, "Matches": "SurfelMatches"},
        on_device(chunk.inputs, device),
        chunk.rests.clone(),
        starts_of(counts),
        counts,
        constraints.is_planar,
    )
    centroids = adjoint.solve(pulls[torch.from_numpy(chunk.items).to(device)], newton_steps(task.options))
    for is_target, clouds, rows in zip((False, True), chunk.sides, sides, strict=True):
        if rows is not None:
            prepared = Prepared(clouds, chunk.dtype, device)
            slopes = prepared.by_surfels(adjoint, is_target, int(counts.sum()))
            if task.method != "point_to_point":
                prepared.add_normals(slopes)
            prepared.add_rows(
                rows, slopes, centroids if depends_on_centroid(constraints) and not is_target else None
            )


class Tape:
    """Collects the final solves of a call, and keeps all that their backward pass reads."""

    def __init__(self, task: Task, sources: CloudList, targets: CloudList) -> None:
        self._task, self._lists = task, (sources, targets)
        self._tables = [table_of(clouds) for clouds in self._lists]
        self._chunks: list[_Chunk] = []

    def _clouds(self, side: int, items: np.ndarray, surfaces: np.ndarray, counts: np.ndarray) -> Clouds:
        clouds = self._lists[side]
        parts = np.zeros_like(items) if clouds.is_shared else clouds.parts[items]
        has_normals = (
            np.zeros(len(parts), bool) if clouds.normals is None else clouds.normals.is_present()[parts]
        )
        return Clouds(
            surfaces, counts, self._tables[side].starts[parts], clouds.points.rows[parts], has_normals
        )

    def add(
        self, items: np.ndarray, pairs: Pairs, solves: Solves, replaced: dict[int, Found], surfaces: Any
    ) -> None:
        """Note the solves of these items, once they are decided. `surfaces` owns those of their inputs."""
        chosen = np.flatnonzero(solves.reports["outcome"]["stop"] == CONVERGED)
        if not len(chosen):
            return
        inputs, rests, memory = solves.inputs.take(chosen), solves.rests[chosen], [surfaces, solves.memory]
        for at, item in enumerate(chosen.tolist() if replaced else ()):
            if (found := replaced.get(item)) is not None and found.solves is not solves:
                copy_records(inputs, [at], found.solves.inputs.take([found.at]))
                rests[at] = found.solves.rests[found.at]
                memory.append(found.solves.memory)
        sides = [
            self._clouds(side, items[chosen], inputs[name], summaries["count"][chosen])
            for side, (name, summaries) in enumerate((("source", pairs.sources), ("target", pairs.targets)))
        ]
        self._chunks.append(_Chunk(items[chosen], pairs.dtype, inputs, rests, sides, memory))

    def attach(self, result: Registration) -> Registration:
        """The result, with its history."""
        task, chunks, size = self._task, self._chunks, 2 if self._task.constraints.is_planar else 3

        def pull_back(pulls: torch.Tensor, inputs: Tensors, wanted: Sequence[bool]) -> Tensors:
            sides = [_rows(inputs[at], inputs[at + 1], wanted[at], wanted[at + 1]) for at in (0, 2)]
            for chunk in chunks:
                _pull_chunk(task, chunk, pulls, sides)
            found = [each for rows in sides for each in (rows[2:] if rows else (None, None))]
            return [each if each is None or each.ndim == 1 else each[:, :size] for each in found]

        sources, targets = self._tables
        return attach(result, pull_back, (*sources[:2], *targets[:2]), sources.watched + targets.watched)
