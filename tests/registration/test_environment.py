"""Global settings, streams, threads and changing sizes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.registration import pool
from gpusolve.runtime import Records, load
from tests.scenes import MOTION, assert_near, room_pair


def everything(source, target, device):
    nearest = gs.PointSet(target, device=device).nearest(source, 40)[0]
    results = [gs.register(source, target, linear_solver=name, device=device) for name in ("auto", "cg")]
    aligned = gs.align(source, results[0].apply(source), device=device)
    return [torch.as_tensor(x).cpu() for x in (nearest, *(r.T_target_source for r in (*results, aligned)))]


def assert_same(found, expected):
    assert all(torch.equal(a.cpu(), b) for a, b in zip(found, expected, strict=True))


def test_d1_global_settings_change_nothing_and_are_not_changed(device):
    pair = [torch.tensor(points, dtype=torch.float32, device=device) for points in room_pair(count=3000)]
    expected = everything(*pair, device)
    pool.clear()
    try:
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float16)
        with torch.autocast(device, torch.bfloat16), torch.inference_mode(), torch.device("meta"):
            with torch.device(device):
                found = everything(*pair, device)
            assert gs.register(*pair).success and torch.is_autocast_enabled(device)
        assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.float16, "medium")
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(torch.float32)
    assert_same(found, expected)
    assert_same(everything(*pair, device), expected)


@pytest.mark.parametrize("count", [65_535, 65_536, 524_281])
def test_d2_the_last_row_counts(device, count):
    source, target = room_pair(count=count)
    source[-1] = np.nan
    result = gs.register(source, target, voxel_size=0, device=device)
    assert result.dropped == {"source": 1, "target": 0}
    assert_near(result, MOTION, source[:-1], 0.01, 5e-4)
    shifted = target.copy()
    shifted[-1] += count
    np.testing.assert_allclose(
        gs.align(target, shifted, device=device).apply(target).mean(0), shifted.mean(0)
    )


def test_d4_input_filled_on_a_side_stream(cuda):
    pair = [torch.tensor(points, device=cuda) for points in room_pair(count=3000)]
    expected = everything(*pair, cuda)
    late = [torch.zeros_like(points) for points in pair]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        for to, points in zip(late, pair, strict=True):
            to.copy_(points)
        assert torch.equal(gs.register(*late).T_target_source.cpu(), expected[1])
        assert_same(everything(*late, cuda), expected)


@pytest.mark.threads
def test_d4_four_threads_share_no_scratch(device):
    pairs = [room_pair(seed, 3000) for seed in range(4)]
    expected = [everything(*pair, device) for pair in pairs]
    with ThreadPoolExecutor(4) as threads:
        for found, solo in zip(
            threads.map(lambda p: everything(*p, device), pairs * 3), expected * 3, strict=True
        ):
            assert_same(found, solo)


def test_new_sizes_compile_nothing_and_kept_memory_is_bounded(device, monkeypatch):
    source, target = room_pair(count=40_000)
    gs.register(source, target, device=device)
    modules = load.cache_info().misses
    monkeypatch.setattr(pool, "_MOST_KEPT_ROWS", 100_000)
    for first, second in np.random.default_rng(0).integers(2000, 40_000, size=(12, 2)):
        assert gs.register(source[:first], target[:second], device=device).success
        assert sum(entry.capacity for entry in pool._idle) <= 100_000
    assert load.cache_info().misses == modules


def test_an_interrupted_call_leaves_no_rules_behind(device, monkeypatch):
    pair, write = room_pair(0, 2000), Records.write

    def interrupt(records, value):
        write(records, value)
        if type(value).__name__ == "StepRules":
            raise KeyboardInterrupt

    assert gs.register(*pair, device=device).success
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Records, "write", interrupt)
        gs.register(*pair, max_iterations=1, device=device)
    assert gs.register(*pair, device=device).success
