"""What a device must provide in order to run kernels."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gpusolve.runtime.cache import cached_build
from gpusolve.runtime.sources import translation_unit


class Launch(NamedTuple):
    """One kernel call. `arguments` starts with the blocks per item and the number of items."""

    function: Any
    block_size: int
    arguments: Any
    operands: tuple[Any, ...]  # keeps alive the memory that `arguments` points to


class Compiler(Protocol):
    schedule: str  # the header that defines Block
    identity: str  # everything but the source that decides the binary

    def compile(self, source: str) -> bytes: ...


class Target(Protocol):
    is_asynchronous: bool  # whether the host runs ahead of the kernels, and so loses by waiting for them

    def compiler(self) -> Compiler: ...

    def width(self) -> int:
        """How many blocks run at once: threads or multiprocessors."""

    def load(self, binary: Path, names: Sequence[str]) -> list[Any]:
        """The named entry points of a compiled module, which is unloaded once they are all dropped."""

    def launch(self, function: Any, block_size: int, arguments: Any) -> None:
        """Queue a kernel on torch's current stream, without holding the GIL."""

    def launch_together(self, function: Any, block_size: int, arguments: Any) -> None:
        """The same, on no more blocks than can all be under way at once."""

    def bundle(self, launches: Sequence[Launch], are_brief: bool) -> Callable[[], None]:
        """A function that queues all the launches, as cheaply as the device allows.

        Brief kernels gain from being launched early, to wait on the device for the one before.
        """

    def fork(self, launch_all: Callable[[], None]) -> None:
        """Queue launches that may overlap whatever this thread queues before `join`."""

    def join(self) -> None: ...

    def wait(self) -> None:
        """Return once the queued work is done."""

    def clear(self, to: int, size: int) -> None:
        """Zero some bytes, in stream order."""

    def write(self, to: int, source: int, size: int) -> None:
        """Copy a few bytes to the device, in stream order."""

    def read(self, to: int, source: int, size: int) -> None:
        """Wait for the queued work, then copy bytes from the device."""


def build(compiler: Compiler, header: str, parameters: Mapping[str, str | int]) -> Path:
    """Compile the kernels of a header, or find them in the cache."""
    source = translation_unit(header, compiler.schedule, parameters)
    return cached_build(Path(header).stem, compiler.identity + source, lambda: compiler.compile(source))
