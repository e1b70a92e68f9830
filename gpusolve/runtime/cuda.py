"""The GPU target, on the CUDA driver. Work goes to torch's current stream of the device."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from cuda.bindings import driver

from gpusolve.runtime.nvrtc import CudaCompiler
from gpusolve.runtime.target import Launch

_MOST_BLOCKS = 2**31 - 1


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(f"The CUDA driver reported {result[0].name}.")
    return result[-1]


def _grid(arguments: Any) -> int:
    arguments.blocks_ = min(arguments.blocks_, _MOST_BLOCKS // arguments.items_)
    return arguments.blocks_ * arguments.items_


class CudaTarget:
    def __init__(self, index: int) -> None:
        torch.cuda.init()
        self._index = index
        self._width = torch.cuda.get_device_properties(index).multi_processor_count
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))
        self._context_address = int(self._context)

    def _call(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        """Call the driver on this device, whichever one the calling thread has selected, if any."""
        if int(driver.cuCtxGetCurrent()[1]) == self._context_address:
            return _checked(function(*arguments))
        driver.cuCtxPushCurrent(self._context)
        try:
            return _checked(function(*arguments))
        finally:
            driver.cuCtxPopCurrent()

    def _stream(self) -> int:
        # The public torch.cuda.current_stream builds an object, which takes as long as a launch.
        return torch._C._cuda_getCurrentRawStream(self._index)

    def compiler(self) -> CudaCompiler:
        return CudaCompiler("sm_{}{}".format(*torch.cuda.get_device_capability(self._index)))

    def width(self) -> int:
        return self._width

    def load(self, binary: Path, names: Sequence[str]) -> list[Any]:
        module = self._call(driver.cuModuleLoadData, binary.read_bytes())
        return [self._call(driver.cuModuleGetFunction, module, name.encode()) for name in names]

    def launch(self, launch: Launch) -> None:
        function, block_size, arguments = launch
        parameters = ctypes.c_void_p(ctypes.addressof(arguments))
        shape = (_grid(arguments), 1, 1, block_size, 1, 1)
        self._call(
            driver.cuLaunchKernel, function, *shape, 0, self._stream(), ctypes.addressof(parameters), 0
        )

    def bundle(self, launches: Sequence[Launch]) -> Callable[[], None]:
        # The graph is built node by node. Stream capture would fail if another thread synchronised
        # the device meanwhile.
        graph = self._call(driver.cuGraphCreate, 0)
        try:
            previous: list[Any] = []
            for function, block_size, arguments in launches:
                parameters = ctypes.c_void_p(ctypes.addressof(arguments))
                node = driver.CUDA_KERNEL_NODE_PARAMS()
                node.func, node.kernelParams = function, ctypes.addressof(parameters)
                node.gridDimX, node.gridDimY, node.gridDimZ = _grid(arguments), 1, 1
                node.blockDimX, node.blockDimY, node.blockDimZ = block_size, 1, 1
                previous = [self._call(driver.cuGraphAddKernelNode, graph, previous, len(previous), node)]
            executable = self._call(driver.cuGraphInstantiate, graph, 0)
        finally:
            driver.cuGraphDestroy(graph)

        def run() -> None:
            self._call(driver.cuGraphLaunch, executable, self._stream())

        weakref.finalize(run, driver.cuGraphExecDestroy, executable).atexit = False
        return run

    def wait(self) -> None:
        self._call(driver.cuStreamSynchronize, self._stream())

    def write(self, to: int, source: int, size: int) -> None:
        # From pageable memory the driver takes its own copy before it returns.
        self._call(driver.cuMemcpyHtoDAsync, to, source, size, self._stream())

    def read(self, to: int, source: int, size: int) -> None:
        self._call(driver.cuMemcpyDtoHAsync, to, source, size, self._stream())
        self.wait()
