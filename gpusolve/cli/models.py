"""A pose graph or a bundle adjustment, from its file to its file."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gpusolve
from gpusolve.choices import LOSSES, PRECISIONS, PROBLEM_SOLVERS, check_choice
from gpusolve.cli.graph_ids import in_file_ids, rename_rows
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import Outputs, with_file, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.startup import load_torch
from gpusolve.cli.summary import summarize_bundle, summarize_graph
from gpusolve.io import GraphFile, read_bal, read_g2o, write_bal, write_g2o
from gpusolve.io.files import named_errors

_CHOICES = {"precision": PRECISIONS, "linear_solver": PROBLEM_SOLVERS, "loss": LOSSES}
_NOT_WRITTEN = "The problem was solved, but the solution was not written."


def solve_graph(file: Path, outputs: Outputs, repair_information: bool = False, **options: Any) -> Outcome:
    """Solve a g2o file. `options` are the command's."""
    _check_names(options)
    with LongRunProgress().during("reading"):
        graph = read_g2o(file, repair_information)
    if not len(graph.edges):
        raise ValueError(f"{file}: there are no EDGE lines, so there is nothing to solve. Is it cut short?")
    load_torch()
    result = _solve(file, partial(_solve_graph, graph), **options)
    record = plain(result) | in_file_ids(graph, result)
    write = partial(write_g2o, graph=replace(graph, poses=result.poses))
    outcome = Outcome.of(record, summarize_graph(record, graph, options.get("robust", False)))
    outcome = with_file(outcome, "output", outputs.output, write, _NOT_WRITTEN)
    in_ids = replace(result, message=record["message"])
    return with_report(
        outcome,
        outputs.report,
        lambda: gpusolve.report.graph(in_ids, graph.edges, ids=graph.ids, lines=graph.edge_lines, name=file),
    )


def solve_bundle(file: Path, outputs: Outputs, **options: Any) -> Outcome:
    """Solve a BAL file. `options` are the command's."""
    _check_names(options)
    if "loss" in options or "loss_scale" in options:
        options["loss"] = _loss(options.get("loss"), options.pop("loss_scale", None))
    with LongRunProgress().during("reading"):
        bundle = read_bal(file)
    load_torch()
    arrays = (bundle.cameras, bundle.points, bundle.camera_index, bundle.point_index, bundle.pixels)
    result = _solve(file, partial(gpusolve.bundle_adjust, *arrays), **options)
    record = plain(result)
    write = partial(write_bal, bundle=replace(bundle, cameras=result.cameras, points=result.points))
    outcome = Outcome.of(record, summarize_bundle(record, bundle))
    outcome = with_file(outcome, "output", outputs.output, write, _NOT_WRITTEN)
    return with_report(
        outcome, outputs.report, lambda: gpusolve.report.bundle(result, *arrays[2:], name=file)
    )


def _check_names(options: dict[str, Any]) -> None:
    """So that a mistyped one is refused before a large file is read."""
    for name, valid in _CHOICES.items():
        if name in options:
            check_choice(name, options[name], valid)


def _solve_graph(graph: GraphFile, **options: Any) -> Any:
    arrays = (graph.poses, graph.edges, graph.measurements, graph.information)
    try:
        return gpusolve.solve_pose_graph(*arrays, fixed=graph.fixed, **options)
    except ValueError as error:
        raise ValueError(rename_rows(str(error), graph)) from None


def _loss(name: str | None, scale: float | None) -> Any:
    load_torch()
    from gpusolve.solver.losses import as_loss

    return as_loss(name, scale)


def _solve(file: Path, solve: Callable[..., Any], verbose: bool = False, **options: Any) -> Any:
    progress = LongRunProgress()
    if not verbose:  # which prints every iteration
        options["callback"] = lambda step: progress("iteration", step.iteration)
    with named_errors(file), progress.during("solving"):
        result = solve(progress=verbose, **options)
    if verbose:
        print(result.summary.report(), file=sys.stderr)
    return result
