"""A problem file of each kind, with small data, and the command that solves it."""

import numpy as np

from gpusolve.cli.file_kinds import solve_file
from gpusolve.io import CloudFile, write_cloud
from tests.scenes import room_pair

_POSE = "[[1, 0, 0, 0.05], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]"
_SOLVER = 'loss = "cauchy"\nloss_scale = 0.05\nmax_iterations = 20\ndevice = "cpu"\n'
PROBLEMS = {
    "register.toml": f"""kind = "register"
source = "a.ply"
target = "b.ply"
[options]
init = {_POSE}
voxel_size = 0.1
max_distance = 0.5
seed = 1
challenge = false
where = ["mark>0"]
source_weights = "mark"
lock = ["roll"]
{_SOLVER}[options.prior]
pose = {_POSE}
deviations = [0.5, 0.5, inf, 1, 1, 1]
""",
    "align.toml": f"""kind = "align"
source = "rows.csv"
target = "rows.csv"
columns = ["x", "y", "z"]
decimal = "."
[options]
weights = [1, 2, 0.5, 1, 1]
prior = [{_POSE}, [1, 1, 1, 1, 1, 1]]
{_SOLVER}""",
    "many.toml": f"""kind = "register_many"
scans = ["a.ply", "b.ply"]
[options]
anchor = 1
pairs = [[0, "b"]]
refine = false
voxel_size = 0.1
init = {{ a = {_POSE}, "b.ply" = {_POSE} }}
{_SOLVER}""",
    "fit.toml": """kind = "curve_fit"
data = "curve.csv"
formula = "a * exp(-b * t) + where(t < 2, max(c, -1e1), c) ^ 2 - `time (s)` / 50"
y = "counts"
sigma = "sqrt(counts)"
[columns]
t = "time (s)"
[parameters]
a = 5
b = { start = 0.5, lower = 0, upper = 10 }
c = { start = 1, fixed = false }
[options]
loss = "huber"
f_scale = 2
x_scale = [1, 1, 1]
ftol = 1e-8
diff_step = 1e-6
max_nfev = 50
nan_policy = "omit"
""",
}
CURVE = 'Run 7\ntime (s),counts,note\ns,-,\n0,9.1,a\n1,4.0,"b, c"\n2,2.1,\n3,1.4,\n4,1.1,\n5,NA,\n'


def write_data(folder):
    for name, points in zip("ab", room_pair(count=600), strict=True):
        write_cloud(folder / f"{name}.ply", CloudFile(points, {"mark": np.ones(600)}))
    write_cloud(folder / "rows.csv", points[:5])
    (folder / "curve.csv").write_text(CURVE)
    (folder / "fit.toml").write_text(PROBLEMS["fit.toml"])


def solve(path):
    """Below the handler that turns errors into an exit status. A curve's data go with fit.toml."""
    problem = path.with_name("fit.toml") if path.name == "curve.csv" else path
    return solve_file(problem, {})
