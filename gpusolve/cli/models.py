"""A pose graph or a bundle adjustment, from its file to its file."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gpusolve
from gpusolve.choices import LOSSES, PRECISIONS, PROBLEM_SOLVERS, check_choice
from gpusolve.cli.file_kinds import BUNDLE, GRAPH, KINDS, FileKind
from gpusolve.cli.graph_ids import in_file_ids, rename_rows
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import check_report, conclude, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.summary import summarize_bundle, summarize_graph
from gpusolve.io import GraphFile, read_bal, read_g2o, write_bal, write_g2o
from gpusolve.io.files import check_writable, named_errors, plain_suffix, refuse_inputs
from gpusolve.io.formats import FORMATS

_CHOICES = {"precision": PRECISIONS, "linear_solver": PROBLEM_SOLVERS, "loss": LOSSES}
_NOT_WRITTEN = "The problem was solved, but the solution was not written."


def solve_graph(
    file: Path,
    output: Path | None,
    repair_information: bool = False,
    report: Path | None = None,
    **options: Any,
) -> Outcome:
    """Solve a g2o file. `options` are the command's."""
    _check(GRAPH, file, output, report, options)
    with LongRunProgress().during("reading"):
        graph = read_g2o(file, repair_information)
    if not len(graph.edges):
        raise ValueError(f"{file}: there are no EDGE lines, so there is nothing to solve. Is it cut short?")
    result = _solve(file, partial(_solve_graph, graph), **options)
    record = plain(result) | in_file_ids(graph, result)
    write = partial(write_g2o, graph=replace(graph, poses=result.poses))
    outcome = conclude(
        record, summarize_graph(record, graph, options.get("robust", False)), output, write, _NOT_WRITTEN
    )
    in_ids = replace(result, message=record["message"])
    return with_report(
        outcome,
        report,
        lambda: gpusolve.report.graph(in_ids, graph.edges, ids=graph.ids, lines=graph.edge_lines, name=file),
    )


def solve_bundle(file: Path, output: Path | None, report: Path | None = None, **options: Any) -> Outcome:
    """Solve a BAL file. `options` are the command's."""
    _check(BUNDLE, file, output, report, options)
    if "loss" in options or "loss_scale" in options:
        options["loss"] = _loss(options.get("loss"), options.pop("loss_scale", None))
    with LongRunProgress().during("reading"):
        bundle = read_bal(file)
    arrays = (bundle.cameras, bundle.points, bundle.camera_index, bundle.point_index, bundle.pixels)
    result = _solve(file, partial(gpusolve.bundle_adjust, *arrays), **options)
    record = plain(result)
    write = partial(write_bal, bundle=replace(bundle, cameras=result.cameras, points=result.points))
    outcome = conclude(record, summarize_bundle(record, bundle), output, write, _NOT_WRITTEN)
    return with_report(outcome, report, lambda: gpusolve.report.bundle(result, *arrays[2:], name=file))


def _check(
    kind: FileKind, file: Path, output: Path | None, report: Path | None, options: dict[str, Any]
) -> None:
    """What can be refused before a large file is read."""
    for name, valid in _CHOICES.items():
        if name in options:
            check_choice(name, options[name], valid)
    check_report(report, [file], [output])
    if output is None:
        return
    refuse_inputs(output, [file])
    check_writable(output)
    known = {*FORMATS, *(suffix for each in KINDS for suffix in each.suffixes)}
    if plain_suffix(output) in known - {*kind.suffixes, ".txt"}:
        raise ValueError(
            f"--output {output} would be {kind.name}, whatever its name. End it in {kind.suffixes[0]}."
        )


def _solve_graph(graph: GraphFile, **options: Any) -> Any:
    arrays = (graph.poses, graph.edges, graph.measurements, graph.information)
    try:
        return gpusolve.solve_pose_graph(*arrays, fixed=graph.fixed, **options)
    except ValueError as error:
        raise ValueError(rename_rows(str(error), graph)) from None


def _loss(name: str | None, scale: float | None) -> Any:
    from gpusolve.solver.losses import as_loss  # imports torch, which the other checks need not wait for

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
