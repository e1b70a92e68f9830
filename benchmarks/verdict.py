"""Counts how often `gs.register` passes a wrong pose or refuses a right one: python -m benchmarks.verdict"""

import argparse
import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

import gpusolve as gs
from tests.trials import FAMILIES, KINDS, is_wrong, trial


class Outcome(NamedTuple):
    number: int
    family: str
    kind: str
    overlap: float
    is_well_constrained: bool
    is_right: bool
    status: str

    @property
    def has_passed(self) -> bool:
        return self.status == gs.Status.CONVERGED

    @property
    def is_false_pass(self) -> bool:
        return self.has_passed and not self.is_right

    @property
    def is_false_refusal(self) -> bool:
        return self.is_right and self.is_well_constrained and not self.has_passed


COLUMNS: dict[str, Callable[[Outcome], bool]] = {
    "Trials": lambda outcome: True,
    "Right, passed": lambda outcome: outcome.is_right and outcome.has_passed,
    "Right, refused": lambda outcome: outcome.is_right and not outcome.has_passed,
    "Right and well constrained": lambda outcome: outcome.is_right and outcome.is_well_constrained,
    "Of those, refused": lambda outcome: outcome.is_false_refusal,
    "Wrong, refused": lambda outcome: not outcome.is_right and not outcome.has_passed,
    "WRONG, PASSED": lambda outcome: outcome.is_false_pass,
}


def judge(number: int, seed: int, device: str) -> Outcome:
    case = trial(number, seed)
    result = gs.register(case.source, case.target, init=case.init, device=device)
    is_right = not is_wrong(case, result.T_target_source)
    facts = case.family, case.kind, case.overlap, case.is_well_constrained
    return Outcome(number, *facts, is_right, str(result.status))


def report(outcomes: list[Outcome]) -> str:
    lines = []
    for field, names in (("kind", KINDS), ("family", FAMILIES)):
        lines += ["", f"| {field.title()} | {' | '.join(COLUMNS)} |", "|---" * (len(COLUMNS) + 1) + "|"]
        groups = {name: [each for each in outcomes if getattr(each, field) == name] for name in names}
        unchanged = [each for each in outcomes if not each.kind.startswith("changed")]
        for name, group in (groups | {"unchanged scenes": unchanged, "all": outcomes}).items():
            lines.append(
                f"| {name} | {' | '.join(str(sum(map(test, group))) for test in COLUMNS.values())} |"
            )
    for title, offenders in (
        ("Wrong and passed", [each for each in outcomes if each.is_false_pass]),
        ("Right, well constrained and refused", [each for each in outcomes if each.is_false_refusal]),
    ):
        lines += ["", f"{title}: {len(offenders)}"]
        lines += [
            f"- {each.number}: {each.status} ({each.family}, {each.kind}, overlap {each.overlap:.0%})"
            for each in offenders
        ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other scenes")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--processes", type=int, default=1, help="they share the CPU's threads")
    arguments = parser.parse_args()
    work = functools.partial(judge, seed=arguments.seed, device=arguments.device)
    threads = max(1, torch.get_num_threads() // arguments.processes)
    # CUDA does not survive a fork.
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(arguments.processes, spawning, torch.set_num_threads, (threads,)) as pool:
        outcomes = list(pool.map(work, range(arguments.trials), chunksize=5))
    print(f"{arguments.trials} trials of seed {arguments.seed}, on {arguments.device}")
    print(report(outcomes))


if __name__ == "__main__":
    main()
