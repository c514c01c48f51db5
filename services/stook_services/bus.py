"""Publishing: persistent JSON, confirmed by the broker within a bounded time."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import pika
from pika.adapters.thread_safe_connection import Channel

from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError, Unavailable
from stook_messages.routing import EXCHANGE
from stook_messages.wire import MAX_MESSAGE_BYTES, Wire, encode
from stook_services import topology
from stook_services.broker import EXAMPLE_URL, POLL_SECONDS, Broker, close
from stook_services.envelope import Envelope, persistent_json

# With 256 KiB unsent, pika makes a publisher wait with no time limit. Stay below that.
_WINDOW_BYTES = 200_000
_FRAME_BYTES = 200


class Publisher:
    """Connects at first use, and again after a failure. Threads may share one.

    Each method returns once the broker has taken charge of the messages, or raises Unavailable,
    in which case some of them may have arrived all the same.
    """

    def __init__(self, url: str, *, timeout: float = 15) -> None:
        self.broker = Broker(url)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._link: _Link | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._disconnect()

    def publish(self, key: str, message: Wire) -> None:
        self.publish_many(key, [message])

    def publish_many(self, key: str, messages: Iterable[Wire]) -> None:
        """Much faster than one at a time, since it does not wait for each confirmation."""
        properties = persistent_json()
        awaited = topology.queue_for(key) is not None
        with self._linked() as link:
            for message in messages:
                body = encode(message)
                if len(body) > MAX_MESSAGE_BYTES:
                    raise BadMessage(f"a {key} message is over {MAX_MESSAGE_BYTES >> 20} MiB")
                link.send(EXCHANGE, key, body, properties, mandatory=awaited)
            link.flush()

    def forward(self, envelope: Envelope, queue: str) -> None:
        """Put a message on one queue, after a step of its wait if it is not due yet.

        It bypasses the exchange, so that other listeners do not hear the message twice.
        """
        wait = envelope.notes.not_before - time.time()
        exchange = topology.delay_for(wait).name if wait > 0 else ""
        with self._linked() as link:
            link.send(exchange, queue, envelope.body, envelope.properties(), mandatory=True)
            link.flush()

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        """The channel itself, for declaring and inspecting queues."""
        with self._linked() as link, self.broker.errors():
            yield link.channel

    @contextmanager
    def _linked(self) -> Iterator["_Link"]:
        with self._lock:
            if self._link and not self._link.channel.is_open:
                self._disconnect()
            self._link = self._link or _Link(self.broker, self._timeout)
            try:
                yield self._link
            except BaseException:
                self._disconnect()  # or late confirmations would count for the next message
                raise

    def _disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            close(link.connection)


def publisher_for(settings: Settings) -> Publisher:
    if not settings.amqp_url:
        raise StookError(
            f"this needs RabbitMQ: set STOOK_AMQP_URL={EXAMPLE_URL} in the environment or in "
            ".env. `stook seed` and `stook serve` run harvests without it"
        )
    return Publisher(settings.amqp_url)


class _Link:
    """One connection, and the messages on it that the broker has yet to confirm."""

    def __init__(self, broker: Broker, timeout: float) -> None:
        self._broker = broker
        self._timeout = timeout
        self._changed = threading.Condition()
        self._sent = 0
        self._unconfirmed: dict[int, int] = {}  # size by delivery tag, oldest first
        self._unconfirmed_bytes = 0
        self._rejection: str | None = None
        self._blocked: str | None = None
        self.connection = broker.connect()
        try:
            with broker.errors():
                self.connection.add_on_connection_blocked_callback(self._on_blocked)
                self.connection.add_on_connection_unblocked_callback(self._on_blocked)
                self.channel = self.connection.channel()
                self.channel.add_on_return_callback(self._on_return)
                self.channel.confirm_delivery(self._on_confirm)
        except Unavailable:
            close(self.connection)
            raise

    def send(
        self, exchange: str, key: str, body: bytes, properties: Any, *, mandatory: bool
    ) -> None:
        if self._unconfirmed_bytes > _WINDOW_BYTES:
            self.flush(down_to=_WINDOW_BYTES // 2)
        with self._changed:
            self._sent += 1
            self._unconfirmed[self._sent] = size = len(body) + _FRAME_BYTES
            self._unconfirmed_bytes += size
        with self._broker.errors():
            self.channel.basic_publish(exchange, key, body, properties, mandatory)

    def flush(self, down_to: int = 0) -> None:
        deadline = time.monotonic() + self._timeout
        broker = f"the broker at {self._broker.address}"
        with self._changed:
            while self._unconfirmed_bytes > down_to:
                if not self.channel.is_open:
                    raise Unavailable(f"{broker} hung up before it confirmed a message")
                if time.monotonic() > deadline:
                    why = f"; it is {self._blocked}" if self._blocked else ""
                    raise Unavailable(f"{broker} confirmed nothing for {self._timeout:g} s{why}")
                self._changed.wait(POLL_SECONDS)
            if self._rejection:
                raise Unavailable(f"{broker} {self._rejection}")

    def _on_confirm(self, frame: Any) -> None:
        answer = frame.method
        with self._changed:
            if isinstance(answer, pika.spec.Basic.Nack):
                self._rejection = "rejected a message; a queue may be full"
            last = answer.delivery_tag
            first = next(iter(self._unconfirmed), last) if answer.multiple else last
            for tag in range(first, last + 1):
                self._unconfirmed_bytes -= self._unconfirmed.pop(tag, 0)
            self._changed.notify()

    def _on_return(self, channel: Channel, method: Any, properties: Any, body: bytes) -> None:
        # Someone deleted the queue. The next connection declares it again.
        self._rejection = f"has no queue for {method.routing_key}"

    def _on_blocked(self, connection: object, frame: Any) -> None:
        self._blocked = getattr(frame.method, "reason", None)
