"""Runs the benchmarks and prints a Markdown table: python -m benchmarks [--device cpu] [GROUP ...]"""

import argparse
from importlib import import_module

import torch

from benchmarks.harness import Row

LONG = ["soak", "large"]  # on a CPU, only if they are named
SWEEP = [f"sweep.{part}" for part in ("registering", "fitting", "searching", "arrays")]
GROUPS = [
    "registration",
    "no_guess",
    "batches",
    "many",
    "meshes",
    "accuracy",
    "interfaces",
    "align",
    "neighbors",
    "kernels",
    "first_call",
    "poses",
    "planning",
    "graphs",
    "bundles",
    "problems",
    "fits",
    "files",
    "reports",
    "commands",
    "distributed",
    *SWEEP,
    "thresholds",
    *LONG,
]


def _line(row: Row) -> str:
    peer = f"{row.peer_name} {row.peer * 1e3:.4g} | {row.peer / row.ours:.2f}" if row.peer_name else " | "
    memory = f"{row.peak_bytes / 1e6:.1f}" if row.peak_bytes else ""
    return f"| {row.work} | {row.ours * 1e3:.4g} | {peer} | {memory} | {row.note} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP",
        help=f"any of {', '.join(GROUPS)}, or sweep for all its parts; "
        f"by default all, but {' and '.join(LONG)} on a GPU only",
    )
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - {*GROUPS, "sweep"}:
        parser.error(f"unknown group: {', '.join(unknown)}")
    name = torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU"
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Work | ms | Peer, ms | Peer / ours | Peak MB | Note |\n|---|---|---|---|---|---|")
    usual = [group for group in GROUPS if group not in LONG or arguments.device == "cuda"]
    named = [part for group in arguments.groups for part in (SWEEP if group == "sweep" else [group])]
    for group in named or usual:
        for row in import_module(f"benchmarks.{group}").run(arguments.device):
            print(_line(row), flush=True)


main()
