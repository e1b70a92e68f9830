"""The CPU target: the system's C++ compiler, driven by ninja, and OpenMP threads."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import ninja
import torch

from gpusolve.runtime.cache import BuildError
from gpusolve.runtime.target import Launch

_FLAGS = (
    "-std=c++17",
    "-O3",
    "-fPIC",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native",
    "-fopenmp-simd" if sys.platform == "darwin" else "-fopenmp",  # Apple's compiler has no OpenMP runtime
    "-DGS_FUNCTION=inline __attribute__((always_inline))",
)
_IMPORTING_PROCESS = os.getpid()


def find_compiler() -> list[str] | None:
    """The command in $CXX, or else the first C++ compiler on the PATH."""
    commands = [shlex.split(os.environ["CXX"])] if os.environ.get("CXX") else [["c++"], ["g++"], ["clang++"]]
    return next((command for command in commands if shutil.which(command[0])), None)


class _Limit(threading.local):
    is_alone = False


_limit = _Limit()


@contextmanager
def on_one_thread(is_wanted: bool = True) -> Iterator[None]:
    """Within it, this thread's CPU kernels wake no others: for work too small to repay that."""
    before = _limit.is_alone
    _limit.is_alone = before or is_wanted
    try:
        yield
    finally:
        _limit.is_alone = before


def thread_count() -> int:
    """torch's setting; but one in a forked child, where OpenMP's inherited threads no longer exist."""
    return torch.get_num_threads() if os.getpid() == _IMPORTING_PROCESS and not _limit.is_alone else 1


def _run(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BuildError(f"The C++ compiler failed; it needs C++17 and OpenMP.\n{done.stdout}{done.stderr}")
    return done.stdout


class CpuCompiler:
    schedule = "runtime/cpu.h"

    def __init__(self) -> None:
        command = find_compiler()
        if command is None:
            raise BuildError(
                "Running on the CPU needs a C++ compiler, and none was found. Install g++ "
                "(apt install g++, dnf install gcc-c++, or xcode-select --install), or name one in $CXX."
            )
        self._command = [*command, *_FLAGS]
        # The predefined macros name the compiler's version and this processor's instruction sets.
        macros = _run([*self._command, "-dM", "-E", "-x", "c++", os.devnull])
        self.identity = "\n".join([*self._command, *sorted(macros.splitlines())])

    def compile(self, source: str) -> bytes:
        command = shlex.join(self._command).replace("$", "$$")
        rules = (
            f"rule compile\n  command = {command} -shared $in -o $out\nbuild module.so: compile module.cpp\n"
        )
        with tempfile.TemporaryDirectory(prefix="gpusolve-") as name:
            folder = Path(name)
            (folder / "module.cpp").write_text(source, encoding="utf-8")
            (folder / "build.ninja").write_text(rules, encoding="utf-8")
            _run([Path(ninja.BIN_DIR) / "ninja", "-C", folder])
            return (folder / "module.so").read_bytes()


class CpuTarget:
    is_asynchronous = False
    compiler = staticmethod(cache(CpuCompiler))
    _first_library: ctypes.CDLL | None = None

    def width(self) -> int:
        return thread_count()

    def load(self, binary: Path, names: Sequence[str]) -> list[Any]:
        library = ctypes.CDLL(str(binary))  # each of its functions keeps it alive
        self._first_library = self._first_library or library  # OpenMP's runtime must never be unloaded
        weakref.finalize(library, ctypes.CDLL(None).dlclose, ctypes.c_void_p(library._handle)).atexit = False
        return [library[name] for name in names]

    def launch(self, function: Any, block_size: int, arguments: Any) -> None:
        function(ctypes.byref(arguments), thread_count(), False)

    def launch_together(self, function: Any, block_size: int, arguments: Any) -> None:
        # All or one: OpenMP ends the threads that a smaller team leaves out, and has to start them again.
        threads = thread_count()
        function(ctypes.byref(arguments), threads if arguments.blocks_ >= threads else 1, True)

    def bundle(self, launches: Sequence[Launch], are_brief: bool) -> Callable[[], None]:
        def run() -> None:
            for function, block_size, arguments, _ in launches:
                self.launch(function, block_size, arguments)

        return run

    def fork(self, launch_all: Callable[[], None]) -> None:
        launch_all()

    def join(self) -> None:
        """Nothing is under way."""

    def wait(self) -> None:
        """A CPU launch returns only when it is done."""

    def clear(self, to: int, size: int) -> None:
        ctypes.memset(to, 0, size)

    def write(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(to, source, size)

    def read(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(to, source, size)
