"""Clouds become surfaces: alone, in batches, and in the plane."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.points import RawCloud, check_points
from gpusolve.registration.surface import SurfaceBuilder, prepare_surface
from gpusolve.registration.surface_batch import bytes_to_prepare, prepare_surfaces
from gpusolve.runtime import as_record, choose_device, target_for
from tests.scenes import room

FP32 = torch.float32


@pytest.fixture(scope="session")
def where(device):
    return choose_device(device, [], False)


def read(address, shape, dtype, where):
    values = np.empty(shape, dtype)
    if values.size:
        target_for(where).read(values.ctypes.data, int(address), values.nbytes)
    return values


def contents(record, summary, rows, where):
    """All that a kernel can learn of a surface, with its tree's nodes in the order of a walk."""
    count, tree = summary.count, record.tree
    nodes = read(tree.nodes, (count + 1, 2, 8), np.int32, where)
    walked, pending = [], [read(tree.top, 2, np.int32, where)[1]] if count else []
    while pending:
        if (code := pending.pop()) >= 0:
            walked.append(nodes[code].tobytes())
            pending += nodes[code, :, 6].tolist()
    return {
        "summary": bytes(summary),
        "surfels": read(record.surfels, (count, 8), np.float32, where).tobytes(),
        "points": read(tree.points, (count, 4), np.int32, where).tobytes(),
        "rows": read(record.surfel_of_row, rows, np.int32, where).tobytes(),
        "nodes": walked,
    }


def of_item(batch, item, where):
    record = as_record(batch.records[item], "Surface")
    summary = as_record(batch.summaries[item], "SurfaceSummary")
    return contents(record, summary, batch.points["count"][item], where)


def alone(raw, voxel_size, where):
    rows = len(raw.points)
    builder = SurfaceBuilder(2 * rows + 5, FP32, where, raw.normals is not None, raw.weights is not None)
    builder.build(held := raw.mapped(lambda part: part.to(where)), voxel_size)
    summary = as_record(builder.jobs.summaries(), "SurfaceSummary")
    return contents(builder.surface.record, summary, len(held.points), where)


def assert_as_alone(clouds, raws, where, voxel_size=None):
    batch = prepare_surfaces(clouds, voxel_size, FP32, where)
    assert len(clouds) == len(batch.records) == len(batch.summaries) == len(batch.points) == len(raws)
    for item, raw in enumerate(raws):
        assert of_item(batch, item, where) == alone(raw, voxel_size, where), item
        own = clouds.raw(item)
        assert own.is_planar == raw.is_planar == clouds.is_planar
        for found, expected in zip(own[:3], raw[:3], strict=True):
            assert found is expected or np.array_equal(found.cpu(), expected.cpu(), equal_nan=True)
    return batch


def rooms(*counts):
    return [room(np.random.default_rng(seed), count)[0] for seed, count in enumerate(counts)]


def outline(rng, count, noise):
    """The walls of a 10 x 8 m room, and their normals."""
    along, corners = rng.uniform(0, 36, count), [0, 10, 18, 28, 36]
    points = np.c_[np.interp(along, corners, [0, 10, 10, 0, 0]), np.interp(along, corners, [0, 0, 8, 8, 0])]
    return points + noise * rng.normal(size=points.shape), np.eye(2)[np.searchsorted(corners, along) % 2]


def prepared(points, where, voxel_size=None, **others):
    surface = prepare_surface(RawCloud.checked("points", points, **others), voxel_size, FP32, where)
    surfels = read(surface.record.surfels, (surface.capacity, 8), np.float32, where)
    return surface.summary, surfels, read(surface.record.surfel_of_row, len(points), np.int32, where)


@pytest.mark.parametrize("voxel_size", [None, 0, 0.5])
def test_a_ragged_batch_has_the_bits_of_its_clouds_alone(where, voxel_size):
    points = rooms(3, 20_000, 511, 512, 513, 9, 3000, 2049, *[100] * 20)
    points[2][::7], points[6][:2000] = np.nan, 0
    raws = [RawCloud.checked("points", each) for each in points]
    assert_as_alone(CloudList.of("sources", points), raws, where, voxel_size)


def test_an_exact_surface_has_the_same_bits(where):
    raw = RawCloud.checked("points", *room(np.random.default_rng(0), 3000))
    surface = prepare_surface(raw, 0.3, FP32, where)
    assert surface.capacity == surface.summary.count < 1500
    assert contents(surface.record, surface.summary, 3000, where) == alone(raw, 0.3, where)


FORMS = {
    "arrays": lambda batch, _: list(batch.numpy()),
    "tensors": lambda batch, where: tuple(batch.to(where)),
    "mixed": lambda batch, where: [batch[0].numpy(), batch[1].to(where), *batch[2:]],
    "stacked array": lambda batch, _: batch.numpy(),
    "stacked tensor": lambda batch, where: batch.to(where).transpose(1, -1).contiguous().transpose(1, -1),
    "packed array": lambda batch, _: (batch.flatten(0, 1).numpy(), list(range(0, 1501, 300))),
    "packed tensor": lambda batch, where: (
        batch.flatten(0, 1).to(where),
        torch.arange(0, 1501, 300).to(where),
    ),
}


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_surfaces(where, form, columns):
    points = torch.tensor(np.stack(rooms(*[300] * 5))[..., :columns], dtype=FP32)
    weights = torch.rand(5, 300, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 6)[:, None]
    weights[:, 3], weights[1, 4] = 0, torch.inf
    clouds = CloudList.of("sources", FORMS[form](points, where), FORMS[form](weights, where))
    raws = [RawCloud.checked("points", p, None, w) for p, w in zip(points, weights, strict=True)]
    assert clouds.rows.tolist() == [300] * 5 and not clouds.is_shared
    assert (clouds.home, clouds.places[:1]) == (None, []) if "array" in form else where in clouds.places
    assert_as_alone(clouds, raws, where)
    assert_as_alone(clouds.take(np.array([4, 0, 4])), [raws[4], raws[0], raws[4]], where)


def test_clouds_and_raw_clouds_keep_what_they_have(where):
    points, normals = room(np.random.default_rng(0), 900)
    weights = np.linspace(0, 2, 900)
    cloud = gs.Cloud(points, normals, weights, device=where)
    values = [cloud, points, RawCloud.checked("points", points, normals), points, points.astype(np.float32)]
    clouds = CloudList.of("sources", values, [None, weights, weights, None, None])
    raws = [cloud.raw, *(RawCloud.checked("points", points, n, weights) for n in (None, normals))]
    batch = assert_as_alone(clouds, raws + [RawCloud.checked("points", each) for each in values[3:]], where)
    assert [clouds.cloud(i) for i in range(2)] == [cloud, None] and clouds.places == [where]
    assert batch.records["surfels"][0] == cloud.surface(None, FP32, where).record.surfels


def test_a_repeated_or_shared_cloud_is_prepared_once(where):
    first, second = rooms(400, 500)
    batch = prepare_surfaces(CloudList.of("sources", [first, second, first]), None, FP32, where)
    for addresses in (batch.records["surfels"], batch.points["data"]):
        assert addresses[0] == addresses[2] != addresses[1]
    for value in (first, first.tolist(), gs.Cloud(first, device=where)):
        shared = CloudList.of("targets", value)
        assert shared.is_shared and shared.take(np.arange(7)) is shared and len(shared.raw(6).points) == 400
        assert_as_alone(shared, [RawCloud.checked("points", first)], where)


def test_bad_items_show_in_their_summaries_and_disturb_no_other(where):
    (good,) = rooms(700)
    values = [[], good[:0], good[:1], good[:2], good * np.nan, np.ones((50, 3)), good]
    batch = prepare_surfaces(CloudList.of("sources", values), None, FP32, where)
    assert batch.summaries["survey"]["count"].tolist() == [0, 0, 1, 2, 0, 50, 700]
    assert batch.summaries["count"][:6].tolist() == [0, 0, 1, 2, 0, 1]
    assert of_item(batch, 6, where) == alone(RawCloud.checked("points", good), None, where)
    only_empty = CloudList.of("sources", np.zeros((2, 0, 3)), np.zeros((2, 0)))
    assert prepare_surfaces(only_empty, None, FP32, where).summaries["count"].tolist() == [0, 0]


def test_a_voxel_too_large_for_a_cloud_fails_only_in_its_summary(where):
    clouds = CloudList.of("sources", [gs.Cloud(rooms(700)[0], device=where)])
    assert prepare_surfaces(clouds, 100.0, FP32, where).summaries["count"].tolist() == [1]


def test_one_large_cloud_among_small_ones_takes_no_more_than_the_bound(cuda):
    where = choose_device(cuda, [], False)
    clouds = CloudList.of("sources", rooms(500_000, *[100] * 300))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    prepare_surfaces(clouds, 0, FP32, where)
    assert torch.cuda.max_memory_allocated() - before <= bytes_to_prepare(clouds.rows, FP32).sum() < 2e8


TEN = np.zeros((10, 3))


@pytest.mark.parametrize(
    ("value", "weights", "message"),
    [
        ([], None, "sources has no clouds"),
        (np.zeros((0, 10, 3)), None, "sources has no clouds"),
        (np.zeros((2, 3, 10)), None, "transposed"),
        ([TEN, TEN, TEN.T], None, r"sources\[2\] must have shape .* transposed"),
        ([TEN.T, TEN.T], None, r"sources\[0\] must have shape"),
        ([TEN, "a.ply"], None, r"sources\[1\] must hold real numbers"),
        ([None, TEN, TEN], None, r"sources\[0\] must hold real numbers"),
        ([TEN, TEN[:, :2]], None, r"sources\[1\] is a 2D cloud, but sources\[0\] is a 3D"),
        ((TEN, [0.0, 10.0]), None, r"B \+ 1 integers"),
        ((TEN, [0, 5]), None, "from 0 to the number of points, 10"),
        ((TEN, np.array([0, 7, 5, 10], np.uint32)), None, "item 1 has -2 points"),
        ((TEN, [0, 4, 10]), (np.ones(10), [0, 5, 10]), "same offsets"),
        ((TEN, [0, 4, 10]), np.ones(9), "each of the 10 points"),
        ((TEN, [0, 4, 10]), np.r_[np.ones(4), -1, np.ones(5)], r"source_weights\[1\] must not be negative"),
        ([TEN, TEN], [np.ones(10)], "has 1 items, but there are 2"),
        ([TEN, TEN], [None, np.ones(9)], r"source_weights\[1\] has 9 weights for 10 points"),
        ([TEN, TEN], [None, -np.ones(10)], r"source_weights\[1\] must not be negative"),
        (TEN, np.ones(9), r"source_weights must have shape \(10,\)"),
    ],
)
def test_malformed_containers_are_named(value, weights, message):
    with pytest.raises(ValueError, match=message):
        CloudList.of("sources", value, weights)


def test_the_callers_history_is_kept(where):
    points = torch.tensor(np.stack(rooms(50, 50)), device=where, requires_grad=True)
    weights = torch.ones(2, 50, device=where, requires_grad=True)
    assert RawCloud.checked("points", points.detach()[0]).given is None
    cloud = gs.Cloud(own := 2 * points[0])
    assert cloud.raw.given.points.equal(own) and cloud.raw.given.points.requires_grad
    assert cloud.raw.given.weights is None
    assert not cloud.raw.points.requires_grad and copy.deepcopy(cloud).raw.given is None
    for form in (torch.clone, list):
        given = CloudList.of("sources", form(points), form(weights)).raw(1).given
        slopes = torch.autograd.grad(given.points.sum() + given.weights.sum(), (points, weights))
        assert all((slope[0] == 0).all() and (slope[1] == 1).all() for slope in slopes)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(50, 4000), st.sampled_from([None, 0, 0.2, 3.0]))
def test_each_surfel_is_the_mean_of_its_rows(where, seed, count, voxel_size):
    rng = np.random.default_rng(seed)
    points, weights = room(rng, count)[0], rng.integers(0, 4, count).astype(float)
    points[: count // 3], points[rng.integers(count, size=5)] = points[0], np.nan
    summary, surfels, surfel_of_row = prepared(points, where, voxel_size, weights=weights)
    kept = np.isfinite(points).all(axis=1) & (weights > 0)
    assert (surfel_of_row[~kept] == -1).all()
    sums = [np.bincount(surfel_of_row[kept], (weights * x)[kept]) for x in (*points.T, 1)]
    means = np.transpose(sums[:3] / sums[3])
    np.testing.assert_allclose(surfels[:, :3] + summary.survey.centre[:3], means, atol=1e-5)


def test_the_centroid_is_the_plain_mean_without_strays(where):
    points = rooms(5000)[0] + (5e5, 4e6, 0)
    spoilt = np.r_[points, [[9e9, 0, 0], [np.nan, 0, 0], points[0] + 1]]
    summary = prepared(spoilt, where, weights=np.r_[np.linspace(1, 9, 5002), 0])[0]
    offsets = points - points[0]
    np.testing.assert_allclose(summary.centroid[:] - points[0], offsets.mean(axis=0), rtol=0, atol=2e-9)


def test_two_columns_pass_and_transposed_ones_get_a_hint():
    assert check_points(np.zeros((4, 7, 2)), "source", may_be_batched=True).shape == (4, 7, 2)
    raw = RawCloud.checked("source", np.ones((7, 2)), np.ones((7, 2)))
    assert raw.is_planar and raw.points.tolist() == raw.normals.tolist() == [[1, 1, 0]] * 7
    for rows in (2, 3):
        with pytest.raises(ValueError, match="transposed"):
            check_points(np.zeros((rows, 7)), "source")


def test_a_dense_planar_scan_is_thinned_past_its_noise(where):
    points, normals = outline(np.random.default_rng(0), 100_000, 0.01)
    summary, surfels, surfel_of_row = prepared(points, where)
    assert summary.is_planar and 0.04 < summary.pitch < 0.15
    assert not surfels[:, [2, 6]].any()
    assert np.median(np.abs((surfels[surfel_of_row, 4:6] * normals).sum(axis=1))) > np.cos(np.radians(3))


def test_one_sweep_of_a_laser_keeps_its_detail(where):
    angles = np.linspace(0, np.pi, 361)
    rays = np.c_[np.cos(angles), np.sin(angles)]
    points = rays / np.abs(rays / (3, 4)).max(axis=1, keepdims=True)
    summary = prepared(points, where)[0]
    spacing = np.linalg.norm(np.diff(points, axis=0), axis=1).mean()
    assert summary.count > 300 and spacing / 2 < summary.pitch < 2 * spacing
