"""The `gpusolve` command. NumPy and torch load only when a command runs, so help answers at once."""

from gpusolve.cli.entry import main

__all__ = ["main"]
