import gpusolve as gs
from tests import graphs


def test_the_search_reports_progress_and_keeps_to_the_time_limit(device, capsys):
    arrays = graphs.ring(false_closures=20).arrays
    result = gs.solve_pose_graph(*arrays, robust=True, max_time=0, progress=True, device=device)
    assert result.status == "max_time"
    assert 0 < capsys.readouterr().err.count("robust search") < 5
