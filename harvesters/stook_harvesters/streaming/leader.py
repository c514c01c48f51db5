"""Holds the shared connection whenever no other process does, and keeps it up."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from stook_archive.files import try_lock
from stook_harvesters.capture.channel import Channel
from stook_harvesters.control import Control
from stook_harvesters.loop import Capped
from stook_harvesters.problems import Problem, RateLimited, Stalled, Transient, Unreachable
from stook_harvesters.streaming.backoff import Backoff
from stook_harvesters.streaming.fanout import Fanout
from stook_harvesters.streaming.hub import Hub
from stook_harvesters.streaming.source import StreamSource
from stook_harvesters.streaming.spool import Spool

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_STEADY_SECONDS = 10  # a connection that lasted this long starts the back-off afresh


class Leader:
    """Works on threads of its own, so that a slow broker or store never holds up reading."""

    def __init__(
        self, hub: Hub, source: StreamSource, channel: Channel, spool: Spool, control: Control
    ) -> None:
        self.is_leading = False
        self.failure: Exception | None = None
        self.outage: tuple[Problem, datetime] | None = None  # and when it will try again
        self._hub = hub
        self._source = source
        self._channel = channel
        self._spool = spool
        self._control = control
        self._fanout: Fanout | None = None
        self._closing = threading.Event()
        self._reader = self._start(self._lead_when_free)
        self._start(self._tick)

    def close(self) -> None:
        self._closing.set()
        deadline = time.monotonic() + 0.5
        while self._reader.is_alive() and time.monotonic() < deadline:
            self._channel.abort()
            self._reader.join(0.02)

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.failure = error

        thread = threading.Thread(target=guarded, name=work.__name__, daemon=True)
        thread.start()
        return thread

    def _tick(self) -> None:
        while not self._closing.wait(_TICK_SECONDS):
            if self._control.interrupted:
                self.close()  # the recorder may be waiting on something slow
                return
            self._spool.show_life()
            if fanout := self._fanout:
                fanout.tick()

    def _lead_when_free(self) -> None:
        with self._hub.leader_lock.open("ab") as lock:
            waited = False
            while not try_lock(lock.fileno()):
                waited = True
                if self._closing.wait(0.05):
                    return
            self.is_leading = True
            self._stay_connected(rules_are_fresh=not waited)

    def _stay_connected(self, rules_are_fresh: bool) -> None:
        backoff = Backoff()
        while not self._closing.is_set():
            began = time.monotonic()
            try:
                if not rules_are_fresh:
                    self._hub.reconcile(self._source)
                rules_are_fresh = False
                self._read_connection()
            except (Transient, RateLimited) as problem:
                if self._closing.is_set():
                    return
                if self._fanout and time.monotonic() - began >= _STEADY_SECONDS:
                    backoff = Backoff()
                self._fanout = None
                delay = backoff.delay(problem)
                self.outage = problem, datetime.now(UTC) + timedelta(seconds=delay)
                reason = self._channel.secrets.scrub_text(str(problem))
                log.warning("Reconnecting in %g s: %s", delay, reason)
                self._closing.wait(delay)

    def _read_connection(self) -> None:
        """Ends only by raising."""
        with self._source.connect() as (origin, batches):
            fanout = self._fanout = Fanout(self._hub, origin)
            self.outage, cause = None, "disconnected"
            log.info("Connected to the stream")
            try:
                for batch in batches:
                    lines = [(raw, self._source.read(raw)) for raw in batch]
                    fanout.deliver(lines, self._source.mark)
                    if reasons := [line.disconnect for _, line in lines if line.disconnect]:
                        raise Unreachable(f"the platform ended the stream: {reasons[0]}")
                raise Unreachable("the stream closed")
            except Stalled:
                cause = "stalled"
                raise
            except Capped:  # a source that counts its own posts has the last
                self._closing.set()
                raise
            finally:
                if self._closing.is_set():
                    fanout.close("handover", leaving=self._spool.folder)
                else:
                    fanout.close(cause)
