"""Compiled kernels as Python functions, and the replay of launch sequences."""

import ctypes
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import torch

from gpusolve.runtime.devices import target_for
from gpusolve.runtime.sources import POINTER, Declaration, declarations, fields_of
from gpusolve.runtime.target import Launch, Target, build

C_TYPES = {torch.float32: "float", torch.float64: "double"}
_MOST_MODULES = 512  # each new residual brings one, as does each new value in its closure


class _Recorder(threading.local):
    launches: list[Launch | Callable[[], Any]] | None = None
    seconds_building = 0.0


_recorder = _Recorder()


class Kernel:
    """Call as `kernel(work, *arguments, items=1)`, with the arguments that follow `block` in C++.

    `work` is the number of elements of each item, or a bound on it, and sets the number of blocks.
    A pointer is a tensor on the module's device, an address, or 0.
    """

    def __init__(
        self, target: Target, functions: Callable[[], dict[str, Any]], declaration: Declaration
    ) -> None:
        fields = fields_of(["Index blocks_", "Index items_", *declaration.parameters])
        self._pack = type(declaration.name, (ctypes.Structure,), {"_fields_": fields})
        self._arity = len(fields)
        self._pointers = [at for at, (_, kind) in enumerate(fields) if kind is POINTER]
        self._target, self._functions, self.block_size = target, functions, declaration.block_size

    @cached_property
    def _function(self) -> Any:
        return self._functions()[self._pack.__name__]

    def on_blocks(self, blocks: int, *arguments: Any, items: int = 1) -> None:
        """For a kernel that works in tiles: the same call, with the number of tiles in place of `work`."""
        self(blocks * self.block_size, *arguments, items=items)

    def on_long(self, work: int, length: int, *arguments: Any) -> None:
        """For elements that each take as long as `length` usual ones. A CPU gives them more threads."""
        self(work * (1 if self._target.is_asynchronous else min(length, self.block_size)), *arguments)

    def together(self, work: int, *arguments: Any) -> None:
        """For a kernel whose blocks form a Grid. It cannot be part of a Replay."""
        assert _recorder.launches is None
        self._target.launch_together(self._function, self.block_size, self._packed(work or 1, 1, arguments))

    def bound(self, *arguments: Any) -> Callable[[], None]:
        """On the CPU: a launch of one block with these arguments, which costs no more than a C call."""
        assert not self._target.is_asynchronous
        return partial(self._function, ctypes.byref(self._packed(1, 1, arguments)), 1, False)

    def __call__(self, work: int, *arguments: Any, items: int = 1) -> None:
        if not (work and items):
            return
        packed = self._packed(work, items, arguments)
        if _recorder.launches is None:
            self._target.launch(self._function, self.block_size, packed)
        else:
            _recorder.launches.append(Launch(self._function, self.block_size, packed, arguments))

    def _packed(self, work: int, items: int, arguments: tuple[Any, ...]) -> Any:
        values: list[Any] = [-(-work // self.block_size), items, *arguments]
        assert len(values) == self._arity, f"wrong number of arguments for {self._pack.__name__}"
        for at in self._pointers:
            if type(values[at]) is not int:
                values[at] = values[at].data_ptr()
        return self._pack(*values)


def in_order(call: Callable[[], Any]) -> None:
    """Call it now; or, while a Replay is being made, each time that the Replay comes to this place."""
    if _recorder.launches is None:
        call()
    else:
        _recorder.launches.append(call)


def seconds_spent_building() -> float:
    """How long this thread has waited for modules to be compiled and loaded, in all."""
    return _recorder.seconds_building


@lru_cache(_MOST_MODULES)
def load(header: str, device: torch.device, **parameters: str | int | torch.dtype) -> SimpleNamespace:
    """The kernels of a header in `csrc/`, by name. Each parameter is a macro; a dtype names its C type.

    A thread fills the disk cache until the first launch needs it, so modules that are loaded together
    compile together.
    """
    target, kernels = target_for(device), declarations(header)
    macros = {name: C_TYPES[v] if isinstance(v, torch.dtype) else v for name, v in parameters.items()}
    build_module = partial(build, target.compiler(), header, macros)

    def build_ahead() -> None:
        with suppress(Exception):  # the launch builds again, and raises
            build_module()

    builder = threading.Thread(target=build_ahead, name="gpusolve-build")
    builder.start()

    @cache
    def functions() -> dict[str, Any]:
        start = time.perf_counter()
        builder.join()
        loaded = target.load(build_module(), [f"launch_{kernel.name}" for kernel in kernels])
        _recorder.seconds_building += time.perf_counter() - start
        return {kernel.name: function for kernel, function in zip(kernels, loaded, strict=True)}

    return SimpleNamespace(**{kernel.name: Kernel(target, functions, kernel) for kernel in kernels})


class Replay:
    """Repeats the launches that a function makes; after `plain_runs` times, as a CUDA graph on the GPU.

    The function runs once, when the object is made, with its launches noted and not run. So it may only
    launch kernels, or use `in_order`, which rules out a graph. Sizes and settings that change between
    replays belong in device memory. For `are_brief`, see `Target.bundle`.
    """

    def __init__(
        self,
        device: torch.device,
        launch_all: Callable[[], None],
        plain_runs: int = 1,
        are_brief: bool = False,
    ) -> None:
        self._target = target_for(device)
        self._launches: list[Any] = []
        self._bundle: Callable[[], None] | None = None
        self._plain_runs, self._are_brief = plain_runs, are_brief
        outer, _recorder.launches = _recorder.launches, self._launches
        try:
            launch_all()
        finally:
            _recorder.launches = outer
        self._has_calls = any(map(callable, self._launches))

    def __call__(self) -> None:
        if _recorder.launches is not None:
            _recorder.launches += self._launches
            return
        if self._plain_runs > 0 or self._has_calls:
            self._plain_runs -= 1
            for launch in self._launches:
                if callable(launch):
                    launch()
                else:
                    self._target.launch(launch.function, launch.block_size, launch.arguments)
            return
        if self._bundle is None:
            self._bundle = self._target.bundle(self._launches, self._are_brief)
        self._bundle()
