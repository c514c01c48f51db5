"""The loop that every service runs: take a message, handle it, then acknowledge it."""

import logging
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError, Unavailable
from stook_services.broker import POLL_SECONDS, Refused
from stook_services.bus import Publisher
from stook_services.envelope import Envelope
from stook_services.logs import log_context, redact
from stook_services.metrics import Metrics
from stook_services.subscription import Broadcast, Delivery, Subscription
from stook_services.topology import PARKED, Queue

log = logging.getLogger(__name__)

_RETRY_SECONDS = (1, 5)  # after the first and second unexpected error; the third parks
_LONG_JOB_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 10
_LONGEST_REASON = 1000


@dataclass
class Job:
    """A handler that can end early sets `interrupt`.

    Another thread calls it, repeatedly, once the worker is ending or has lost the message.
    """

    key: str
    body: bytes
    interrupt: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Service:
    """What a worker does.

    `handle` returns None when the work is done and its publications are confirmed, or the
    seconds after which it wants the message again. BadMessage parks the message, Unavailable
    brings it back later, and any other error parks it at the third try.
    """

    queues: Sequence[Queue]
    handle: Callable[[Job], float | None]
    prefetch: int = 1
    broadcasts: Sequence[Broadcast] = ()
    # Whether a message that is waiting should be handled before its time.
    is_urgent: Callable[[Job], bool] = lambda job: False
    # Tells the sender, before the message is parked with this reason.
    give_up: Callable[[Job, Exception, str], None] = lambda job, error, reason: None


class Worker:
    def __init__(
        self, settings: Settings, service: Service, publisher: Publisher, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._service = service
        self._publisher = publisher
        self._metrics = metrics
        self._stopping = False
        self._setbacks = 0
        self._current: tuple[Job, Delivery, float] | None = None
        self._watching = threading.Lock()

    def stop(self) -> None:
        """Interrupt the job in hand, and end `run`. Safe in a signal handler: it takes no lock."""
        self._stopping = True

    def run(self) -> None:
        """Handle messages on this thread until `stop`. Raises if the first login is refused."""
        service, broker = self._service, self._publisher.broker
        has_connected = False
        while not self._stopping:
            try:
                with Subscription(
                    broker, service.queues, service.prefetch, service.broadcasts, self._park
                ) as subscription:
                    has_connected = True
                    names = ", ".join(queue.name for queue in service.queues)
                    log.info("connected to %s; waiting for messages on %s", broker.address, names)
                    self._consume(subscription)
            except Unavailable as error:
                if isinstance(error, Refused) and not has_connected:
                    raise
                self._back_off(error)
        log.info("stopped")

    def _consume(self, subscription: Subscription) -> None:
        finished = threading.Event()
        threading.Thread(target=self._watch, args=(subscription, finished), daemon=True).start()
        self._setbacks = 0
        self._metrics.is_connected = lambda: subscription.is_open
        try:
            while not self._stopping:
                if delivery := subscription.take():
                    with log_context(delivery.envelope.subject(), delivery.envelope.secrets()):
                        self._deliver(subscription, delivery)
        finally:
            finished.set()

    def _watch(self, subscription: Subscription, finished: threading.Event) -> None:
        while not finished.wait(POLL_SECONDS):
            with self._watching, suppress(Unavailable):
                if self._current:
                    job, delivery, began = self._current
                    if self._stopping or not subscription.is_open:
                        job.interrupt()
                    elif time.monotonic() - began > _LONG_JOB_SECONDS:
                        subscription.withdraw(delivery)

    def _deliver(self, subscription: Subscription, delivery: Delivery) -> None:
        envelope = delivery.envelope
        job = Job(envelope.notes.key, envelope.body)
        began = time.monotonic()
        self._current = job, delivery, began
        try:
            outcome, successor = self._attempt(job, envelope)
        finally:
            with self._watching:
                self._current = None
        if outcome != "waiting":
            self._metrics.count(outcome, time.monotonic() - began)
        # A lost message comes back by itself; forwarding it as well would make two.
        subscription.check()
        subscription.resume()
        try:
            if successor:
                queue = PARKED.name if outcome == "parked" else delivery.queue
                self._publisher.forward(successor, queue)
        except Unavailable as error:
            self._back_off(error)
            subscription.give_back(delivery)
        else:
            subscription.acknowledge(delivery)

    def _attempt(self, job: Job, envelope: Envelope) -> tuple[str, Envelope | None]:
        """The outcome, and the message to forward in place of this one."""
        try:
            try:
                return self._handle(job, envelope)
            except Unavailable:
                raise
            except Exception as error:
                return self._fail(job, envelope, error)
        except Unavailable as error:
            self._back_off(error)
            return "unavailable", envelope

    def _handle(self, job: Job, envelope: Envelope) -> tuple[str, Envelope | None]:
        if envelope.notes.not_before > time.time() and not self._service.is_urgent(job):
            return "waiting", envelope
        log.debug("handling %s", job.key)
        seconds = self._service.handle(job)
        self._setbacks = 0
        if seconds is None:
            return "done", None
        return "continued", envelope.noting(failures=0, not_before=time.time() + seconds)

    def _fail(self, job: Job, envelope: Envelope, error: Exception) -> tuple[str, Envelope]:
        reason = self._reason(error)
        failures = envelope.notes.failures
        if failures < len(_RETRY_SECONDS) and not isinstance(error, BadMessage):
            seconds = _RETRY_SECONDS[failures]
            log.warning("%s; trying again in %d s", reason, seconds, exc_info=_is_a_bug(error))
            return "retried", envelope.noting(
                failures=failures + 1, not_before=time.time() + seconds
            )
        try:
            self._service.give_up(job, error, reason)
        except Unavailable:
            raise
        except Exception:
            log.exception("could not report the failure")
        return "parked", self._for_parking(envelope, error)

    def _park(self, envelope: Envelope, error: BadMessage) -> None:
        self._publisher.forward(self._for_parking(envelope, error), PARKED.name)

    def _for_parking(self, envelope: Envelope, error: Exception) -> Envelope:
        reason = self._reason(error)
        log.error("parking a %s message: %s", envelope.notes.key, reason, exc_info=_is_a_bug(error))
        return envelope.noting(failures=0, not_before=0.0, reason=reason, parked_at=time.time())

    def _reason(self, error: Exception) -> str:
        text = f"{type(error).__name__}: {error}" if _is_a_bug(error) else str(error)
        return redact(text, self._settings)[:_LONGEST_REASON]

    def _back_off(self, error: Unavailable) -> None:
        if self._stopping:
            return
        ceiling = min(_LONGEST_BACKOFF_SECONDS, 0.5 * 2 ** min(self._setbacks, 10))
        seconds = random.uniform(ceiling / 2, ceiling)
        self._setbacks += 1
        log.warning("%s; trying again in %.1f s", error, seconds)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._stopping:
            time.sleep(POLL_SECONDS)


def _is_a_bug(error: Exception) -> bool:
    return not isinstance(error, StookError | OSError)
