"""`gpusolve solve`: the kinds of file that it takes, the options that apply to each, and who solves it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpusolve.cli.keywords import check_options
from gpusolve.cli.merges import Merge, solve_merge
from gpusolve.cli.models import solve_bundle, solve_graph
from gpusolve.cli.outcome import Outcome
from gpusolve.cli.output import misnamed, take_outputs
from gpusolve.cli.pairs import Pair, solve_pair
from gpusolve.cli.problem_file import read_problem
from gpusolve.io.files import named_errors, plain_suffix, reading
from gpusolve.io.formats import FORMATS


@dataclass(frozen=True)
class Kind:
    name: str
    options: tuple[str, ...]
    suffixes: tuple[str, ...] = ()


_ALL = ("device", "precision", "max_iterations", "output", "report")
_MODELS = (*_ALL, "linear_solver", "max_time", "function_tolerance", "verbose")

_PAIR = Kind("a pair of clouds", (*_ALL, "linear_solver", "residuals"))
_MANY = Kind("a set of many scans", (*_ALL, "linear_solver", "thin", "poses", "poses_format", "graph"))
_FIT = Kind("a curve fit", _ALL)
_PROBLEMS = (_PAIR, _MANY, _FIT)

_PROBLEM = Kind("a problem file", _PAIR.options + _MANY.options, (".toml",))
_GRAPH = Kind("a g2o pose graph", (*_MODELS, "robust", "repair_information"), (".g2o",))
_BUNDLE = Kind("a BAL file", (*_MODELS, "loss", "loss_scale"), (".bal", ".txt"))
_FILES = (_PROBLEM, _GRAPH, _BUNDLE)


def solve_file(path: Path, given: dict[str, Any]) -> Outcome | None:
    """`given` are the command's options. They override a problem file's."""
    options = dict(given)
    outputs = take_outputs(options)
    kind = _kind_of(path)
    _check_applies(path, given, kind, _FILES)
    if kind is not _PROBLEM:
        outputs.check([path])
        _check_name(outputs.output, kind)
        return (solve_graph if kind is _GRAPH else solve_bundle)(path, outputs, **options)
    job = read_problem(path)
    if isinstance(job, Pair):
        _check_applies(path, given, _PAIR, _PROBLEMS)
        job.options.update(check_options(job.kind, options))
        return solve_pair(job, outputs)
    if isinstance(job, Merge):
        _check_applies(path, given, _MANY, _PROBLEMS)
        job.options.update(check_options("register_many", options))
        return solve_merge(job, outputs)
    from gpusolve.cli.fit.solve import solve_fit

    _check_applies(path, given, _FIT, _PROBLEMS)
    if "max_iterations" in options:
        options["max_nfev"] = options.pop("max_iterations")
    job.options.update(check_options("curve_fit", options))
    return solve_fit(job, outputs)


def _kind_of(path: Path) -> Kind:
    with reading(path):
        for kind in _FILES:
            if plain_suffix(path) in kind.suffixes:
                return kind
        known = ", ".join(f"{each.name} in {' or '.join(each.suffixes)}" for each in _FILES)
        raise ValueError(
            f"the name does not say what to solve. End {known}; then .gz or .bz2 if it is compressed. "
            "For two clouds, use 'gpusolve register'; for many, 'gpusolve merge'; "
            'to fit a table, a problem file with kind = "curve_fit".'
        )


def _check_applies(path: Path, options: Collection[str], kind: Kind, among: tuple[Kind, ...]) -> None:
    with named_errors(path):
        for option in options:
            if option not in kind.options:
                takers = " or ".join(each.name for each in among if option in each.options)
                raise ValueError(
                    f"--{option.replace('_', '-')} applies to {takers}, and this is {kind.name}."
                )


def _check_name(output: Path | None, kind: Kind) -> None:
    """A solved model may have any name that does not promise another format."""
    known = {*FORMATS, *(suffix for each in _FILES for suffix in each.suffixes)}
    if output and plain_suffix(output) in known - {*kind.suffixes, ".txt"}:
        raise misnamed("--output", output, kind.name, kind.suffixes[0])
