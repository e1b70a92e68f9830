"""The messages between the ranks of a process group, and how they learn of each other's failure.

Every step begins with a small header over gloo, also when the group is NCCL's: gloo sees a closed socket at
once, where NCCL waits for its timeout. A rank that has raised sends its error in place of its next step, so
all ranks leave at the same step and the group can be used again.
"""

import pickle
import signal
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

_FAILURE = -1  # no step has this code


class TeamError(RuntimeError):
    """Another rank has failed, or has gone."""


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C between a header and its payload would leave the other ranks waiting for the payload."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if caught:
            signal.raise_signal(signal.SIGINT)


class Channel:
    """All ranks make it together, and then take the same steps in the same order."""

    def __init__(self, group: "dist.ProcessGroup") -> None:
        self.rank, self.size = group.rank(), group.size()
        self.open_calls = 0
        self.failure: Exception | None = None  # one that all ranks know of, until the outermost call ends
        store = dist.PrefixStore("gpusolve", group.get_group_store())
        self._gloo: Any = dist.ProcessGroupGloo(store, self.rank, self.size, dist.default_pg_timeout)

    def exchange(self, step: str, value: Any = None) -> list[Any]:
        """Each rank's value."""
        with _interrupts_deferred():
            return self._exchange(step, value)

    def add_up(self, tensor: torch.Tensor, group: "dist.ProcessGroup") -> None:
        with self._step_for("a sum", tensor):
            (group if tensor.is_cuda else self._gloo).allreduce([tensor]).wait()

    def stack(self, tensor: torch.Tensor, group: "dist.ProcessGroup") -> torch.Tensor:
        """Each rank's tensor, along a new first axis."""
        gathered = tensor.new_empty(self.size, *tensor.shape)
        with self._step_for("a gather", tensor):
            (group if tensor.is_cuda else self._gloo).allgather([list(gathered)], [tensor]).wait()
        return gathered

    @contextmanager
    def _step_for(self, step: str, tensor: torch.Tensor) -> Iterator[None]:
        with _interrupts_deferred():
            self._exchange(f"{step} of {tensor.numel()} {tensor.dtype} on {tensor.device.type}", None)
            with self._closing_on_error():
                yield

    def announce(self, error: BaseException) -> None:
        is_bad_input = isinstance(error, ValueError | FileNotFoundError)
        cause = str(error) if is_bad_input else f"{type(error).__name__}: {error}".removesuffix(": ")
        kind = ValueError if is_bad_input else TeamError
        with _interrupts_deferred():
            self.failure = kind(f"Rank {self.rank} failed. {cause}")
            self._round(_FAILURE, self.failure)

    def _exchange(self, step: str, value: Any) -> list[Any]:
        if self.failure:
            raise self.failure
        codes, values = self._round(zlib.crc32(step.encode()), value)
        if _FAILURE in codes:
            self.failure = values[codes.index(_FAILURE)]
        elif len(set(codes)) > 1:
            self.failure = TeamError(
                f"Rank {self.rank} has reached {step}, and another has not. All must make the same calls."
            )
        if self.failure:
            raise self.failure
        return values

    def _round(self, code: int, value: Any) -> tuple[list[int], list[Any]]:
        payload = b"" if value is None else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        codes, lengths = self._from_all(torch.tensor([code, len(payload)])).T.tolist()
        if not any(lengths):
            return codes, [None] * self.size
        padded = torch.zeros(max(lengths), dtype=torch.uint8)
        padded.numpy().data[: len(payload)] = payload
        parts = zip(self._from_all(padded).numpy(), lengths, strict=True)
        return codes, [pickle.loads(part.data[:length]) if length else None for part, length in parts]

    def _from_all(self, own: torch.Tensor) -> torch.Tensor:
        gathered = own.new_empty(self.size, len(own))
        with self._closing_on_error():
            self._gloo.allgather([list(gathered)], [own]).wait()
        return gathered

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Only a dead rank's neighbours see it go. They close their sockets, which tells the rest."""
        if self._gloo is None:
            self.failure = TeamError("This process group has lost a rank, and cannot be used again.")
            raise self.failure
        try:
            yield
        except RuntimeError as error:
            self._gloo = None
            self.failure = TeamError(f"Rank {self.rank} has lost contact with another, which may have died.")
            raise self.failure from error
