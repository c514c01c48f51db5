"""What the services that poll, rather than wait for messages, have in common."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from stook_messages.errors import StookError
from stook_services.logs import log_context

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_REMINDER_SECONDS = 60


def repeat(tick: Callable[[], None], is_stopping: Callable[[], bool]) -> None:
    while not is_stopping():
        tick()
        time.sleep(_TICK_SECONDS)


class Setbacks:
    """Keeps one item's failure from holding up the others, and from flooding the log."""

    def __init__(self) -> None:
        self._logged: dict[str | None, float] = {}

    @contextmanager
    def tolerated(self, subject: str | None) -> Iterator[None]:
        with log_context(subject):
            try:
                yield
            except (StookError, OSError) as error:
                now = time.monotonic()
                self._logged = {s: t for s, t in self._logged.items() if now < t}
                if subject not in self._logged:
                    self._logged[subject] = now + _REMINDER_SECONDS
                    log.warning("%s; trying again", error)


@contextmanager
def in_background(tick: Callable[[], None]) -> Iterator[None]:
    """Repeat `tick` during the block. If it raises, the process is asked to end, and fails."""
    finished = threading.Event()

    def run() -> None:
        try:
            repeat(tick, finished.is_set)
        except BaseException:
            os.kill(os.getpid(), signal.SIGTERM)
            raise

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(run)
        try:
            yield
        finally:
            finished.set()
        result.result()
