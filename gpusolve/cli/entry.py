"""Runs a command, and turns whatever comes of it into output and an exit status."""

import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from gpusolve.cli.commands import app
from gpusolve.cli.outcome import BAD_INPUT, INTERRUPTED, NOT_SOLVED, Outcome, describe_error
from gpusolve.cli.terminal import show, show_warning

# Typer exports no name for the base of its usage errors, whose home differs between its releases.
_UsageError: Any = typer.BadParameter.__base__


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status: 0 solved, 1 not solved, 2 bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = show_warning
        outcome = _run(arguments or ["--help"])
    if outcome is None:
        return 0
    try:
        show(outcome, as_json="--json" in arguments)  # which also holds when the arguments do not parse
    except BrokenPipeError:  # the reader has seen enough, as `head` does; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return outcome.exit_status


def _run(arguments: list[str]) -> Outcome | None:
    """None if there is nothing more to print, as after --help."""
    try:
        returned = app(arguments, prog_name="gpusolve", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        returned = INTERRUPTED
    except _UsageError as error:
        command = error.ctx.command_path if error.ctx else "gpusolve"
        return Outcome.failure(BAD_INPUT, f"{error.format_message().rstrip('.')}. See '{command} --help'.")
    except (ValueError, OSError) as error:
        return Outcome.failure(BAD_INPUT, describe_error(error))
    except (RuntimeError, MemoryError) as error:  # no compiler, a failed build, a full device
        return Outcome.failure(NOT_SOLVED, describe_error(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome.failure(NOT_SOLVED, f"A fault in gpusolve: {error!r}")
    if returned == INTERRUPTED:  # Typer catches Ctrl-C inside a command, and returns this status
        return Outcome.failure(INTERRUPTED, "Interrupted.")
    return returned if isinstance(returned, Outcome) else None
