"""Many scans, with their pairs shared among the ranks."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import torch.distributed as dist

import gpusolve as gs
from gpusolve.registration.many.pairs import PairSolver
from tests import surveys
from tests.ranks import LOOPBACK, PATIENCE, Ranks

pytestmark = pytest.mark.process

SCANS, TRUTH = surveys.yard(7, 3000)


def _fields(*arguments, **keywords):
    m = gs.register_many(*arguments, **keywords)
    return m.T_world_scan, m.message, m.rmse, vars(m.edges)


@pytest.mark.parametrize("count", [2, 7])
@pytest.mark.parametrize("has_poses", [False, True])
def test_every_rank_gets_the_answer_of_one_process(world, count, has_poses):
    (ranks, device), rng = world, np.random.default_rng(0)
    scans, truth = surveys.shuffled(SCANS[:count], TRUTH[:count], rng)
    init = surveys.roughened(truth, rng) if has_poses else None
    expected = _fields(scans, init, device=device)
    assert expected[1] == f"Placed {count} of {count} scans."
    for found in ranks.run(_fields, scans, init, device=device, distributed=True):
        np.testing.assert_equal(found, expected)


def _dies_among_the_pairs():
    with patch.object(PairSolver, "_ties", lambda *_: os._exit(1)) if dist.get_rank() else nullcontext():
        gs.register_many(SCANS, TRUTH, device="cpu", distributed=True)


def test_a_rank_that_dies_gives_an_error():
    with Ranks(2) as ranks:
        assert "lost contact" in str(ranks.errors(_dies_among_the_pairs)[0])


def test_merge_under_torchrun_reports_and_writes_once(request, tmp_path, device):
    folder = request.config.rootpath / "problems/data/quarry"
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    merge = ["merge", folder, "--distributed", "--json", "--device", device, "--output", tmp_path / "all.ply"]
    command = [sys.executable, *torchrun, "-m", "gpusolve", *merge]
    finished = subprocess.run(
        command, env=os.environ | LOOPBACK, stdout=subprocess.PIPE, timeout=PATIENCE, check=True
    )
    alone = gs.register_many(folder, device=device)
    np.testing.assert_array_equal(json.loads(finished.stdout)["T_world_scan"], alone.T_world_scan)
    np.testing.assert_array_equal(gs.io.read_cloud(tmp_path / "all.ply").points, alone.merged().points)
