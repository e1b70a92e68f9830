"""The GPU's compiler. It needs neither a GPU nor a driver."""

from typing import Any

from gpusolve.runtime.cache import BuildError


def nvrtc_version() -> str | None:
    """NVRTC's version, or None where it is not installed."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return f"{major}.{minor}"


class CudaCompiler:
    schedule = "runtime/cuda.h"

    def __init__(self, architecture: str) -> None:
        version = nvrtc_version()
        if version is None:
            raise BuildError("Running on the GPU needs NVRTC: pip install cuda-bindings nvidia-cuda-nvrtc")
        self._flags = [
            "--std=c++17",
            f"--gpu-architecture={architecture}",
            "--device-as-default-execution-space",
            "--generate-line-info",
            "-DGS_FUNCTION=__device__ __forceinline__",
        ]
        self.identity = " ".join(["nvrtc", version, *self._flags])

    def compile(self, source: str) -> bytes:
        from cuda.bindings import nvrtc

        def fetch(get_size: Any, get: Any) -> bytes:
            content = bytearray(get_size(program)[1])
            get(program, content)
            return bytes(content)

        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"module.cu", 0, [], [])
        try:
            (error,) = nvrtc.nvrtcCompileProgram(program, len(self._flags), [f.encode() for f in self._flags])
            if error:
                log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace")
                raise BuildError(f"NVRTC failed with {error.name}.\n{log}")
            return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        finally:
            nvrtc.nvrtcDestroyProgram(program)
