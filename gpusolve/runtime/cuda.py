"""The GPU target, on the CUDA driver. Work goes to torch's current stream of the device."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from cuda.bindings import driver

from gpusolve.runtime.nvrtc import CudaCompiler
from gpusolve.runtime.target import Launch

_MOST_BLOCKS = 2**31 - 1
_LEAST_WAVES_TO_CROWD = 16
_FIRST_TO_LAUNCH_EARLY = (9, 0)  # a compute capability, as in take_turn in csrc/runtime/cuda.h
_add_edges = getattr(driver, "cuGraphAddDependencies_v2", driver.cuGraphAddDependencies)  # CUDA 12 or 13


def _checked(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    result = function(*arguments)
    if result[0]:
        if result[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            torch.cuda.empty_cache()  # the driver cannot use what torch keeps for later
            result = function(*arguments)
        if result[0]:
            raise RuntimeError(f"The CUDA driver reported {result[0].name}.")
    return result[-1]


def _grid(arguments: Any) -> int:
    if (total := arguments.blocks_ * arguments.items_) <= _MOST_BLOCKS:
        return total
    arguments.blocks_ = _MOST_BLOCKS // arguments.items_
    return _grid(arguments)


class _Lifetime:
    """An object of the driver is freed when this is dropped."""


class _Function(driver.CUfunction):
    """An entry point that keeps its module loaded."""

    keeps: _Lifetime


class _Diversion(threading.local):
    """A thread's second stream, and its handle while launches go there."""

    stream: torch.cuda.Stream | None = None
    handle: int | None = None
    event: Any = None
    lifetime: _Lifetime | None = None


class CudaTarget:
    is_asynchronous = True

    def __init__(self, index: int) -> None:
        torch.cuda.init()
        self._index, self._diversion = index, _Diversion()
        self._width = torch.cuda.get_device_properties(index).multi_processor_count
        self._capability = torch.cuda.get_device_capability(index)
        self._context = _checked(driver.cuDevicePrimaryCtxRetain, _checked(driver.cuDeviceGet, index))
        self._context_address = int(self._context)

    def _call(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        """Call the driver on this device, whichever one the calling thread has selected, if any."""
        if int(driver.cuCtxGetCurrent()[1]) == self._context_address:
            return _checked(function, *arguments)
        driver.cuCtxPushCurrent(self._context)
        try:
            return _checked(function, *arguments)
        finally:
            driver.cuCtxPopCurrent()

    def _stream(self) -> int:
        # The public torch.cuda.current_stream builds an object, which takes as long as a launch.
        return self._diversion.handle or torch._C._cuda_getCurrentRawStream(self._index)

    def compiler(self) -> CudaCompiler:
        return CudaCompiler("sm_{}{}".format(*self._capability))

    def width(self) -> int:
        return self._width

    def load(self, binary: Path, names: Sequence[str]) -> list[Any]:
        module = self._call(driver.cuModuleLoadData, binary.read_bytes())

        def find(name: str) -> _Function:
            function = _Function(int(self._call(driver.cuModuleGetFunction, module, name.encode())))
            function.keeps = lifetime
            return function

        weakref.finalize(lifetime := _Lifetime(), self._unload, module).atexit = False
        return [find(name) for name in names]

    def _unload(self, module: Any) -> None:
        self._call(driver.cuCtxSynchronize)  # its kernels may still be queued
        self._call(driver.cuModuleUnload, module)

    def launch(self, function: Any, block_size: int, arguments: Any) -> None:
        parameters = ctypes.c_void_p(ctypes.addressof(arguments))
        shape = (_grid(arguments), 1, 1, block_size, 1, 1)
        self._call(
            driver.cuLaunchKernel, function, *shape, 0, self._stream(), ctypes.addressof(parameters), 0
        )

    def launch_together(self, function: Any, block_size: int, arguments: Any) -> None:
        parameters = ctypes.c_void_p(ctypes.addressof(arguments))
        most = self._width  # more blocks make each barrier slower, which only long stages repay
        if arguments.blocks_ >= _LEAST_WAVES_TO_CROWD * self._width:
            most *= self._call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, block_size, 0)
        arguments.blocks_ = min(arguments.blocks_, most)
        shape = (arguments.blocks_, 1, 1, block_size, 1, 1)
        self._call(
            driver.cuLaunchCooperativeKernel,
            function,
            *shape,
            0,
            self._stream(),
            ctypes.addressof(parameters),
        )

    def bundle(self, launches: Sequence[Launch], are_brief: bool) -> Callable[[], None]:
        # The graph is built node by node. Stream capture would fail if another thread synchronised
        # the device meanwhile.
        graph = self._call(driver.cuGraphCreate, 0)
        try:
            nodes, edge = [self._add_node(graph, launch) for launch in launches], driver.CUgraphEdgeData()
            if are_brief and self._capability >= _FIRST_TO_LAUNCH_EARLY:
                edge.from_port = driver.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
                edge.type = driver.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
            for earlier, later in pairwise(nodes):
                self._call(_add_edges, graph, [earlier], [later], [edge], 1)
            executable = self._call(driver.cuGraphInstantiate, graph, 0)
        finally:
            driver.cuGraphDestroy(graph)

        def run() -> None:
            self._call(driver.cuGraphLaunch, executable, self._stream())

        weakref.finalize(run, driver.cuGraphExecDestroy, executable).atexit = False
        return run

    def _add_node(self, graph: Any, launch: Launch) -> Any:
        parameters = ctypes.c_void_p(ctypes.addressof(launch.arguments))
        node = driver.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = launch.function, ctypes.addressof(parameters)
        node.gridDimX, node.gridDimY, node.gridDimZ = _grid(launch.arguments), 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = launch.block_size, 1, 1
        return self._call(driver.cuGraphAddKernelNode, graph, [], 0, node)

    def fork(self, launch_all: Callable[[], None]) -> None:
        diversion, main = self._diversion, self._stream()
        if diversion.stream is None:
            diversion.event = self._call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
            diversion.lifetime = _Lifetime()
            weakref.finalize(diversion.lifetime, driver.cuEventDestroy, diversion.event).atexit = False
            diversion.stream = torch.cuda.Stream(self._index)
        side = diversion.stream.cuda_stream
        self._order(main, side)
        try:
            diversion.handle = side
            launch_all()
        finally:
            diversion.handle = None

    def join(self) -> None:
        if self._diversion.stream is not None:
            self._order(self._diversion.stream.cuda_stream, self._stream())

    def _order(self, first: int, then: int) -> None:
        """Make one stream wait for what another has queued so far."""
        self._call(driver.cuEventRecord, self._diversion.event, first)
        self._call(driver.cuStreamWaitEvent, then, self._diversion.event, 0)

    def wait(self) -> None:
        self._call(driver.cuStreamSynchronize, self._stream())

    def clear(self, to: int, size: int) -> None:
        self._call(driver.cuMemsetD8Async, to, 0, size, self._stream())

    def write(self, to: int, source: int, size: int) -> None:
        # From pageable memory the driver takes its own copy before it returns.
        self._call(driver.cuMemcpyHtoDAsync, to, source, size, self._stream())

    def read(self, to: int, source: int, size: int) -> None:
        self._call(driver.cuMemcpyDtoHAsync, to, source, size, self._stream())
        self.wait()
