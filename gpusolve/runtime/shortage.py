"""What a public call does when memory runs out: it lets go of all it holds, and says what to reduce."""

import gc
import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

from gpusolve.runtime.cache import BuildError
from gpusolve.runtime.channel import TeamError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Only torch's caching allocator has a class for it. These are the words of the CUDA driver and runtime, of
# cuBLAS and cuSOLVER, and of torch's allocator for the host.
_ON_THE_GPU = re.compile(r"CUDA.*out.of.memory|_STATUS_ALLOC_FAILED", re.IGNORECASE)
_ON_THE_HOST = re.compile(r"DefaultCPUAllocator|std::bad_alloc")

_releases: list[Callable[[], None]] = []


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """The GPU or the host is full. `cause` has the allocator's own words."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def released_when_short(release: Callable[[], None]) -> Callable[[], None]:
    """Marks a function that drops memory which is only kept for later calls."""
    _releases.append(release)
    return release


def _cause_of(error: BaseException) -> str | None:
    """None unless the error is a lack of memory."""
    if isinstance(error, OutOfMemoryError):  # from an inner call, whose advice is not for our caller
        return error.cause
    if isinstance(error, BuildError | TeamError):  # they quote another process
        return None
    text = str(error).partition("\n")[0]
    is_short = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return text if is_short or _ON_THE_GPU.search(text) or _ON_THE_HOST.search(text) else None


def _shortage(cause: str, advice: str) -> OutOfMemoryError:
    for release in _releases:
        release()
    gc.collect()
    torch.cuda.empty_cache()  # the driver needs memory of its own, for modules, graphs and stacks
    if _ON_THE_GPU.search(cause):
        message = f"The GPU is out of memory. {advice} Or free some of it, or run on the CPU."
    else:
        message = f"The host is out of memory. {advice}"
    return OutOfMemoryError(f"{message}\n{cause}".rstrip(), cause)


def if_out_of_memory(advice: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Gives a public call an OutOfMemoryError with this advice, in place of any allocator's error."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            try:
                return function(*arguments, **keywords)
            except (RuntimeError, MemoryError) as error:
                if (cause := _cause_of(error)) is None:
                    raise
            # Outside the handler, since the first error's traceback holds the failed call's memory.
            raise _shortage(cause, advice)

        return call

    return decorate
