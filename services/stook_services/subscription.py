"""One connection's worth of consuming. When it is lost, the worker makes a new one."""

import queue
import secrets
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from pika.adapters.thread_safe_connection import Channel

from stook_messages.errors import BadMessage, Unavailable
from stook_messages.routing import EXCHANGE
from stook_services.broker import POLL_SECONDS, Broker, close, declare
from stook_services.envelope import Envelope
from stook_services.topology import Queue


class Broadcast(NamedTuple):
    """Messages that every worker hears, at once and on another thread, even during a job.

    Each worker copies the bindings of `queue` to a queue that ends with its connection. What
    gathered in `queue` itself is heard before the first job. `hear` may raise BadMessage.
    """

    queue: Queue
    hear: Callable[[bytes], None]


class Delivery(NamedTuple):
    queue: str
    tag: int
    envelope: Envelope


class Subscription:
    def __init__(
        self,
        broker: Broker,
        queues: Sequence[Queue],
        prefetch: int,
        broadcasts: Sequence[Broadcast],
        park: Callable[[Envelope, BadMessage], None],
    ) -> None:
        self._broker = broker
        self._park = park
        self._inbox: queue.Queue[Delivery] = queue.Queue()
        self._turns = [each.name for each in queues]  # the longest unserved first
        self._consumers: dict[str, str] = {}
        self._cancelled = threading.Event()
        self._channels: list[Channel] = []
        self._connection = broker.connect()
        try:
            with broker.errors():
                for broadcast in broadcasts:
                    self._listen(broadcast)
                self._channel = self._open_channel()
                self._channel.basic_qos(prefetch_count=prefetch)
                for each in queues:
                    declare(self._channel, each)
            self.resume()
        except BaseException:
            close(self._connection)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        close(self._connection)

    @property
    def is_open(self) -> bool:
        """Once this is false, the broker hands out again whatever was not acknowledged."""
        return not self._cancelled.is_set() and all(each.is_open for each in self._channels)

    def check(self) -> None:
        if not self.is_open:
            raise Unavailable(f"lost the connection to the broker at {self._broker.address}")

    def take(self) -> Delivery | None:
        """The next delivery, or None after a moment without one."""
        try:
            delivery = self._inbox.get(timeout=POLL_SECONDS)
        except queue.Empty:
            delivery = None
        self.check()
        if delivery:
            self._turns.remove(delivery.queue)
            self._turns.append(delivery.queue)
        return delivery

    def acknowledge(self, delivery: Delivery) -> None:
        with self._broker.errors():
            self._channel.basic_ack(delivery.tag)

    def give_back(self, delivery: Delivery) -> None:
        with self._broker.errors():
            self._channel.basic_nack(delivery.tag)

    def withdraw(self, busy_with: Delivery) -> None:
        """Leave waiting messages and the other queues to idle workers, until `resume`."""
        others = self._consumers.keys() - {busy_with.queue}
        for name in others:
            with self._broker.errors():
                self._channel.basic_cancel(self._consumers.pop(name))
        while others and not self._inbox.empty():
            self.give_back(self._inbox.get())

    def resume(self) -> None:
        for name in self._turns:
            if name not in self._consumers:
                with self._broker.errors():
                    receive = partial(self._receive, name)
                    self._consumers[name] = self._channel.basic_consume(name, receive)

    def _receive(self, name: str, _: Channel, method: Any, properties: Any, body: bytes) -> None:
        envelope = Envelope.received(name, method, properties, body)
        self._inbox.put(Delivery(name, method.delivery_tag, envelope))

    def _open_channel(self) -> Channel:
        channel = self._connection.channel()
        channel.add_on_cancel_callback(lambda _: self._cancelled.set())
        self._channels.append(channel)
        return channel

    def _listen(self, broadcast: Broadcast) -> None:
        shared = broadcast.queue.name

        def hear(name: str, channel: Channel, method: Any, properties: Any, body: Any) -> None:
            try:
                broadcast.hear(body)
            except BadMessage as error:
                if name == shared:  # once, and not once for each worker
                    self._park(Envelope.received(name, method, properties, body), error)
            channel.basic_ack(method.delivery_tag)

        channel = self._open_channel()
        channel.basic_qos(prefetch_count=100)
        own = f"{shared}_{secrets.token_hex(8)}"
        channel.queue_declare(own, exclusive=True)
        for key in broadcast.queue.bindings:
            channel.queue_bind(own, EXCHANGE, key)
        backlog = channel.queue_declare(shared, passive=True).method.message_count
        for _ in range(backlog or 0):
            method, properties, body = channel.basic_get(shared)
            if method:
                hear(shared, channel, method, properties, body)
        for name in (own, shared):
            channel.basic_consume(name, partial(hear, name))
