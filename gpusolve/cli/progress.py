"""Progress on standard error: a plain line every few seconds, so that short work prints none."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic

_QUIET_SECONDS = 2.0
_PULSE_SECONDS = 10.0  # longer than torch takes to load, which is no work of the user's


class LongRunProgress:
    """Is called with a stage and how much of it is done. The time counts from the first call."""

    def __init__(self) -> None:
        self._last: float | None = None

    def __call__(self, stage: str, done: int, total: int | None = None) -> None:
        now = monotonic()
        if self._last is None:
            self._last = now
        elif now - self._last >= _QUIET_SECONDS:
            self._last = now
            print(f"{stage}: {done}" + ("" if total is None else f" of {total}"), file=sys.stderr, flush=True)

    @contextmanager
    def during(self, stage: str) -> Iterator[None]:
        """For work that cannot say how far it is: prints how long it has run."""
        began, ended = monotonic(), Event()

        def pulse() -> None:
            while not ended.wait(_PULSE_SECONDS):
                print(f"{stage}: {monotonic() - began:.0f} s so far", file=sys.stderr, flush=True)

        thread = Thread(target=pulse, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
