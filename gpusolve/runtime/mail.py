"""Host memory that kernels read and write themselves, which spares a short call its copies."""

import os
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch

from gpusolve.runtime.module import load
from gpusolve.runtime.records import Records, record, records_in
from gpusolve.runtime.transfer import mailbox, room_to_read

_MOST_WORDS_AT_ONCE = 1 << 15


class Mail(Records):
    """Records with a twin on the host: `array`, whose first is also `first`. On the CPU the two are one.

    Keep it until the kernels of `collect_mail` and `post_mail` have run.
    """

    def __init__(self, name: str, device: torch.device, count: int = 1) -> None:
        super().__init__(name, device, count)
        self.device, self.size = device, self._memory.nbytes
        self.twin = self._memory if device.type == "cpu" else mailbox(self.size, torch.uint8, device)
        self._bytes = self.twin.numpy()
        self.array, self.first = records_in(self._bytes, name), self._type.from_buffer(self._bytes)

    def wiped(self) -> Any:
        """`first`, with all the twin set to zero."""
        self._bytes.fill(0)
        return self.first

    def copied(self, count: int) -> np.ndarray:
        """The first so many of `array`. As bytes, since NumPy would go member by member."""
        room = room_to_read(self._memory)[: (size := count * self.array.itemsize)]
        room[:] = self._bytes[:size]
        return records_in(room, self._name)


def _carry(mails: tuple[Mail, ...], here: str, there: str) -> None:
    if mails[0].device.type == "cpu":
        return
    words = tuple(mail.size // 8 for mail in mails)
    ends = {
        here: tuple(mail.twin.data_ptr() for mail in mails),
        there: tuple(mail.data_ptr() for mail in mails),
    }
    kernels = load("runtime/mail.h", mails[0].device)
    kernels.carry(
        min(max(words), _MOST_WORDS_AT_ONCE), record("Parcels", words=words, **ends), items=len(mails)
    )


def collect_mail(*mails: Mail) -> None:
    """Queue the copy of up to four twins to the device."""
    _carry(mails, here="from", there="to")


def post_mail(*mails: Mail) -> None:
    """Queue the copy back."""
    _carry(mails, here="to", there="from")


class Delivered:
    """An array that a GPU wrote into a `mailbox`. It stays there until a later call has time to move it."""

    def __init__(self, box: torch.Tensor) -> None:
        self.array = box.numpy()

    def keep(self) -> "Delivered":
        """Call this once the kernels have written it."""
        _waiting.append(weakref.ref(self))
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.array.astype(dtype or self.array.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.array,)


_waiting: deque[weakref.ref[Delivered]] = deque()


def clear_deliveries() -> None:
    """Move them to ordinary memory: pinned memory is scarce, and a forked child does not have it."""
    while True:
        try:
            delivered = _waiting.pop()()
        except IndexError:
            return
        if delivered is not None:
            delivered.array = delivered.array.copy()


os.register_at_fork(before=clear_deliveries)
