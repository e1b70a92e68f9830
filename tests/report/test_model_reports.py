import numpy as np
import pytest
import torch

import gpusolve as gs

NAME = "<script>$\\bad{$ & 温度"


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def samples(count):
    t = np.linspace(0, 5, count)
    return t, decay(t, 3, 0.4) + np.random.default_rng(0).normal(0, 0.05, count)


@pytest.mark.parametrize(("count", "derivatives"), [(30, "differences"), (300_000, "traced")])
def test_a_fits_history_is_true_and_changes_nothing(count, derivatives):
    t, y = samples(count)
    found, _, details, *_ = gs.curve_fit(decay, t, y, full_output=True, history=True, device="cpu")
    assert details["derivatives"] == derivatives
    np.testing.assert_array_equal(found, gs.curve_fit(decay, t, y, device="cpu")[0])
    second = gs.optimize.fit_curve(decay, t, y, max_nfev=2, method="lm", device="cpu")
    costs = [np.square(decay(t, *x) - y).sum() / 2 for x in ((1, 1), second.x, found)]
    np.testing.assert_allclose(details["history"][[0, second.nit, -1]], costs, rtol=1e-9)


def test_a_fit_shows_its_curve_and_keeps_names_as_text(page_of):
    t, y = samples(12)
    result = gs.curve_fit(decay, t, y, sigma=0.05, full_output=True, history=True)
    report = gs.report.fit(decay, t, y, result, 0.05, x_names=["$\\bad{$"], y_name=NAME)
    page = page_of(report)
    assert NAME in page.body and "rate" in page.body
    axes = report.figures["curve"].axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("$\\bad{$", "y")
    x, curve = axes.lines[-1].get_data()
    assert len(x) > 500
    np.testing.assert_allclose(curve, decay(x, *result[0]))
    residuals = report.figures["residuals"].axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(residuals, (y - decay(t, *result[0])) / 0.05)


def test_a_model_of_the_whole_series_is_drawn_at_its_samples():
    def running(t, gain):
        return gain * np.cumsum(t[::-1])

    t, y = samples(12)
    figures = gs.report.fit(running, t, y, gs.curve_fit(running, t, y)).figures
    np.testing.assert_array_equal(figures["curve"].axes[0].lines[-1].get_xdata(), t)


def test_a_fit_of_two_variables_in_tensors_warns_of_what_is_undetermined():
    def plane(x, a, b, unused):
        return a * x[0] + b * x[1]

    x = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 50)))
    y = x[0] - x[1] + 0.01 * x[0] ** 2
    with pytest.warns(match="Covariance"):
        report = gs.report.fit(plane, x, y, gs.curve_fit(plane, x, y))
    assert {"curve", "residuals_0", "residuals_1"} <= report.figures.keys()
    assert report.verdict.caution == "The data do not determine unused."


def test_a_fixed_parameter_takes_no_degree_of_freedom():
    t, y = samples(5)
    result = gs.curve_fit(decay, t, y, [1, 0.4], 0.05, bounds=([0, 0.4], [9, 0.4]))
    shown = gs.report.fit(decay, t, y, result, 0.05).highlights["Reduced χ²"]
    assert float(shown) == pytest.approx(np.square((decay(t, *result[0]) - y) / 0.05).sum() / 4, rel=1e-3)


def test_an_outlier_among_many_samples_is_drawn():
    t, y = samples(200_000)
    y[77_777] = 9
    figures = gs.report.fit(decay, t, y, (np.array([3, 0.4]), np.eye(2))).figures
    assert figures["curve"].axes[0].lines[0].get_ydata().max() == 9


def test_a_graphs_parts_are_drawn_apart_and_its_rejected_edges_in_red(page_of):
    edges = np.array([*((i, i + 1) for i in range(9) if i != 5), (0, 2), (1, 5)])
    measurements = np.array([[1.0, 0, 0]] * 8 + [[2, 0, 0], [-9, 7, 2]])
    solution = gs.solve_pose_graph(None, edges, measurements, 100 * np.eye(3), robust=True)
    report = gs.report.graph(solution, torch.from_numpy(edges), ids=np.arange(10) + 700, name=NAME)
    assert list(report.figures) == ["trajectory", "trajectory_part_1", "history"]
    for name, rows in (("trajectory", slice(6)), ("trajectory_part_1", slice(6, 10))):
        path = report.figures[name].axes[0].lines[0].get_xydata()
        np.testing.assert_array_equal(path[np.isfinite(path[:, 0])], solution.poses[rows, :2])
    red = report.figures["trajectory"].axes[0].collections[-1].get_segments()
    np.testing.assert_array_equal(red, [solution.poses[[1, 5], :2]])
    body = page_of(report).body
    assert body.startswith("Success, with a caution") and NAME in body and "9\n701\n705" in body


def test_a_merge_never_draws_two_parts_as_one_map(request, tmp_path, page_of):
    folder = request.config.rootpath / "problems/data"
    scans = [*sorted((folder / "quarry").iterdir())[:4], tmp_path / "<b>&$x$.ply"]
    scans[-1].write_text("not a cloud")
    rough = gs.io.read_trajectory(folder / "quarry_rough.tum").poses[:5]
    rough[2:, 0, 3] += 1000
    result = gs.register_many(scans, init=rough)
    report = gs.report.merge(result)
    for name, shown in (("scans", ["0", "1"]), ("scans_part_1", ["2", "3"])):
        assert [each.get_text() for each in report.figures[name].legends[0].texts] == shown
    body = page_of(report).body
    assert body.startswith("✗ Failure") and "<b>&$x$.ply" in body and "not placed: in part 1" in body


def test_a_bundles_errors_by_camera_add_up_to_its_rmse(request):
    given = gs.io.read_bal(request.config.rootpath / "problems/statue.bal")
    seen = given.camera_index, given.point_index, given.pixels
    solution = gs.bundle_adjust(given.cameras, given.points, *seen)
    by_camera = gs.report.bundle(solution, *seen).figures["cameras"].axes[0].lines[0].get_ydata()
    assert np.average(by_camera**2, weights=np.bincount(seen[0])) == pytest.approx(solution.rmse**2)
