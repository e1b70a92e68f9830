import os
import signal
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
import torch
import torch.distributed as dist

import gpusolve as gs
from gpusolve.runtime import Team, TeamError, zeroed_records
from gpusolve.runtime.fingerprint import fingerprint
from tests.bundles import bundle
from tests.ranks import Ranks

pytestmark = pytest.mark.process


def _gathered(count, device):
    with Team.of(True) as team:
        own = team.share(count)
        records = zeroed_records("Report", len(own))
        records["overlap"] = own
        tensor = team.gather(torch.tensor(own, device=device)[:, None].expand(-1, 2), count)
        return own, team.gather(records, count), tensor.numpy(force=True), team.agreed(f"from {team.rank}")


@pytest.mark.parametrize("count", [0, 1, 7])
def test_shares_cover_the_items_and_are_gathered_in_order(world, count):
    ranks, device = world
    shares, *gathered = zip(*ranks.run(_gathered, count, device), strict=True)
    assert sorted(np.concatenate(shares)) == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    for records, tensor, word in zip(*gathered, strict=True):
        assert records.dtype == zeroed_records("Report", 0).dtype
        assert records["overlap"].tolist() == tensor[:, 1].tolist() == list(range(count))
        assert word == "from 0"


def test_a_team_of_one_needs_no_process_group():
    rows = np.arange(3)
    with Team.of(False) as team:
        assert team.gather(rows, 3) is rows and team.share(3).tolist() == [0, 1, 2]
    assert not dist.is_initialized()


@pytest.mark.parametrize(("distributed", "words"), [(True, "torchrun"), ("yes", "must be False, True or")])
def test_a_missing_process_group_is_named(distributed, words):
    with pytest.raises(ValueError, match=words):
        gs.align(np.eye(3), np.eye(3), distributed=distributed)


def _alone_in_a_group():
    groups = [dist.new_group([rank]) for rank in range(2)]
    shift = dist.get_rank() + 1.0
    return gs.align(np.eye(3), np.eye(3) + shift, distributed=groups[dist.get_rank()]).T_target_source[0, 3]


def test_groups_solve_problems_of_their_own(pair):
    assert pair.run(_alone_in_a_group) == pytest.approx([1, 2])


def _solve_with_a_fault(fault):
    """Rank 1 meets it in the middle of the solve."""

    def callback(step):
        if dist.get_rank() == 1 and step.iteration == 2:
            fault()

    return gs.bundle_adjust(*bundle().arrays, device="cpu", callback=callback, distributed=True).success


def _no_fault():
    pass


def _divide_by_zero():
    return 1 / 0


def _read_nothing():
    raise FileNotFoundError("scan.ply is missing")


def _press_control_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("fault", "own", "other", "words"),
    [
        (_divide_by_zero, ZeroDivisionError, TeamError, "ZeroDivisionError: division by zero"),
        (_read_nothing, FileNotFoundError, ValueError, "scan.ply is missing"),
        (_press_control_c, KeyboardInterrupt, TeamError, "KeyboardInterrupt"),
    ],
)
def test_an_error_on_one_rank_reaches_the_other_and_spoils_no_later_call(pair, fault, own, other, words):
    first, second = pair.errors(_solve_with_a_fault, fault)
    assert (type(first), type(second)) == (other, own)
    assert str(first) == f"Rank 1 failed. {words}"
    assert pair.run(_solve_with_a_fault, _no_fault) == [True, True]


def test_a_rank_that_dies_gives_an_error_on_all_the_others():
    with Ranks(3) as ranks:
        first, dead, third = ranks.errors(_solve_with_a_fault, _die)
    assert isinstance(dead, BrokenProcessPool)
    for error in (first, third):
        assert isinstance(error, TeamError) and "may have died" in str(error)


def _diverge():
    with Team.of(True) as team:
        team.add_up(torch.ones(3)) if team.rank else team.agreed(1)


def test_ranks_that_make_different_calls_are_told(pair):
    assert all("must make the same calls" in str(error) for error in pair.errors(_diverge))


def _with_data_of_its_own(call):
    points = np.random.default_rng(dist.get_rank()).random((4, 50, 3))
    if call == "align":
        gs.align(np.ones((50, 3)), points, distributed=True)
    elif call == "register_batch":
        gs.register_batch([gs.Cloud(points[0], device="cpu")], np.ones((50, 3)), distributed=True)
    else:
        problem = gs.Problem()
        problem.add_residuals(lambda x, y: x - y, problem.add_parameters(np.zeros((1, 3))), points[0])
        problem.solve(distributed=True)


@pytest.mark.parametrize(
    ("call", "name"), [("align", "target"), ("register_batch", "sources"), ("solve", "the Problem")]
)
def test_different_problems_are_refused(pair, call, name):
    for error in pair.errors(_with_data_of_its_own, call):
        assert isinstance(error, ValueError) and f"Ranks 0 and 1 differ in {name}." in str(error)


def test_a_fingerprint_follows_values_and_not_their_memory():
    rows = np.arange(6000.0).reshape(-1, 3)
    same = [rows, np.asfortranarray(rows), torch.from_numpy(rows.copy())]
    assert len({fingerprint((each, gs.Huber(1.0), object())) for each in same}) == 1
    different = [rows, rows + 1, rows[:-1], rows.T, [rows], gs.Huber(1.0), gs.Huber(2.0), gs.Cauchy(1.0)]
    assert len(set(map(fingerprint, different))) == len(different)
