"""The kinds of file that `gpusolve solve` takes, and the options that apply to each."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gpusolve.io.files import plain_suffix, reading


@dataclass(frozen=True)
class FileKind:
    name: str
    suffixes: tuple[str, ...]
    options: tuple[str, ...]


_SHARED = ("device", "precision", "linear_solver", "max_iterations", "report")
_MODELS = (*_SHARED, "max_time", "function_tolerance", "verbose")

PROBLEM = FileKind(
    "a problem file", (".toml",), (*_SHARED, "residuals", "thin", "poses", "poses_format", "graph")
)
GRAPH = FileKind("a g2o pose graph", (".g2o",), (*_MODELS, "robust", "repair_information"))
BUNDLE = FileKind("a BAL file", (".bal", ".txt"), (*_MODELS, "loss", "loss_scale"))
KINDS = (PROBLEM, GRAPH, BUNDLE)


def kind_of(path: Path, options: Collection[str]) -> FileKind:
    """The kind that the file's name says it is. Every one of `options` must apply to it."""
    with reading(path):
        kind = next((each for each in KINDS if plain_suffix(path) in each.suffixes), None)
        if kind is None:
            known = ", ".join(f"{each.name} in {' or '.join(each.suffixes)}" for each in KINDS)
            raise ValueError(
                f"the name does not say what to solve. End {known}; then .gz or .bz2 if it is compressed. "
                "For two clouds, use 'gpusolve register'; for many, 'gpusolve merge'."
            )
        for option in options:
            if option not in kind.options:
                takers = " or ".join(each.name for each in KINDS if option in each.options)
                raise ValueError(
                    f"--{option.replace('_', '-')} applies to {takers}, and this is {kind.name}."
                )
    return kind
