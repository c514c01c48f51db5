"""Messages that no worker could handle, kept on the broker until someone decides."""

import hashlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from stook_messages.wire import Time, Wire
from stook_services.broker import close
from stook_services.bus import Publisher
from stook_services.envelope import Envelope
from stook_services.topology import PARKED


class Parked(Wire, frozen=True):
    """What may be shown of a parked message. Its body is left out: it can hold credentials."""

    ref: str
    parked_at: Time
    queue: str
    routing_key: str
    reason: str
    id: str | None = None


def review(
    publisher: Publisher,
    action: Literal["list", "retry", "drop"],
    wanted: Collection[str] | None = None,
) -> Iterator[Parked]:
    """Act on the messages whose ref or id is `wanted`, or on all. The others stay parked."""
    broker = publisher.broker
    connection = broker.connect()
    try:
        with broker.errors():
            channel = connection.channel()
            # Counted first, since a retried message may be parked again meanwhile.
            count = channel.queue_declare(PARKED.name, passive=True).method.message_count
            for _ in range(count or 0):
                received: tuple[Any, ...] = channel.basic_get(PARKED.name)
                method, properties, body = received
                if method is None:
                    break
                envelope = Envelope.received(PARKED.name, method, properties, body)
                parked = _describe(envelope)
                if wanted is not None and parked.ref not in wanted and parked.id not in wanted:
                    continue
                if action == "retry":
                    publisher.forward(envelope.noting(reason="", parked_at=0.0), parked.queue)
                if action != "list":
                    channel.basic_ack(method.delivery_tag)
                yield parked
    finally:
        close(connection)


def _describe(envelope: Envelope) -> Parked:
    notes = envelope.notes
    return Parked(
        ref=hashlib.sha256(repr(notes).encode()).hexdigest()[:8],
        parked_at=datetime.fromtimestamp(notes.parked_at, UTC),
        queue=notes.queue,
        routing_key=notes.key,
        reason=notes.reason,
        id=envelope.subject(),
    )
