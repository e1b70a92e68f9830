import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from gpusolve.runtime import choose_device, load
from gpusolve.runtime.nvrtc import CudaCompiler, nvrtc_version
from gpusolve.runtime.sources import translation_unit
from gpusolve.solver.manifolds import SE3, Euclidean, Product, Sphere
from gpusolve.solver.tracing import graph, plus_source, trace
from gpusolve.solver.tracing.matrices import apply
from gpusolve.solver.tracing.primitives import PRIMITIVES
from tests.solver.manifolds.references import GROUPS, hard_tangents
from tests.solver.tracing.compiled import HEADER, measured, parameter, plain, run
from tests.solver.tracing.test_groups import edge

EDGE = (parameter(SE3()), parameter(SE3()), measured(SE3()))
PLUS_HEADER = str(Path(__file__).with_name("plus.h"))
EVERY_MANIFOLD = Product(*GROUPS, Sphere(), Euclidean(2))


def test_s8_a_changed_closure_is_noticed(device):
    weights, pose = np.array([2.0, 3.0, 1.0]), SE3().wrap([0, 0, 0, 1, 0, 0, 0])

    def residual(x):
        return weights @ (pose @ x)

    def value():
        return run(residual, [parameter(3)], [np.ones((1, 3))], device)[0].item()

    assert value() == 6
    weights[0] = 4
    assert value() == 8
    pose.values[0] = 1
    assert value() == 12


def test_a_repeat_calls_the_function_once_and_builds_nothing():
    calls = []

    def counted(*arguments):
        calls.append(None)
        return edge(*arguments)

    first = trace(counted, EDGE)
    calls.clear()
    assert trace(counted, EDGE) is first
    assert len(calls) == 1


def test_size_and_dependence():
    arguments = (parameter(2), parameter(SE3()), parameter(1), plain(), plain(2, 2))
    traced = trace(lambda x, pose, c, t, m: [x * t + 0 * c, (np.eye(2), 1)], arguments)
    assert (traced.size, traced.depends) == (7, (True, False, False, True, False))
    assert "kSize = 7, kInputs = 15, kTangent = 9" in traced.source


def test_a_residual_may_print_and_catch_its_own_errors(capsys):
    def residual(x):
        print(f"{x[0]:.3f}", x)
        try:
            return {}["scale"] * x
        except KeyError:
            return x

    hook = sys.gettrace()
    assert trace(residual, (parameter(2),)).size == 2
    assert "<traced>" in capsys.readouterr().out
    assert sys.gettrace() is hook


@pytest.mark.process
def test_the_source_is_the_same_in_every_process():
    script = "from tests.solver.tracing.test_tracer import *; print(trace(edge, EDGE).source, end='')"
    environment, root = os.environ | {"PYTHONHASHSEED": "7"}, Path(__file__).parents[3]
    trace(lambda a, b, c: (b @ c.inverse() @ a).log(), EDGE)
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root, text=True)
    assert printed == trace(edge, EDGE).source


def test_threads_share_a_bounded_cache(monkeypatch):
    def source(scale):
        return trace(lambda a, b, c: edge(a, b, c) * (scale % 3), EDGE).source

    expected = [source(scale) for scale in range(3)] * 4
    monkeypatch.setattr(graph, "_KEPT_ENTRIES", 100)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(source, range(12))) == expected
    assert len(graph._known) <= 100


def test_the_generated_plus_is_the_manifolds_own(device):
    rng, manifold = np.random.default_rng(0), EVERY_MANIFOLD
    steps = np.hstack([*(hard_tangents(group)[:28] for group in GROUPS), hard_tangents(SE3())[:28, 2:]])
    rows = manifold.rows(rng.uniform(0.1, 3, size=(28, manifold.stored_size)))
    moved = torch.tensor(rows, device=device)
    kernels = load(PLUS_HEADER, choose_device(device, [], False), Source=plus_source(manifold))
    kernels.move(28, moved, torch.tensor(steps, device=device), 28)
    np.testing.assert_allclose(moved.cpu(), manifold.plus(rows, steps), atol=1e-14, rtol=0)


@pytest.mark.skipif(nvrtc_version() is None, reason="NVRTC is not installed")
def test_nvrtc_compiles_every_primitive_and_manifold():
    def residual(x):
        arities = {name: primitive.template.count("{}") for name, primitive in PRIMITIVES.items()}
        return (
            [apply(name, *np.stack([x, 2 * x], 1)[:arity]) for name, arity in arities.items()],
            np.inf,
            np.nan,
        )

    compiler = CudaCompiler("sm_90")
    sources = [trace(residual, (parameter(3),)).source, trace(edge, EDGE).source]
    assert ["noinline" in source for source in sources] == [True, False]
    modules = [(HEADER, {"Source": text, "Real": real}) for text in sources for real in ("float", "double")]
    for header, macros in [*modules, (PLUS_HEADER, {"Source": plus_source(EVERY_MANIFOLD)})]:
        assert compiler.compile(translation_unit(header, compiler.schedule, macros)).startswith(b"\x7fELF")
