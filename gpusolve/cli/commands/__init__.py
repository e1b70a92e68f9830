"""The commands and their options. Each imports its work only when it runs."""

from typing import Annotated

import typer
from typer import Option

from gpusolve import __version__
from gpusolve.cli.commands import merge, register, shared, solve
from gpusolve.cli.outcome import Outcome
from gpusolve.cli.startup import load_torch

# Plain help: in boxes, the columns leave a third of an 80-column terminal for the words.
app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpusolve {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Register point clouds, fit curves, and solve pose graphs and bundles, on the GPU or the CPU.

    Exit status: 0 solved, 1 not solved, 2 bad input.
    """


for command in (register.register, merge.merge, solve.solve):
    app.command(short_help=command.__doc__)(command)


@app.command(short_help="Show the devices, compilers and cache, and test each device.")
def doctor(
    device: Annotated[str | None, Option(help="Test only this device: cpu, cuda or cuda:N.")] = None,
    json: shared.Json = False,
) -> Outcome:
    """Show the devices, compilers and cache, and test each device on a small scene."""
    load_torch()
    from gpusolve.cli.doctor import examine

    return examine(device)
