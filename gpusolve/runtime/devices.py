"""Which device runs a call, and what this machine offers."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch

from gpusolve.choices import check_choice
from gpusolve.runtime.cache import SUFFIX, cache_folder
from gpusolve.runtime.cpu import CpuTarget, find_compiler, thread_count
from gpusolve.runtime.nvrtc import nvrtc_version
from gpusolve.runtime.target import Target

CPU = torch.device("cpu")
DeviceLike = str | torch.device | None


@cache
def target_for(device: torch.device) -> Target:
    # A forked child inherits OpenMP's record of its threads but not the threads, and torch would wait for
    # them for ever.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
    if device.type == "cpu":
        return CpuTarget()
    if device.type != "cuda":
        raise ValueError(f"A tensor is on {device}, but only cpu and cuda devices are supported.")
    from gpusolve.runtime.cuda import CudaTarget

    return CudaTarget(device.index)


@cache
def has_compiler() -> bool:
    return find_compiler() is not None


@cache
def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _named(device: str | torch.device) -> torch.device:
    kind, _, number = str(device).partition(":")
    if check_choice("device", kind, ("cpu", "cuda")) == "cpu":
        return CPU
    if not gpu_count():
        raise ValueError(f"device is '{device}', but torch {torch.__version__} finds no CUDA device.")
    if number and not (number.isdecimal() and int(number) < gpu_count()):
        raise ValueError(f"device is '{device}', but the CUDA devices are numbered 0 to {gpu_count() - 1}.")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


def choose_device(
    device: DeviceLike, homes: Iterable[torch.device | None], gains_from_gpu: bool
) -> torch.device:
    """The device asked for; else where the inputs lie; else the GPU if there is one and it pays.

    `homes` has the device of each input, or None for one that is not a tensor.
    """
    if device is not None:
        return _named(device)
    places = {home for home in homes if home is not None}
    if len(places) > 1:
        listed = " and ".join(sorted(map(str, places)))
        raise ValueError(f"The inputs are on {listed}. Move them to one device, or choose one with device=.")
    if places and places != {CPU}:
        return places.pop()
    wants_gpu = (gains_from_gpu and not places) or not has_compiler()
    # A child that was forked after CUDA had started cannot use it.
    return _named("cuda") if wants_gpu and gpu_count() and not torch.cuda._is_in_bad_fork() else CPU


def describe() -> dict[str, Any]:
    """The devices, compilers and cache, as plain values."""
    compiler = find_compiler()
    cards = [torch.cuda.get_device_properties(index) for index in range(gpu_count())]
    sizes = [path.stat().st_size for path in cache_folder().glob(f"*{SUFFIX}")]
    return {
        "torch": str(torch.__version__),
        "cpu": {"compiler": " ".join(compiler) if compiler else None, "threads": thread_count()},
        "cuda": [
            {
                "device": f"cuda:{index}",
                "name": card.name,
                "architecture": f"sm_{card.major}{card.minor}",
                "memory": card.total_memory,
            }
            for index, card in enumerate(cards)
        ],
        "nvrtc": nvrtc_version(),
        "cache": {"path": str(cache_folder()), "modules": len(sizes), "bytes": sum(sizes)},
    }
