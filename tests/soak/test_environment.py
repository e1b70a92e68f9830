"""The cases of process and device, for every kind of call."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.registration import pool
from tests.optimize.curves import START, decay
from tests.soak import mix
from tests.soak.kinds import KINDS

JOBS = mix.deal(2 * len(KINDS))[: len(KINDS)]
ANOTHER_PROCESS = """
import sys, torch
from tests.soak import kinds, mix
torch.set_num_threads(3)
shared = kinds.Shared(*sys.argv[1:], 2000)
print(*(mix.answer(job, shared).hex() for job in mix.deal(2 * len(kinds.KINDS))[: len(kinds.KINDS)]))
"""


@pytest.fixture(scope="module")
def answers(shared):
    return [mix.answer(job, shared) for job in JOBS]


def test_d1_global_settings_change_no_answer(shared, answers):
    pool.clear()
    try:
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float16)
        with torch.autocast(shared.device, torch.bfloat16):
            assert mix.differing(JOBS, answers, shared) == [] and torch.is_autocast_enabled(shared.device)
        assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.float16, "medium")
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.set_default_dtype(torch.float32)


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 65_535, 65_536, 524_281])
def test_d2_the_last_block_and_the_last_fit_are_solved(device, count):
    goals, problem = 1 + np.arange(count)[:, None] / count, gs.Problem()
    x = problem.add_parameters(np.zeros((count, 1)))
    problem.add_residuals(lambda x, goal: x - goal, x, goals)
    assert problem.solve(device=device).success
    np.testing.assert_allclose(x.value, goals, rtol=1e-9)
    times = np.linspace(0, 4, 8)
    fits = gs.curve_fit_batch(decay, times, decay(times, goals, 1, 0), START, device=device)
    np.testing.assert_allclose(fits.x[:, :1], goals, rtol=1e-6)


@pytest.mark.process
def test_d3_another_process_gives_the_same_bits(shared, answers, request, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    command = [sys.executable, "-c", ANOTHER_PROCESS, shared.device, shared.folder]
    found = subprocess.check_output(command, cwd=request.config.rootpath, text=True).split()
    assert [job for job, a, b in zip(JOBS, answers, found, strict=True) if a.hex() != b] == []
