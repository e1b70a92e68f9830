"""The search, locks, priors, scale, weights and 2D scans, from options and from problem files."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.io import CloudFile, read_cloud, read_pose, write_cloud
from tests.scenes import make_pose, move, room
from tests.trials.surfaces import block, lid, rectangle, sampler

ROOM = ("register", "room_source.ply", "room_target.ply")
CORRIDOR = ("register", "corridor_source.csv", "corridor_target.csv", "--init", "corridor_truth.txt")
MARKERS = ("align", "markers_source.csv", "markers_target.csv")


def solve(gpusolve, job, options, *arguments):
    """From a problem file in another folder, so that its paths must be taken from there."""
    Path("jobs").mkdir(exist_ok=True)
    text = f'kind = "{job[0]}"\nsource = "../{job[1]}"\ntarget = "../{job[2]}"\n[options]\n{options}'
    Path("jobs/problem.toml").write_text(text)
    return gpusolve("solve", "jobs/problem.toml", "--json", *arguments)


def pose_of(finished):
    assert finished.status == 0, finished.stdout
    return finished.record["T_target_source"]


def test_a_search_finds_a_cloud_that_is_upside_down(gpusolve, device):
    turn = make_pose([2.5, 1, 0], [7, -3, 2])
    write_cloud("turned.ply", read_cloud(ROOM[1]).moved(turn))
    job = ("register", "turned.ply", ROOM[2])
    pose = pose_of(gpusolve(*job, "--init=global", "--seed=3", "--device", device, "--json"))
    np.testing.assert_allclose(pose @ turn, read_pose("room_truth.txt"), atol=0.005)
    assert pose_of(solve(gpusolve, job, f'init = "global"\nseed = 3\ndevice = "{device}"')) == pose


def test_a_pose_file_may_be_named_global(gpusolve):
    Path("global").write_text("not a pose")
    assert "global: line 1" in gpusolve(*ROOM, "--init", "./global").stderr


def test_every_spelling_of_a_lock(gpusolve):
    expected = gs.register(*ROOM[1:], init=read_pose("room_truth.txt"), lock=("z", "roll")).T_target_source
    start = ("--init", "room_truth.txt", "--json")
    for lock in (["--lock=z", "--lock=roll"], ["--lock=z,roll"], ["--lock", "z, roll"]):
        assert pose_of(gpusolve(*ROOM, *start, *lock)) == expected.tolist()
    for lock in ('["z", "roll"]', '"z,roll"'):
        assert (
            pose_of(solve(gpusolve, ROOM, f'init = "../room_truth.txt"\nlock = {lock}')) == expected.tolist()
        )


def test_a_corridor_is_degenerate_until_it_is_locked(gpusolve):
    free = gpusolve(*CORRIDOR)
    assert free.status == 1 and free.stdout.startswith("Failure (degenerate)")
    assert re.search(r"weak directions +sliding along x  \(x -?(1|0\.99)", free.stdout)
    locked = gpusolve(*CORRIDOR, "--lock=x")
    assert locked.status == 0 and re.search(
        r"deviations +x 0, y 0\.000\d+\n +yaw 0\.00\d+ deg", locked.stdout
    )


def test_every_spelling_of_a_prior(gpusolve):
    truth, variances = read_pose("corridor_truth.txt"), np.array([0.25, np.inf, np.inf])
    expected = gs.register(*CORRIDOR[1:3], init=truth, prior=(truth, variances)).T_target_source.tolist()
    np.savetxt("variances.txt", variances)
    np.save("deviations.npy", np.sqrt(variances))
    for uncertainty in ("deviations=0.5,inf,inf", "deviations=deviations.npy", "covariance=variances.txt"):
        prior = ("--prior=corridor_truth.txt", f"--prior-{uncertainty}")
        assert pose_of(gpusolve(*CORRIDOR, *prior, "--json")) == expected
    for prior in (
        f"{{ pose = {truth.tolist()}, deviations = [0.5, inf, inf] }}",
        '{ pose = "../corridor_truth.txt", covariance = "../variances.txt" }',
        f"[{truth.tolist()}, {np.diag(variances).tolist()}]",
    ):
        assert (
            pose_of(solve(gpusolve, CORRIDOR, f'init = "../corridor_truth.txt"\nprior = {prior}')) == expected
        )


@pytest.mark.parametrize("options", [[], ["--scale"], ["--lock=z", "--init=room_truth.txt"]])
def test_an_earlier_result_is_a_prior(gpusolve, options):
    first = gpusolve(*ROOM, *options, "--json")
    Path("first.json").write_text(first.stdout)
    second = gpusolve(*ROOM, *options, "--prior=first.json", "--json")
    np.testing.assert_allclose(pose_of(second), pose_of(first), atol=1e-3)
    assert np.trace(second.record["covariance"]) < 0.8 * np.trace(first.record["covariance"])


def test_a_result_from_an_earlier_release_is_a_start_but_no_prior(gpusolve):
    stored = {"T_target_source": read_pose("room_truth.txt").tolist(), "success": True, "rmse": 0.03}
    Path("old.json").write_text(json.dumps(stored))
    assert gpusolve(*ROOM, "--init=old.json").status == 0
    assert 'old.json: the JSON object has no "covariance"' in gpusolve(*ROOM, "--prior=old.json").stderr
    assert gpusolve(*ROOM, "--prior=old.json", "--prior-deviations=1,1,1,1,1,1").status == 0


def test_a_scaled_cloud_is_written_at_the_target_s_size(gpusolve, device):
    points, normals = room(np.random.default_rng(0), 5000)
    write_cloud("small.ply", CloudFile(points / 1.05, dict(zip(("nx", "ny", "nz"), normals.T, strict=True))))
    write_cloud("room.ply", room(np.random.default_rng(1), 5000)[0])
    finished = gpusolve("register", "small.ply", "room.ply", "--scale", "-o", "moved.ply", "--device", device)
    assert float(re.search(r"\nscale +(\S+)", finished.stdout)[1]) == pytest.approx(1.05, abs=1e-3)
    np.testing.assert_allclose(read_cloud("moved.ply").points, points, atol=0.005)
    np.testing.assert_allclose(np.linalg.norm(read_cloud("moved.ply").normals, axis=1), 1)


def test_align_takes_the_constraints(gpusolve):
    clouds = [read_cloud(name).points for name in MARKERS[1:]]
    truth = read_pose("markers_truth.txt")
    expected = gs.align(*clouds, init=truth, scale=True, lock=["z"], prior=(truth, np.full(6, 0.25)))
    options = 'init = "../markers_truth.txt"\nscale = true\nlock = ["z"]\n'
    options += f'[options.prior]\npose = "../markers_truth.txt"\ndeviations = {[0.5] * 6}'
    assert pose_of(solve(gpusolve, MARKERS, options)) == expected.T_target_source.tolist()


@pytest.mark.parametrize("side", [1, 2])
def test_weights_from_a_file_and_from_a_field_agree(gpusolve, side):
    name, job = ("source_weights", "target_weights")[side - 1], list(ROOM)
    weights = np.random.default_rng(0).integers(0, 256, 6000, np.uint8)
    expected = gs.register(*ROOM[1:], **{name: weights.astype(float)}).T_target_source.tolist()
    assert expected != pose_of(gpusolve(*ROOM, "--json"))
    np.savetxt("weights.txt", weights)
    job[side] = "weighed.ply"
    write_cloud(job[side], CloudFile(read_cloud(ROOM[side]).points, {"intensity": weights}))
    for value in ("weights.txt", "intensity"):
        assert pose_of(gpusolve(*job, f"--{name.replace('_', '-')}={value}", "--json")) == expected
    assert pose_of(solve(gpusolve, job, f'{name} = "intensity"')) == expected


def test_align_takes_weights_from_the_field_of_either_cloud(gpusolve):
    weights = np.loadtxt("markers_weights.txt")
    expected = pose_of(solve(gpusolve, MARKERS, 'weights = "../markers_weights.txt"'))
    write_cloud(MARKERS[2], CloudFile(read_cloud(MARKERS[2]).points, {"w": weights}))
    assert pose_of(solve(gpusolve, MARKERS, 'weights = "w"')) == expected
    write_cloud(MARKERS[1], CloudFile(read_cloud(MARKERS[1]).points, {"w": weights + 1}))
    assert "differ in their field 'w'" in solve(gpusolve, MARKERS, 'weights = "w"').record["message"]


@pytest.mark.parametrize("suffix", [".ply", ".csv", ".xyz", ".npy"])
def test_a_planar_cloud_in_each_format(gpusolve, suffix):
    source = read_cloud(CORRIDOR[1]).points
    write_cloud(f"scan{suffix}", source)
    finished = gpusolve(
        "register", f"scan{suffix}", *CORRIDOR[2:], "--lock=x", "-o", f"moved{suffix}", "--json"
    )
    pose = np.array(pose_of(finished))
    assert pose.shape == np.shape(finished.record["covariance"]) == (3, 3)
    np.testing.assert_allclose(read_cloud(f"moved{suffix}").points, source @ pose[:2, :2].T + pose[:2, 2])


def test_real_planar_scans(gpusolve, data):
    scans = (data / f"scan_2d/2D_{name}.csv" for name in ("twoBoxes", "oneBox"))
    reference = data / "scan_2d/T_oneBox_twoBoxes.txt"
    pose = pose_of(gpusolve("register", *scans, "--init", reference, "--no-challenge", "--json"))
    np.testing.assert_allclose(pose, read_pose(reference), atol=0.02)


def test_the_runners_up_of_a_box_are_printed(gpusolve):
    outline, rng = rectangle((0, 0), (3, 2)), np.random.default_rng(0)
    sample = sampler([block(outline, 0, 1), lid(outline, 0)])
    write_cloud("a.ply", move(make_pose([1, 2, 0], 1), sample(rng, 4000).points))
    write_cloud("b.ply", sample(rng, 4000).points)
    record = gpusolve("register", "a.ply", "b.ply", "--init=global", "--json").record
    assert record["status"] == "ambiguous"
    lines = gpusolve("register", "a.ply", "b.ply", "--init=global").stdout.partition("runner-up 1")[2]
    assert [float(entry) for entry in lines.split()[:16]] == np.ravel(record["runners_up"][0]).tolist()


@pytest.mark.parametrize("name", ["rows.csv", "rows.ply", "rows.npy"])
def test_residuals_are_written_by_source_row(gpusolve, name):
    points = read_cloud(ROOM[1]).points
    points[7], points[9] = np.nan, (3, 2, 2)
    write_cloud("holed.ply", points)
    record = gpusolve("register", "holed.ply", ROOM[2], "--residuals", name, "--json").record
    result, written = gs.register("holed.ply", ROOM[2]), read_cloud(name)
    assert (record["residuals_output"], record["inlier_count"]) == (name, result.inliers.sum())
    np.testing.assert_allclose(written.points, result.apply(points), atol=1e-6)
    np.testing.assert_allclose(written.fields["residual"], result.residuals, rtol=1e-6)
    np.testing.assert_array_equal(written.fields["inlier"], result.inliers)
    assert not written.fields["inlier"][[7, 9]].any()


def test_a_failed_solve_writes_no_residuals(gpusolve):
    finished = gpusolve(*CORRIDOR, "--residuals=rows.csv", "--json")
    assert (finished.status, finished.record["residuals_output"]) == (1, None)
    assert not Path("rows.csv").exists()


PRIOR = "--prior=room_truth.txt"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*ROOM, "--lock=z,rol"), "Did you mean 'roll'"),
        ((*ROOM[:2], CORRIDOR[2]), "2D.*corridor_target.csv"),
        ((*ROOM, *CORRIDOR[3:]), "init.*4x4"),
        ((*CORRIDOR[:4], "room_truth.txt"), "init.*3x3"),
        ((*ROOM, PRIOR), "needs deviations"),
        ((*ROOM, "--prior-deviations=1,1,1,1,1,1"), "needs a pose"),
        ((*ROOM, PRIOR, "--prior-deviations=1,1,1,1,1,1", "--prior-covariance=c.txt"), "not both"),
        ((*ROOM, PRIOR, "--prior-deviations=1,1,-1,1,1,1"), "not be negative"),
        ((*ROOM, PRIOR, "--prior-deviations=1,1,1"), "deviations.*6 numbers"),
        ((*ROOM, "--source-weights=markers_weights.txt"), "weights.*6000"),
        (("register", "site_scan.ply", ROOM[2], "--source-weights=intensty"), "The fields are: intensity"),
        ((*ROOM, "--residuals=room_target.ply"), "--residuals .* is the input"),
        ((*ROOM, PRIOR, "--prior-deviations=1,1,1,1,1,1", "-o", "room_truth.txt"), "is the input"),
        ((*ROOM, "--residuals=a.ply", "--output=./a.ply"), "two names"),
        ((*ROOM, "--residuals=a.bin"), "cannot hold"),
        (("solve", "decay.toml", "--residuals=a.csv"), "this is a curve fit"),
        (("solve", "ramp.g2o", "--residuals=a.csv"), "applies to a problem file"),
    ],
)
def test_bad_input(gpusolve, problems, arguments, cause):
    if arguments[0] == "solve":
        arguments = ("solve", problems / arguments[1], *arguments[2:])
    finished = gpusolve(*arguments, "--json")
    assert finished.status == 2 and re.search(cause, finished.record["message"])
