"""Printing. Messages hold users' file names, so they are always text and never markup."""

import json
from typing import Any

from rich.console import Console
from rich.text import Text

from gpusolve.cli.outcome import Outcome


def show(outcome: Outcome, as_json: bool) -> None:
    """Print a result on standard output, and an error without a result on standard error."""
    record = outcome.record
    if as_json:
        print(json.dumps(record, allow_nan=False), flush=True)
    elif not outcome.details:
        _print(Text.assemble(("error: ", "bold red"), record["message"]), stderr=True)
    else:
        verdict = ("Success", "bold green") if record["success"] else ("Failure", "bold red")
        _print(Text.assemble(verdict, f" ({record['status']}): {record['message']}\n"))
        width = max(len(label) for label, _ in outcome.details) + 2
        for label, value in outcome.details:
            _print(Text.assemble((label.ljust(width), "bold"), value.replace("\n", "\n" + " " * width)))


def show_warning(message: Warning | str, *origin: Any, **options: Any) -> None:
    """In place of `warnings.showwarning`: one line, without the source code that raised it."""
    _print(Text.assemble(("warning: ", "bold yellow"), " ".join(str(message).split())), stderr=True)


def _print(text: Text, stderr: bool = False) -> None:
    # Soft wrapping leaves long lines whole, so that a path or a row of the pose can be copied.
    console = Console(stderr=stderr, soft_wrap=True)
    text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
    console.print(text)
