"""When memory runs out, the error says what to reduce, nothing stays held, and the next call works."""

import gc
import os
import re
import sys
import traceback
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

import gpusolve as gs
from gpusolve.registration import pool
from gpusolve.runtime import BuildError, if_out_of_memory, load, shortage
from tests.scenes import room_pair
from tests.soak.kinds import KINDS, Draw
from tests.soak.mix import digest

FULL = "CUDA out of memory. Tried to allocate 2.00 MiB."
ALLOCATING = [name for name, kind in KINDS.items() if kind.advice]


class Allocations(TorchDispatchMode):
    """Notes the memory that torch gives to public calls, until the allocation number `failing`."""

    def __init__(self, failing=None, error=torch.OutOfMemoryError):
        super().__init__()
        self.failing, self.error, self.made = failing, error, []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        is_new = isinstance(result, torch.Tensor) and not (operation.is_view or operation._schema.is_mutable)
        if is_new and shortage.__file__ in files:
            if self.failing is not None and len(self.made) >= self.failing:
                raise self.error(FULL)
            self.made.append((operation, StorageWeakRef(result.untyped_storage())))
        return result


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


def fresh_call(shared, name):
    pool.clear()
    return KINDS[name].make(Draw(shared, 1, is_bad=False))


@pytest.mark.parametrize("name", ALLOCATING)
def test_an_allocation_fails_anywhere_in_the_call(shared, name):
    expected, call = digest(fresh_call(shared, name)()), fresh_call(shared, name)
    with Allocations() as counted:
        call()
    assert counted.made
    for failing in np.unique(np.linspace(0, len(counted.made) - 1, 3, dtype=int)):
        call = fresh_call(shared, name)
        with pytest.raises(gs.OutOfMemoryError) as raised, Allocations(failing) as failed:
            call()
        assert re.match(f"The GPU is out of memory. [^.]*({KINDS[name].advice})", str(raised.value))
        assert raised.value.__context__ is None and not pool._idle
        assert digest(call()) == expected, f"after allocation {failing} of {len(counted.made)}"
        del call, raised
        gc.collect()
        assert [operation for operation, storage in failed.made if not storage.expired()] == []


@pytest.mark.parametrize("name", ALLOCATING)
def test_d7_a_call_that_is_interrupted_halfway_can_be_made_again(shared, name):
    with Allocations() as counted:
        expected = digest(fresh_call(shared, name)())
    with pytest.raises(KeyboardInterrupt), Allocations(len(counted.made) // 2, KeyboardInterrupt):
        (call := fresh_call(shared, name))()
    assert digest(call()) == expected


@pytest.mark.parametrize(
    ("error", "place"),
    [
        (torch.OutOfMemoryError(FULL), "GPU"),
        (RuntimeError("The CUDA driver reported CUDA_ERROR_OUT_OF_MEMORY."), "GPU"),
        (
            torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors might be reported later"),
            "GPU",
        ),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "GPU"),
        (MemoryError(), "host"),
    ],
)
def test_the_outermost_call_advises_and_its_error_holds_no_memory(error, place):
    held = []

    @if_out_of_memory("Inner advice.")
    def inner():
        tensor = torch.ones(3)
        held.append(StorageWeakRef(tensor.untyped_storage()))
        raise type(error)(*error.args)

    with pytest.raises(gs.OutOfMemoryError, match=f"^The {place} is out of memory. Outer advice.") as raised:
        if_out_of_memory("Outer advice.")(inner)()
    assert held[0].expired() and "Inner" not in str(raised.value)
    assert isinstance(raised.value, torch.OutOfMemoryError) and isinstance(raised.value, MemoryError)


def test_a_fit_whose_function_runs_out():
    def huge(*_):
        return np.empty(1 << 58)

    with pytest.raises(gs.OutOfMemoryError, match="fewer samples"):
        gs.curve_fit(huge, [0, 1], [0, 1], [1.0])
    with pytest.raises(gs.OutOfMemoryError, match="fewer residuals"):
        gs.least_squares(huge, [1.0])


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_the_hosts_allocators_are_understood(allocate):
    with pytest.raises(gs.OutOfMemoryError, match=r"^The host is out of memory. Ask for less.\n.*allocate"):
        if_out_of_memory("Ask for less.")(allocate)(1 << 58)


@pytest.mark.parametrize("error", [RuntimeError("CUDA_ERROR_LAUNCH_FAILED"), BuildError("std::bad_alloc")])
def test_other_errors_pass(error):
    def fail():
        raise error

    with pytest.raises(RuntimeError) as raised:
        if_out_of_memory("Advice.")(fail)()
    assert raised.value is error


@contextmanager
def room_for(size):
    pool.clear(), gc.collect(), torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + size) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


LARGE_CALLS = {
    "register": (lambda a, b: gs.register(a, b, voxel_size=0, device="cuda"), "voxel_size"),
    "Cloud": (lambda a, b: len(gs.Cloud(a, voxel_size=0, device="cuda")), "voxel_size"),
    "register_batch": (lambda a, b: gs.register_batch([a], [b], voxel_size=0, device="cuda"), "fewer pairs"),
    "nearest": (lambda a, b: gs.PointSet(b[:2000], device="cuda").nearest(a, 30), "smaller k"),
}


@pytest.mark.skipif("PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ, reason="only torch's cache sets a limit")
@pytest.mark.parametrize("name", LARGE_CALLS)
def test_a_full_gpu(cuda, name):
    (call, advice), pair = LARGE_CALLS[name], room_pair(count=1_000_000)
    small = [points[:3000] for points in pair]
    expected = digest(call(*small))
    with room_for(64 << 20):
        before = torch.cuda.memory_allocated()
        with pytest.raises(gs.OutOfMemoryError, match=f"^The GPU is out of memory. .*{advice}"):
            call(*pair)
        assert torch.cuda.memory_allocated() <= before
        assert digest(call(*small)) == expected


@pytest.mark.parametrize("function", ["cuLaunchKernel", "cuModuleLoadData", "cuGraphInstantiate"])
def test_the_driver_runs_out(cuda, monkeypatch, function):
    """Once is cured by emptying torch's cache."""
    from cuda.bindings import driver

    pair, works, refusals = room_pair(count=3000), getattr(driver, function), [0]

    def refuse(*arguments):
        refusals[0] -= 1
        return (driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None) if refusals[0] >= 0 else works(*arguments)

    def from_cold(failures):
        refusals[0] = failures
        pool.clear(), load.cache_clear()
        return [digest(gs.register(*pair, device=cuda)) for _ in range(3)]

    expected = from_cold(0)
    monkeypatch.setattr(driver, function, refuse)
    with pytest.raises(gs.OutOfMemoryError, match=r"^The GPU is out of memory. .*voxel_size"):
        from_cold(2)
    assert from_cold(1) == expected
