from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

import gpusolve as gs
from gpusolve.report.charts import histogram

UTM = np.array([512_300.0, 5_403_200, 310])
NAME = '<script>alert(1)</script> $x$ & 温度 "é".ply'


def terrain(count, seed):
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, 100, (2, count))
    return np.c_[x, y, 4 * np.sin(x / 9) * np.cos(y / 13) + random.normal(0, 0.01, count)] + UTM


def drawn(figure, colour):
    return np.concatenate([line.get_xydata() for line in figure.axes[0].lines if line.get_color() == colour])


@pytest.fixture(scope="module")
def solved():
    source, target = terrain(8000, 0) + np.array([0.8, -0.5, 0.6]), terrain(8000, 1)
    source[5] = np.nan
    return gs.register(source, target, device="cpu"), source, target


def test_the_page_leads_with_the_verdict_and_keeps_names_as_text(solved, page_of):
    result, source, target = solved
    report = gs.report.registration(result, torch.from_numpy(source), target, names=(NAME, "b\udcff.ply"))
    assert list(report.figures) == ["before", "after", "residuals", "histogram", "weak_directions", "history"]
    page = page_of(report)
    assert page.body.startswith("✓ Success") and NAME in page.body
    assert all(repr(entry) in page.body for entry in result.T_target_source.ravel().tolist())
    for name, points in (("before", source), ("after", result.apply(source))):
        shown = drawn(report.figures[name], gs.report.charts.ORANGE)
        np.testing.assert_allclose(np.sort(shown, 0), np.sort(points[:, :2], 0)[:-1], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(report.figures["history"].axes[0].lines[0].get_ydata(), result.history)


@pytest.mark.parametrize(("value", "colour"), [(1.0, (215, 25, 28)), (np.inf, (74, 79, 87))])
def test_one_large_residual_among_a_million_is_seen_where_it_lies(solved, value, colour):
    source = terrain(1_000_000, 2)
    residuals = np.abs(np.random.default_rng(0).normal(0, 0.01, len(source))).astype(np.float32)
    residuals[123_457] = value
    result = replace(solved[0], T_target_source=np.eye(4), _signed_residuals=residuals)
    figure = gs.report.registration(result, source, solved[2]).figures["residuals"]
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    x, y = figure.axes[0].transData.transform(source[123_457, :2]).astype(int)
    near = np.asarray(canvas.buffer_rgba())[::-1][y - 3 : y + 4, x - 3 : x + 4, :3].astype(int)
    assert 1 <= (np.abs(near - colour).max(axis=2) < 3).sum() < 25


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.sampled_from([np.nan, np.inf]), max_size=50))
def test_the_histogram_counts_every_finite_value(values):
    bars = histogram(np.float32(values), "residual", "points").figure.axes[0].patches
    assert sum(bar.get_height() for bar in bars) == np.isfinite(values).sum()


def test_a_corridor_shows_its_weak_direction(page_of):
    random = np.random.default_rng(0)
    source, target = (
        np.c_[random.uniform(-10, 10, 600), random.choice([-1, 1], 600) + random.normal(0, 0.005, 600)]
        for _ in range(2)
    )
    report = gs.report.registration(gs.register(source, target), gs.Cloud(source), target)
    page = page_of(report)
    assert page.body.startswith("✗ Failure: degenerate") and "1: mostly x" in page.body
    arrows = report.figures["weak_directions"].axes[0].collections[0]
    assert np.abs(arrows.V).max() < 0.01 * np.abs(arrows.U).min()


def test_clouds_that_never_met_have_a_page(solved, page_of):
    source, target = solved[1] - UTM, solved[2]
    result = gs.register(source, target, init=np.eye(4), max_distance=1, challenge=False)
    page = page_of(gs.report.registration(result, source, target, np.eye(4)))
    assert "Failure: no correspondences" in page.body and "so each is a dot" in page.body


def test_matched_markers_with_a_scale(page_of):
    source = np.random.default_rng(0).normal(size=(4, 3))
    result = gs.align(source, 2 * source + 1, scale=True)
    assert "4 of 4" in page_of(gs.report.registration(result, source, 2 * source + 1)).body


def test_a_mesh_is_drawn_as_its_surface_and_deviations_keep_their_sign(solved):
    result, source, _ = solved
    corners = np.array([[0, 0, 0], [100, 0, 0], [100, 100, 0], [0, 100, 0]]) + UTM
    target = gs.io.CloudFile(corners, elements={"face": {"vertex_indices": np.array([[0, 1, 2, 3]])}})
    deviations = np.full(len(source), 0.01)
    deviations[9] = -3
    figures = gs.report.registration(replace(result, deviations=deviations), source, target).figures
    assert len(drawn(figures["after"], gs.report.charts.BLUE)) > 10_000
    assert figures["residuals"].axes[0].images[0].get_array().min() == -3


def test_other_clouds_than_the_results_are_refused(solved):
    result, source, target = solved
    with pytest.raises(ValueError, match=r"source of shape \(8000, 3\), not \(10, 3\)"):
        gs.report.registration(result, source[:10], target)
    with pytest.raises(ValueError, match="target is 2D"):
        gs.report.registration(result, source, target[:, :2])
    with pytest.raises(ValueError, match="batch"):
        gs.report.registration(gs.align(source[None, 6:], source[None, 6:]), source, source)
