"""Each item of `register_batch` is its solo run."""

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.registration import chunks, decision, pool
from gpusolve.runtime import load
from tests.scenes import MOTION, assert_near, disturbed, move, room, room_pair, sliding_shape, thrown

FIELDS = ["T_target_source", "status", "message", "iterations", "rmse", "overlap", "scale", "covariance"]
FIELDS += ["weak_directions", "runners_up"]


def assert_item_is(batch, item, solo):
    for name in FIELDS + ["residuals", "inliers"] * (batch.residuals is not None):
        np.testing.assert_array_equal(getattr(batch, name)[item], getattr(solo, name), err_msg=name)
    assert batch.settings["target_voxel_size"][item] == solo.settings["target_voxel_size"]
    assert batch.dropped["source"][item] == solo.dropped["source"]


@pytest.fixture(scope="module")
def mixed():
    """Good pairs of several sizes, and one of each kind that takes another path."""
    rng = np.random.default_rng(0)
    pairs = [room_pair(seed, count) for seed, count in enumerate((3000, 700, 12_000))]
    pairs[0][0][::7] = np.nan
    pairs.append((thrown(pairs[2][0], MOTION, rng)[0], pairs[2][1]))
    pairs.append((sliding_shape(rng, "corridor", 4000) + 0.02, sliding_shape(rng, "corridor", 4000)))
    pairs.append((sliding_shape(rng, "sphere", 2000), pairs[0][1]))
    pairs.append((pairs[1][0] + 100, pairs[1][1]))
    pairs.append(
        (pairs[0][0], np.vstack([room(rng, 9000)[0], rng.random((30_000, 3)) * (300, 300, 0) + (8, 0, 0)]))
    )
    return pairs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": np.eye(4)},
        {"init": "global"},
        {"voxel_size": 0.15, "lock": "z"},
        {"scale": True, "init": np.eye(4)},
    ],
    ids=["no guess", "given", "global", "locked", "scaled"],
)
def test_each_item_equals_its_solo_run(device, mixed, options):
    batch = gs.register_batch(*map(list, zip(*mixed, strict=True)), residuals=True, device=device, **options)
    for item, pair in enumerate(mixed):
        assert_item_is(batch, item, gs.register(*pair, device=device, **options))
    assert len(set(batch.status)) > 1 and batch.success.tolist() == [s == "converged" for s in batch.status]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_item_of_absurd_size_or_start_fails_alone(device, unit):
    source, target = room_pair(0, 2000)
    starts = np.stack([np.eye(4)] * 2)
    starts[0, 0, 3] = 1e300
    with np.errstate(all="ignore"):
        sized = gs.register_batch([unit * source, source], target, init="global", device=device)
        started = gs.register_batch(source, target, init=starts, device=device)
    assert sized.success.tolist() == started.success.tolist() == [False, True]


def test_every_form_of_input_gives_the_same_bits(device):
    sources, targets = map(np.array, zip(*(room_pair(seed, 2000) for seed in range(3)), strict=True))
    expected, offsets = gs.register_batch(list(sources), list(targets), device=device), np.arange(4) * 2000
    assert expected.success.all() and expected.residuals is None
    for form in (
        lambda clouds: clouds,
        lambda clouds: (clouds.reshape(-1, 3), offsets),
        lambda clouds: [gs.Cloud(points, device=device) for points in clouds],
    ):
        batch = gs.register_batch(form(sources), form(targets), device=device)
        np.testing.assert_array_equal(batch.T_target_source, expected.T_target_source)
    batch = gs.register_batch(
        *(torch.tensor(clouds, device=device) for clouds in (sources, targets)), residuals=True
    )
    for values in (
        batch.T_target_source,
        batch.success,
        batch.covariance,
        batch.iterations,
        batch.inliers[0],
    ):
        assert values.device.type == device
    np.testing.assert_array_equal(batch.covariance.cpu(), expected.covariance)
    assert batch.success.dtype == torch.bool and batch.iterations.tolist() == expected.iterations.tolist()


@pytest.mark.parametrize("items", [5, 300])
def test_many_starts_and_priors_for_one_pair_prepare_it_once(device, monkeypatch, items):
    (source, target), rng = room_pair(count=1500), np.random.default_rng(1)
    starts = np.array([disturbed(MOTION, source, rng) for _ in range(items)])
    covariances = np.eye(6) * rng.uniform(1e-7, 1e-3, (items, 1, 1))
    prepared, prepare = [], chunks.prepare_shared
    monkeypatch.setattr(chunks, "prepare_shared", lambda *given: prepared.append(1) or prepare(*given))
    batch = gs.register_batch(source, target, init=starts, prior=(MOTION, covariances), device=device)
    assert batch.success.all() and len(prepared) == 2
    for item in (0, 3, items - 1):
        solo = gs.register(
            source, target, init=starts[item], prior=(MOTION, covariances[item]), device=device
        )
        assert_item_is(batch, item, solo)
        assert_near(solo, MOTION, source, 0.1, 3e-3)


def test_a_bad_item_fails_alone(device, pair):
    sources = [pair[0], np.empty((0, 3)), np.full((50, 3), np.nan), np.ones((50, 3)), pair[0][:2], pair[0]]
    batch = gs.register_batch(sources, pair[1], init=MOTION, residuals=True, device=device)
    assert batch.status.tolist() == ["converged", *["no_correspondences"] * 4, "converged"]
    assert "sources[2] has 0 usable points of 50" in batch.message[2] and np.isnan(batch.rmse[1:5]).all()
    assert np.isnan(batch.residuals[3]).all() and not batch.inliers[3].any()
    np.testing.assert_array_equal(batch.T_target_source[1:5], [MOTION] * 4)
    assert_item_is(batch, 5, gs.register(*pair, init=MOTION, device=device))


def test_a_batch_in_2d_with_weights(device):
    rng = np.random.default_rng(2)
    scans = [points[abs(points[:, 2] - 0.6) < 0.1, :2] for points in (room(rng, 40_000)[0] for _ in range(3))]
    weights = [rng.random(len(scan)) for scan in scans[1:]]
    batch = gs.register_batch(
        [scan + 0.05 for scan in scans[1:]], scans[0], source_weights=weights, device=device
    )
    assert batch.success.all()
    for item in range(2):
        solo = gs.register(scans[item + 1] + 0.05, scans[0], source_weights=weights[item], device=device)
        assert_item_is(batch, item, solo)


def test_d6_a_batch_larger_than_memory_goes_in_chunks(device, mixed, monkeypatch):
    sources, targets = ([pair[side] for pair in mixed] * 2 for side in range(2))
    expected, sizes, solve = gs.register_batch(sources, targets, device=device), [], chunks.solve_all
    monkeypatch.setattr(chunks, "_SURELY_FREE", 0)
    monkeypatch.setattr(chunks, "free_bytes", lambda _: 1 << 24)
    monkeypatch.setattr(
        chunks,
        "solve_all",
        lambda task, inputs, *rest: sizes.append(len(inputs)) or solve(task, inputs, *rest),
    )
    batch = gs.register_batch(sources, targets, device=device)
    assert sum(sizes) == 16 and max(sizes) <= 3
    np.testing.assert_array_equal(batch.T_target_source, expected.T_target_source)
    assert batch.message.tolist() == expected.message.tolist()


@pytest.mark.huge
def test_d6_a_batch_larger_than_the_gpu_may_use(cuda):
    source, target = (np.tile(points.astype(np.float32), (1500, 1, 1)) for points in room_pair())
    pool.clear(), torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(6e8 / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert gs.register_batch(source, target, device=cuda).success.all()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.long
def test_d6_two_thousand_calls_of_varying_size_compile_nothing_and_keep_bounded_memory(device):
    (source, target), rng = room_pair(count=3000), np.random.default_rng(3)
    source = move(MOTION, source)

    def call():
        sizes = rng.integers(500, 3000, size=rng.integers(1, 4))
        if len(sizes) == 1:
            return gs.register(source[: sizes[0]], target[:1000], device=device)
        return gs.register_batch([source[:size] for size in sizes], target[:1000], device=device)

    def kept():
        return (
            torch.cuda.memory_allocated() if device == "cuda" else sum(entry.capacity for entry in pool._idle)
        )

    pool.clear()
    gs.register_batch([source], target, init="global", device=device)
    assert all(np.all(call().success) for _ in range(300))
    modules, memory = load.cache_info().misses, kept()
    assert all(np.all(call().success) for _ in range(1700))
    assert load.cache_info().misses == modules and kept() <= 1.1 * memory


def test_bad_batches_name_their_cause(pair):
    starts = np.array([np.eye(4), MOTION.T])
    for clouds, options, cause in [
        (([pair[0]] * 2, [pair[1]] * 3), {}, "2 sources and 3 targets"),
        (([pair[0]] * 3, pair[1]), {"init": starts}, "one for each of the 3 items"),
        (pair, {"init": starts}, r"init\[1\].*transposed"),
        (([], pair[1]), {}, "sources has no clouds"),
        (([pair[0]], np.ones((50, 3))), {}, "targets has 1 distinct points"),
        (pair, {"init": np.empty((0, 4, 4))}, "init must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gs.register_batch(*clouds, **options)


def test_an_item_whose_scale_collapses_fails_alone(device):
    sources, targets = np.array(
        [np.random.default_rng(seed).random((2, 9, 2)) for seed in range(20)]
    ).swapaxes(0, 1)
    with np.errstate(all="ignore"):
        batch = gs.register_batch(sources, targets, scale=True, lock=("x", "y"), device=device)
    assert np.isfinite(batch.T_target_source).all() and (batch.scale[batch.success] > 0.01).all()


def test_doubtful_items_are_settled_a_few_at_a_time(device, mixed, monkeypatch):
    monkeypatch.setattr(decision, "_MOST_CASES", 2)
    batch = gs.register_batch(*map(list, zip(*mixed[:5], strict=True)), init="global", device=device)
    for item, pair in enumerate(mixed[:5]):
        assert_item_is(batch, item, gs.register(*pair, init="global", device=device))
