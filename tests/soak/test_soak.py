"""A short soak. `python -m benchmarks soak` is the long one, and measures memory."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from gpusolve.registration import pool
from tests.soak import mix
from tests.soak.kinds import Shared


def live_tensors():
    pool.clear()
    gc.collect()
    return sum(type(each) is torch.Tensor for each in gc.get_objects())


@pytest.mark.threads
@pytest.mark.long
def test_mixed_calls_from_four_threads_equal_their_solo_runs_and_leave_nothing(device, tmp_path):
    jobs = mix.deal(160)
    with ThreadPoolExecutor(mix.THREADS) as threads:
        answers = list(
            threads.map(partial(mix.answer_on_any_stream, shared=Shared(device, tmp_path, 4000)), jobs)
        )
    before = live_tensors()
    assert mix.differing(jobs, answers, Shared(device, tmp_path, 4000)) == []
    assert live_tensors() <= before and not any(tmp_path.iterdir())
