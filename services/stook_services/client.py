"""Asking the workers for something, and hearing how it ends."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.errors import BadMessage, Unavailable
from stook_messages.export import read_export
from stook_messages.seed_file import read_start, start_id, unwrap
from stook_messages.wire import Time, Wire, decode
from stook_services import topology
from stook_services.broker import declare
from stook_services.bus import Publisher
from stook_services.status_board import Requested, StatusBoard

_FOLLOWER_SECONDS = 600


class Request(NamedTuple):
    """A checked start message, ready to send."""

    key: str
    message: Wire
    receipt: Requested


def _harvest_request(body: bytes, now: datetime) -> Request:
    key, start = read_start(body)
    if start.path:
        start = replace(start, path=str(Path(start.path).expanduser().resolve()))
    harvest_id = start_id(start)
    receipt = Requested(id=harvest_id, status="requested", type=start.type, requested_at=now)
    return Request(key, replace(start, id=harvest_id, requested_at=now), receipt)


def _export_request(body: bytes, now: datetime) -> Request:
    key, start = read_export(body)
    start = replace(start, path=str(Path(start.path).expanduser().resolve()), requested_at=now)
    receipt = Requested(id=start.id, status="requested", type=start.type, requested_at=now)
    return Request(key, start, receipt)


# By the routing key's first word.
_READERS: dict[str, Callable[[bytes, datetime], Request]] = {
    "harvest": _harvest_request,
    "export": _export_request,
}


def read_request(body: bytes, key: str | None = None) -> Request:
    """`key` overrides a wrapped message's own. With neither, it is a harvest."""
    wrapped_key, fields = unwrap(body)
    key = key or wrapped_key
    reader = _READERS.get((key or "").partition(".")[0], _harvest_request)
    request = reader(msgspec.json.encode(fields), datetime.now(UTC))
    if key and not (".start." in key and topology.queue_for(key)):
        raise BadMessage(f"no queue takes {key!r}; this message's routing key is {request.key}")
    return request._replace(key=key or request.key)


def send(settings: Settings, publisher: Publisher, request: Request) -> None:
    publisher.publish(request.key, request.message)
    if request.key.startswith("harvest."):
        StatusBoard(settings).record(request.receipt)


def missing_service(publisher: Publisher, key: str) -> str | None:
    """The service that takes messages with this key, if none of its workers is connected."""
    target = topology.queue_for(key)
    # A busy worker stays on only one of its service's queues.
    names = [each.name for each in topology.QUEUES if target and each.service == target.service]
    with publisher.channel() as channel:
        served = any(
            channel.queue_declare(name, passive=True).method.consumer_count for name in names
        )
    return target.service if target and not served else None


class _Status(msgspec.Struct):
    id: str
    status: str
    requested_at: Time | None = None


class Follower:
    """Hears the statuses of one request. Enter it before sending, so that none is missed."""

    def __init__(self, settings: Settings, publisher: Publisher, request: Request) -> None:
        self._settings = settings
        self._publisher = publisher
        self._receipt = request.receipt
        # Durable, so that it outlasts a restart of the broker; it expires if we are killed.
        self._queue = topology.Queue(
            f"stook_follower_{secrets.token_hex(8)}",
            (routing.status_key(request.key),),
            arguments={"x-expires": _FOLLOWER_SECONDS * 1000},
        )

    def __enter__(self) -> Self:
        with self._publisher.channel() as channel:
            declare(channel, self._queue)
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(Unavailable), self._publisher.channel() as channel:
            channel.queue_delete(self._queue.name)

    def final_status(self, on_progress: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        from stook_services.metrics import Metrics
        from stook_services.worker import Job, Service, Worker

        final: dict[str, Any] = {}

        def handle(job: Job) -> None:
            if not self._is_ours(job.body):
                return
            status = decode(job.body, dict[str, Any])
            if status["status"].startswith("completed"):
                final.update(status)
                worker.stop()
            else:
                on_progress(status)

        service = Service([self._queue], handle)
        worker = Worker(self._settings, service, self._publisher, Metrics("follower"))
        worker.run()
        return final

    def _is_ours(self, body: bytes) -> bool:
        with suppress(BadMessage):
            status, asked = decode(body, _Status), self._receipt.requested_at
            return status.id == self._receipt.id and (status.requested_at or asked) >= asked
        return False
