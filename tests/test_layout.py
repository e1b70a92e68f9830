import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "report",
    "_register_many",
    "_register",
    "io",
    "optimize",
    "registration",
    "models",
    "solver",
    "linear",
    "neighbors",
    "kernels",
    "runtime",
    "bad_rows",
    "feedback",
    "planar",
    "choices",
    "status",
]


def test_imports_and_includes_point_down_the_layers():
    uses = []
    for path in (ROOT / "gpusolve").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gpusolve."):
                uses.append((path.relative_to(ROOT / "gpusolve").with_suffix(""), node.module.split(".")[1]))
    for path in (ROOT / "csrc").rglob("*.h"):
        included = re.findall(r'#include "(\w+)/', path.read_text(encoding="utf-8"))
        uses += [(path.relative_to(ROOT / "csrc"), folder) for folder in included]
    layered = [(path, used) for path, used in uses if not path.parts[0].startswith("__")]
    assert len(layered) > 100
    assert [(path, used) for path, used in layered if LAYERS.index(path.parts[0]) > LAYERS.index(used)] == []
