"""How whoever runs a harvest ends it early, and what the harvest hands back."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from stook_messages.harvest import HarvestStatus


class Control:
    """`stop` and `pause` may be called from any thread, or from a signal handler.

    A queue's worker sets limits: the harvest yields after `slice_seconds` of work, and instead
    of any wait longer than `patience_seconds`.
    """

    def __init__(self, slice_seconds: float = math.inf, patience_seconds: float = math.inf) -> None:
        self.stopped = False
        self.paused = False
        self.patience_seconds = patience_seconds
        self._deadline = time.monotonic() + slice_seconds
        # An Event would deadlock when a signal handler sets it on the thread that is waiting.
        self._may_sleep = threading.Lock()
        self._may_sleep.acquire()

    def stop(self) -> None:
        """Complete the harvest with what it has."""
        self.stopped = True
        self._wake()

    def pause(self) -> None:
        """Leave the harvest unfinished, so that the same message continues it."""
        self.paused = True
        self._wake()

    @property
    def interrupted(self) -> bool:
        return self.stopped or self.paused

    @property
    def slice_is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def sleep(self, seconds: float) -> None:
        """Wait, but no longer than until an interruption."""
        if self._may_sleep.acquire(timeout=max(0.0, seconds)):
            self._wake()  # the next sleeper

    def _wake(self) -> None:
        with suppress(RuntimeError):  # already released
            self._may_sleep.release()


@dataclass(frozen=True)
class Outcome:
    status: HarvestStatus
    # None once the harvest has ended; else it needs its message again after so many seconds.
    resume_in: float | None = None
    is_busy: bool = False  # another process is running it, so nothing was done
