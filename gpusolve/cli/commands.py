"""The commands and their options. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gpusolve import __version__
from gpusolve.choices import LINEAR_SOLVERS, LOSSES, METHODS, PRECISIONS
from gpusolve.cli.outcome import Outcome

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", readable=False, help="Write the moved source here, if the solve succeeds."),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. By default, the GPU if the job gains from it.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpusolve {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Register point clouds on the GPU or the CPU. Exit status: 0 solved, 1 not solved, 2 bad input."""


@app.command()
def register(
    source: Annotated[Path, Argument(help="The cloud to move: PLY, KITTI .bin, .npy or columns of text.")],
    target: Annotated[Path, Argument(help="The cloud that stays in place.")],
    init: Annotated[
        str | None, Option(metavar="PATH", help="The starting pose: 4x4 in text, .npy or --json's output.")
    ] = None,
    method: Annotated[str | None, Option(help=f"{', '.join(METHODS)}.")] = None,
    voxel_size: Annotated[
        float | None, Option(help="0 keeps every point. By default, from the data.")
    ] = None,
    max_distance: Annotated[
        float | None, Option(help="The longest match. By default, from the data.")
    ] = None,
    loss: Annotated[str | None, Option(help=f"{', '.join(LOSSES)}.")] = None,
    loss_scale: Annotated[
        float | None, Option(help="Where outliers begin. By default, from the data.")
    ] = None,
    max_iterations: Annotated[int | None, Option(help="Give up after this many.")] = None,
    linear_solver: Annotated[str | None, Option(help=f"{', '.join(LINEAR_SOLVERS)}.")] = None,
    precision: Annotated[str | None, Option(help=f"{', '.join(PRECISIONS)}.")] = None,
    device: Device = None,
    output: Output = None,
    json: Json = False,
) -> Outcome:
    """Find the pose that moves SOURCE onto TARGET. Lengths are in the clouds' own unit."""
    from gpusolve.cli.jobs import Job, run
    from gpusolve.cli.keywords import check_options

    options = {
        "init": init,
        "method": method,
        "voxel_size": voxel_size,
        "max_distance": max_distance,
        "loss": loss,
        "loss_scale": loss_scale,
        "max_iterations": max_iterations,
        "linear_solver": linear_solver,
        "precision": precision,
        "device": device,
    }
    given = check_options("register", {name: value for name, value in options.items() if value is not None})
    return run(Job("register", source, target, given), output)


@app.command()
def solve(
    file: Annotated[Path, Argument(help="A .toml problem file.")],
    device: Device = None,
    output: Output = None,
    json: Json = False,
) -> Outcome:
    """Solve the problem that FILE describes."""
    from gpusolve.cli.jobs import run
    from gpusolve.cli.problem_file import read_problem

    job = read_problem(file)
    if device is not None:
        job.options["device"] = device
    return run(job, output)


@app.command()
def doctor(
    device: Annotated[str | None, Option(help="Test only this device: cpu, cuda or cuda:N.")] = None,
    json: Json = False,
) -> Outcome:
    """Show the devices, compilers and cache, and test each device on a small scene."""
    from gpusolve.cli.doctor import examine

    return examine(device)
