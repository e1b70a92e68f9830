"""Cold starts, damaged caches and separate processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.process

ROOT = Path(__file__).parents[2]
ONE_KERNEL = """
import sys, torch, gpusolve as gs
x = torch.ones(5, device=sys.argv[1])
gs.kernels.dtdxpy(x, x + 1, x + 2)
print(x.tolist())
"""
ANSWER = str([13.0] * 5)
SAME_BITS = """
import hashlib, sys, numpy as np, torch, gpusolve as gs
from tests.scenes import room_pair
torch.set_num_threads(int(sys.argv[2]))
lattice = np.argwhere(np.ones((24, 24, 24))).astype(float)
shell = lattice[(lattice == 0).any(axis=1)]
if int(sys.argv[2]) == 2:  # leaves other contents in the workspaces
    gs.register(*room_pair(1, 17_000), device=sys.argv[1])
results = [
    gs.register(*room_pair(), device=sys.argv[1]).T_target_source,
    gs.register(shell + 0.5, shell, device=sys.argv[1]).T_target_source,
    gs.PointSet(lattice, device=sys.argv[1]).nearest(lattice + 0.5, 5)[1],
]
print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
"""


def start(program, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed.strip()


@pytest.fixture
def spy(tmp_path):
    """A C++ compiler that notes each build in the file `builds`, and first sleeps for $PAUSE."""
    path = tmp_path / "spy compiler"
    on_build = f'echo >> "{tmp_path}/builds"; sleep "${{PAUSE:-0}}"'
    path.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) {on_build};; esac\nexec c++ "$@"\n')
    path.chmod(0o755)
    return f"'{path}'"


def test_d3_twenty_processes_give_the_same_bits_on_any_number_of_threads(device):
    digests = [output(start(SAME_BITS, device, 1))]
    for threads in ([2, 3, 1, 5], [1, 2, 3, 4, 7], [2] * 5, [1] * 5):
        digests += map(
            output, [start(SAME_BITS, device, count, OMP_WAIT_POLICY="passive") for count in threads]
        )
    assert len(digests) == 20 and len(set(digests)) == 1


def test_d4_importing_does_no_cuda_work_so_a_forked_child_can(device):
    program = """
import os, sys, torch, gpusolve as gs
from tests.scenes import room_pair
[getattr(gs, name) for name in gs.__all__]
assert not torch.cuda.is_initialized() and "gpusolve.runtime.cuda" not in sys.modules
gs.register(*room_pair(), device="cpu")  # starts threads that the child will lack
if os.fork() == 0:
    source, target = room_pair(count=100_000)
    os._exit(7 * gs.register(source, gs.Cloud(target, device=sys.argv[1])).success)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output(start(program, device)) == "7"


def test_d4_a_child_forked_after_cuda_began_picks_the_cpu(cuda):
    program = """
import os, gpusolve as gs
from tests.scenes import room_pair
assert gs.register(*room_pair()).device != "cpu"
if os.fork() == 0:
    result = gs.register(*room_pair())
    os._exit(7 * (result.success and result.device == "cpu"))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output(start(program, cuda)) == "7"


def test_d5_eight_cold_starts_at_once_build_once(device, tmp_path, spy):
    processes = [start(ONE_KERNEL, device, GPUSOLVE_CACHE=tmp_path / "cache", CXX=spy) for _ in range(8)]
    assert [output(process) for process in processes] == [ANSWER] * 8
    assert len(list(tmp_path.glob("cache/*.module"))) == 1
    if device == "cpu":
        assert (tmp_path / "builds").read_text() == "\n"


def test_d5_a_build_killed_midway_blocks_nothing(tmp_path, spy):
    process = start(ONE_KERNEL, "cpu", GPUSOLVE_CACHE=tmp_path, CXX=spy, PAUSE=20, TMPDIR=tmp_path)
    while not (tmp_path / "builds").exists():
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert output(start(ONE_KERNEL, "cpu", GPUSOLVE_CACHE=tmp_path, CXX=spy)) == ANSWER


def test_d5_a_truncated_module_is_built_again(device, tmp_path):
    assert output(start(ONE_KERNEL, device, GPUSOLVE_CACHE=tmp_path)) == ANSWER
    (module,) = tmp_path.glob("*.module")
    half = module.stat().st_size // 2
    os.truncate(module, half)
    assert output(start(ONE_KERNEL, device, GPUSOLVE_CACHE=tmp_path)) == ANSWER
    assert module.stat().st_size > half


def test_d5_a_cache_that_cannot_be_written_is_done_without(device, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder inside a file
    assert output(start(ONE_KERNEL, device, GPUSOLVE_CACHE=tmp_path / "file" / "cache")) == ANSWER


def test_d5_without_a_compiler_the_gpu_is_used_or_the_error_says_what_to_install(device):
    program = """
import gpusolve as gs
from tests.scenes import room_pair
try:
    print(gs.register(*room_pair(count=300)).device)
except RuntimeError as error:
    print(error)
"""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    printed = output(start(program, CXX="no-such-compiler", **hidden))
    assert "Install g++" in printed if device == "cpu" else printed == "cuda:0"
