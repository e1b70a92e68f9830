"""The processes that share one call, on `torch.distributed`."""

import atexit
import os
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.distributed as dist

from gpusolve.runtime.channel import Channel, TeamError
from gpusolve.runtime.devices import DeviceLike, gpu_count
from gpusolve.runtime.fingerprint import fingerprint
from gpusolve.runtime.module import in_order

Distributed: TypeAlias = "bool | dist.ProcessGroup"
Value = TypeVar("Value")
Rows = TypeVar("Rows", np.ndarray, torch.Tensor)

_channels: "WeakKeyDictionary[dist.ProcessGroup, Channel]" = WeakKeyDictionary()


def is_under_torchrun() -> bool:
    return all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"))


def _leave_default_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _default_group() -> "dist.ProcessGroup":
    if not dist.is_initialized():
        if not is_under_torchrun():
            raise ValueError(
                "distributed=True needs a process group. Start the program with torchrun, or call "
                "torch.distributed.init_process_group first."
            )
        # NCCL refuses two ranks on one GPU.
        has_own_gpu = gpu_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        dist.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo")
        atexit.register(_leave_default_group)
    assert dist.group.WORLD is not None
    return dist.group.WORLD


class Team:
    """Every rank calls the same methods in the same order, inside `with team:`.

    There, an error on one rank is raised on all, and under torchrun "cuda" means the GPU of LOCAL_RANK. So
    enter it before checking the arguments and before `choose_device`. Calls may nest. Without a process
    group the team is this process alone, and its methods return what they are given.
    """

    def __init__(self, group: "dist.ProcessGroup | None" = None, gpu: int | None = None) -> None:
        if group is not None and group not in _channels:
            _channels[group] = Channel(group)
        self.group, self._gpu, self._devices = group, gpu, ExitStack()
        self._channel = None if group is None else _channels[group]
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        self.is_distributed = group is not None
        self.own = slice(self.rank, None, self.size)  # the items of `share`, for a view of an array

    @classmethod
    def of(cls, distributed: Distributed, device: DeviceLike = None) -> Self:
        """From a call's keywords: False for this process alone, True for the default group, or a group."""
        if distributed is False:
            return cls()
        if distributed is not True and not isinstance(distributed, dist.ProcessGroup):
            raise ValueError(
                "distributed must be False, True or a torch.distributed process group that holds this rank, "
                f"not {distributed!r}."
            )
        follows_rank = str(device) in ("None", "cuda") and "LOCAL_RANK" in os.environ and gpu_count()
        gpu = int(os.environ["LOCAL_RANK"]) % gpu_count() if follows_rank else None
        return cls(_default_group() if distributed is True else distributed, gpu)

    def __enter__(self) -> Self:
        if self._gpu is not None:
            self._devices.enter_context(torch.cuda.device(self._gpu))
        if self._channel:
            self._channel.open_calls += 1
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not (channel := self._channel):
            return
        try:
            if channel.failure:
                return
            if error is None:
                channel.exchange("the end of the call")
            else:
                with suppress(TeamError):  # this rank's own error says more
                    channel.announce(error)
        finally:
            self._devices.close()
            channel.open_calls -= 1
            if not channel.open_calls:
                channel.failure = None

    def share(self, count: int) -> np.ndarray:
        """This rank's items, ascending. They are dealt in turn, as neighbours tend to cost the same."""
        return np.arange(self.rank, count, self.size)

    def owns(self, items: np.ndarray) -> np.ndarray:
        return items % self.size == self.rank

    def collect(self, value: Value) -> list[Value]:
        """Each rank's picklable value, in the order of the ranks."""
        return self._channel.exchange("a gather", value) if self._channel else [value]

    def gather(self, values: Rows, count: int) -> Rows:
        """All `count` rows in the order of the items, from each rank's rows of its share.

        Tensors stay on their device. An empty share of an array need not have the rows' shape or type.
        """
        if not (self._channel and self.group):
            return values
        if isinstance(values, torch.Tensor):
            padded = values.new_zeros(-(-count // self.size), *values.shape[1:])
            padded[: len(values)] = values
            return self._channel.stack(padded, self.group).transpose(0, 1).flatten(0, 1)[:count]
        parts: list[Any] = self.collect(values)[: max(count, 1)]
        is_uniform = len({part.dtype for part in parts}) == 1  # promotion would drop a record's padding
        whole = np.empty(
            (count, *parts[0].shape[1:]), parts[0].dtype if is_uniform else np.result_type(*parts)
        )
        for rank, part in enumerate(parts):
            whole[rank :: self.size] = part
        return whole

    def total(self, count: int) -> int:
        return sum(self.collect(count))

    def agreed(self, value: Value) -> Value:
        """Rank 0's picklable value."""
        return self.collect(None if self.rank else value)[0]  # type: ignore[return-value]

    def add_up(self, tensor: torch.Tensor) -> None:
        """Replace a contiguous tensor by its sum over the ranks, which has the same bits on all.

        It may be part of a Replay.
        """
        if self._channel and self.group and tensor.numel():
            in_order(partial(self._channel.add_up, tensor, self.group))

    def check_same(self, name: str, value: Any) -> None:
        """Refuse a value that differs between ranks. Of a large array, a sample is compared."""
        self.check_all_same({name: value})

    def check_all_same(self, values: dict[str, Any]) -> None:
        if not self._channel:
            return
        digests = self._channel.exchange("a check", {name: fingerprint(x) for name, x in values.items()})
        for rank, other in enumerate(digests):
            if names := sorted({name for name, _ in digests[0].items() ^ other.items()}):
                raise ValueError(
                    f"Ranks 0 and {rank} differ in {', '.join(names)}. With distributed=, all ranks share "
                    "one problem and must pass the same arguments. Without it, each solves its own."
                )

    def refuse_gradients(self) -> None:
        if self.is_distributed:
            raise ValueError(
                "An input requires gradients, but those cannot pass between ranks. Detach it, or leave out "
                "distributed= and give each rank its own items."
            )
